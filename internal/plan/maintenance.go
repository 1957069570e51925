package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// maxAttempts is how many processes of one member are given a job. It may be the job that kills them.
const maxAttempts = 3

// maintain takes a maintenance task from member to member. Each turn is stored in the task's status before its job
// is started, and the job is then found again on the member, so any operator can go on from there.
func (p *planner) maintain() {
	t := p.maintenance
	if t == nil {
		return
	}
	if t.result = p.impossible(t); t.result != nil {
		return
	}
	t.record = cmp.Or(t.Status.Maintenance.DeepCopy(), &v1alpha1.MaintenanceStatus{})
	m := p.tally(t)
	if m == nil {
		t.result = engine.Waitf(Succeeded, "%s is done on %s", t.Spec.Action, cmp.Or(t.Spec.Member, "every member"))
		return
	}
	switch job := t.jobOn(m); {
	case job.State == engine.JobRunning:
		t.waiting = fmt.Sprintf("%s is running on %s%s", t.Spec.Action, m.ID, after(": ", job.Message))
	case job.State == engine.JobFailed && m.present(): // or else it was cut short, and is started again
		t.result = engine.Waitf(JobFailed, "%s failed on %s%s", t.Spec.Action, m.ID, after(": ", job.Message))
	default:
		p.startJob(t, m)
	}
}

// jobOn returns what a member knows of its part of the task.
func (t *task) jobOn(m *member) engine.JobStatus {
	if m.Server.Job.ID != engine.JobID(t.UID) {
		return engine.JobStatus{}
	}
	return m.Server.Job
}

// tally records who is done, and returns the member whose turn it is, or nil.
func (p *planner) tally(t *task) (next *member) {
	done, all := 0, 0
	for i := range p.members {
		m := &p.members[i]
		name := string(m.ID)
		if m.surplus || t.Spec.Member != "" && t.Spec.Member != name {
			continue
		}
		switch all++; {
		case slices.Contains(t.record.Done, name):
			done++
		case t.jobOn(m).State == engine.JobSucceeded:
			done, t.record.Done = done+1, append(t.record.Done, name)
		case next == nil || name == t.record.Member:
			next = m
		}
	}
	if next == nil || string(next.ID) != t.record.Member {
		t.record = &v1alpha1.MaintenanceStatus{Done: t.record.Done}
	}
	t.record.Progress = fmt.Sprintf("%d/%d", done, all)
	return next
}

func (p *planner) startJob(t *task, m *member) {
	record := t.record
	if t.waiting = p.busy(); t.waiting != "" {
		if record.Since = nil; p.late() {
			t.result = engine.Waitf(ProgressDeadlineExceeded, "no progress for %s: %s", p.deadline, t.waiting)
		}
		return
	}
	t.waiting = fmt.Sprintf("%s is being started on %s", t.Spec.Action, m.ID)
	if p.Setback != nil {
		t.waiting += "; " + p.Setback.Message
	}
	now := new(metav1.NewTime(p.Now.Truncate(time.Second)))
	switch given := record.Member == string(m.ID) && record.Process == m.Server.Process; {
	case !given && record.Attempts >= maxAttempts:
		t.result = engine.Waitf(JobFailed, "%s failed on %s, which restarted during each of %d attempts", t.Spec.Action, m.ID, record.Attempts)
	case !given:
		record.Member, record.Process, record.Attempts, record.Since = string(m.ID), m.Server.Process, record.Attempts+1, now
	case record.Since != nil && min(p.Now.Sub(record.Since.Time), p.Now.Sub(p.Operator.Since)) > p.deadline:
		t.result = engine.Waitf(ProgressDeadlineExceeded, "no progress for %s: %s", p.deadline, t.waiting)
	default:
		record.Since = cmp.Or(record.Since, now)
		job := engine.Job{ID: engine.JobID(t.UID), Task: t.Name, Action: t.Spec.Action, Args: t.Spec.Args}
		p.do(RunningTask, fmt.Sprintf("%s starts on %s, for the task %s", job.Action, m.ID, t.Name), engine.StartJob{Member: m.ID, Job: job})
	}
}

// busy says why no job may start now, or is empty. Joins, leaves and rollouts go first, unless they cannot move.
func (p *planner) busy() string {
	rolling := p.members.any(func(m *member) bool {
		return m.outdated() && !p.dormant() && p.check(rolloutRules, m) == nil
	})
	scaling := p.anyGroup((*group).scaling) && p.health.Stalled == nil
	if rolling || scaling || p.settling || p.health.Unfinished != nil || p.members.any((*member).ails) || p.anyGroup(p.disturbs) {
		return p.cause()
	}
	if job := p.jobRunning(); job != nil {
		return job.Message
	}
	if m := p.members.find((*member).doesChore); m != nil {
		return fmt.Sprintf("%s is busy with the ring's own upkeep", m.ID)
	}
	return ""
}

func (m *member) doesChore() bool {
	return m.Server.Ring != nil && slices.ContainsFunc(m.Server.Ring.Chores, func(c engine.Chore) bool { return c.Running })
}

// jobRunning holds planned changes back until a job has ended, also one whose task has been deleted.
// They also wait for its result to be stored, since a member that restarts forgets it.
func (p *planner) jobRunning() *deferral {
	if wait := p.view.Maintaining(); wait != nil {
		return &deferral{*wait, RunningTask, nil}
	}
	if t := p.maintenance; t != nil && t.Status.Maintenance != nil {
		if m := p.named(t.Status.Maintenance.Member); m != nil && t.jobOn(m).State != "" {
			return &deferral{*engine.Waitf(engine.WaitMaintenance, "%s has just ended its job", m.ID), RunningTask, nil}
		}
	}
	return nil
}

// jobRecheck looks at a job often while it is young, so that short ones follow each other quickly.
func (p *planner) jobRecheck() time.Duration {
	if t := p.maintenance; t != nil && t.record != nil && t.record.Since != nil {
		return min(max(p.Now.Sub(t.record.Since.Time)/20, busyRecheck), restingRecheck)
	}
	return restingRecheck
}
