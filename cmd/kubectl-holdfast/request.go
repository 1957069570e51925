package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// job is what is asked of one cluster: a task, or else a value for spec.rollout.paused.
type job struct {
	target
	Task   *v1alpha1.StatefulTask `json:"task,omitempty"`
	Paused *bool                  `json:"paused,omitempty"`
}

func (j *job) send(ctx context.Context, out printer) error {
	if j.Task != nil {
		return j.createTask(ctx, out)
	}
	return j.setPaused(ctx, out)
}

// request is the command line of a command that acts.
type request struct {
	*plugin
	selection
	all, yes, wait, oneByOne, ignoreWindows bool
	timeout                                 time.Duration
}

func (p *plugin) newRequest(cmd *cobra.Command) *request {
	r := &request{plugin: p}
	p.addSelection(cmd, &r.selection)
	cmd.Flags().BoolVar(&r.all, "all", false, "Choose every cluster in the namespace, or with -A in all of them")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "Do not ask before acting on more than one cluster")
	cmd.Flags().BoolVarP(&r.wait, "wait", "w", false, "Show progress, pod by pod, until it is done")
	cmd.Flags().BoolVar(&r.oneByOne, "one-by-one", false, "Wait for each cluster before asking the next, as is always done for Cassandra")
	cmd.Flags().DurationVar(&r.timeout, "timeout", 0, "Stop waiting after this long, as in 10m; the operator goes on")
	return r
}

func (r *request) check(args []string) error {
	switch chosen := len(args) > 0 || r.selector != ""; {
	case !chosen && !r.all:
		return errors.New("say which clusters: give names, --selector or --all")
	case chosen && r.all:
		return errors.New("--all cannot go with names or --selector")
	case r.timeout < 0:
		return errors.New("--timeout cannot be negative")
	case r.timeout > 0 && !r.wait && !r.oneByOne:
		return errors.New("--timeout needs --wait")
	}
	return nil
}

// run finds the clusters, prepares a job for each that needs one, asks, and then takes the contexts in turn.
func (r *request) run(ctx context.Context, verb string, args []string, prepare func(target) (*job, error)) error {
	if err := r.check(args); err != nil {
		return err
	}
	targets, err := r.find(ctx, &r.selection, args)
	if err != nil {
		return err
	}
	if len(targets) == 0 {
		return exitError
	}
	var jobs []*job
	for _, t := range targets {
		if j, err := prepare(t); err != nil {
			return err
		} else if j != nil {
			jobs = append(jobs, j)
		}
	}
	if err := r.confirm(ctx, verb, jobs); err != nil {
		return err
	}
	r.wait = r.wait || r.oneByOne || len(jobs) > 1 && slices.ContainsFunc(jobs, r.goesAlone)
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.timeout, errors.New("--timeout has run out"))
		defer cancel()
	}
	sent, err := r.inTurn(ctx, jobs)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = exit{err, exitTimedOut}
	}
	if unsent := jobs[sent:]; len(unsent) > 0 && len(jobs) > 1 {
		err = hint(err, "Nothing was asked of %s.", some(each(unsent, (*job).String)))
	}
	return errors.Join(err, show(r.console, jobs[:sent], func() {}))
}

func (r *request) confirm(ctx context.Context, verb string, jobs []*job) error {
	if len(jobs) <= 1 || r.yes {
		return nil
	}
	if !r.interactive {
		return hint(fmt.Errorf("this would act on %d clusters, and there is no terminal to ask in", len(jobs)),
			"To go ahead with %s, add --yes.", some(each(jobs, (*job).String)))
	}
	for _, j := range jobs {
		r.err.say(plain, "  %s", j)
	}
	if !r.agrees(ctx, fmt.Sprintf("%s %d clusters?", verb, len(jobs))) {
		r.err.say(plain, "Nothing was done.")
		return exitError
	}
	return nil
}

// goesAlone reports whether a job must end before the next is sent. Cassandra clusters may be the datacenters
// of one ring, in any namespace or context, and no operator knows of the others' tasks.
func (r *request) goesAlone(j *job) bool {
	return r.oneByOne || j.Task != nil && j.cluster.Spec.Engine == v1alpha1.Cassandra
}

// batch returns the first job, and those that may be sent along with it.
func (r *request) batch(jobs []*job) []*job {
	n := 1
	for n < len(jobs) && jobs[n].kube == jobs[0].kube && !r.goesAlone(jobs[0]) && !r.goesAlone(jobs[n]) {
		n++
	}
	return jobs[:n]
}

// inTurn returns how many jobs it has sent.
func (r *request) inTurn(ctx context.Context, jobs []*job) (sent int, err error) {
	for sent < len(jobs) {
		k := jobs[sent].kube
		n, err := r.carryOut(ctx, k, r.batch(jobs[sent:]))
		if sent += n; err != nil {
			return sent, k.failure(err)
		}
	}
	return sent, nil
}

// carryOut sends a batch at once, since the operator has its own limit on rollouts.
func (r *request) carryOut(ctx context.Context, k *kube, jobs []*job) (sent int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var updates <-chan update
	if r.wait { // first, so that no step is missed, and a missing permission shows before anything is done
		if updates, err = k.watchJobs(ctx, cancel, r.scope(k), jobs); err != nil {
			return 0, err
		}
	}
	for i, j := range jobs {
		if err := j.send(ctx, r.progress()); err != nil {
			return i, err
		}
	}
	if r.wait {
		err = await(ctx, r.progress(), jobs, updates)
	}
	return len(jobs), err
}
