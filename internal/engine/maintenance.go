package engine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Maintenance lists the actions that an engine does member by member, each with the args that it takes.
type Maintenance map[v1alpha1.Action]Params

// Params are the args of an action, by name.
type Params map[string]Param

// Param says what an arg may be. No other value reaches a Driver.
type Param struct {
	// Pattern is anchored at both ends. It is nil only for an arg that is compared, and never passed on.
	Pattern *regexp.Regexp
	// Want ends the sentence "must be".
	Want     string
	Required bool
}

// maxArgBytes bounds the value of any arg.
const maxArgBytes = 1024

// Check returns an error that names the first arg at fault, under path.
func (params Params) Check(action v1alpha1.Action, args map[string]v1alpha1.Arg, path *field.Path) error {
	names := slices.Sorted(maps.Keys(params))
	for _, name := range slices.Sorted(maps.Keys(args)) {
		switch param, known := params[name]; {
		case !known:
			return field.Forbidden(path.Key(fmt.Sprintf("%.40s", name)), fmt.Sprintf("%s takes the args %q", action, names))
		case len(args[name]) > maxArgBytes:
			return field.TooLong(path.Key(name), "", maxArgBytes)
		case param.Pattern != nil && !param.Pattern.MatchString(string(args[name])):
			return field.Invalid(path.Key(name), fmt.Sprintf("%.40s", args[name]), "must be "+param.Want)
		}
	}
	for _, name := range names {
		if _, given := args[name]; params[name].Required && !given {
			return field.Required(path.Key(name), fmt.Sprintf("%s needs %s", action, params[name].Want))
		}
	}
	return nil
}

// JobID is the same for every member's part of a task, and is never used for another. It has only [a-z0-9-].
type JobID string

// Job is one member's part of a task.
type Job struct {
	ID JobID
	// Task is the name of the task, a DNS subdomain, for a driver to name what the job leaves behind.
	Task   string
	Action v1alpha1.Action
	// Args have passed Params.Check.
	Args map[string]v1alpha1.Arg
}

// StartJob has a member begin a job in the background, and returns once Observe would show it in Server.Job.
// It does nothing if Server.Job already has that ID, and fails if another job is running there.
// A job that a restart has cut short is forgotten and started again, so it must be safe to do twice.
type StartJob struct {
	Member ID
	Job    Job
}

func (o StartJob) String() string { return fmt.Sprintf("start %s on %s", o.Job.Action, o.Member) }

// JobStatus is what a server knows of a job. It keeps a result until its next job, or until it restarts.
type JobStatus struct {
	ID    JobID
	State JobState
	// Message is the cause of a failure, or how far a running job has come, as in "42%". It gives no secret away.
	Message string
}

// JobState is how a job stands. It is empty where there is none.
type JobState string

// The states of a job.
const (
	JobRunning   JobState = "Running"
	JobSucceeded JobState = "Succeeded"
	JobFailed    JobState = "Failed"
)

// WaitMaintenance is why no member joins, leaves or restarts while one has a job running.
const WaitMaintenance Reason = "Maintenance"

// Maintaining says which member has a job running, or returns nil.
func (v View) Maintaining() *Wait {
	for i := range v.Members {
		if m := &v.Members[i]; m.Server.Job.State == JobRunning {
			return Waitf(WaitMaintenance, "%s is busy with maintenance", m.ID)
		}
	}
	return nil
}
