package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// linger is how long a job must stand still to be worth a line. Most of its states pass in a moment.
const linger = 3 * time.Second

// await tells of each step, until every job has ended. Lines are only ever added, so a log reads as the terminal does.
func await(ctx context.Context, out printer, jobs []*job, updates <-chan update) error {
	start, byUID := time.Now(), map[types.UID]*follower{}
	width := 0
	for _, j := range jobs {
		for _, name := range append(memberNames(j.cluster), j.Name+"-0") {
			width = max(width, len(name))
		}
	}
	followers := each(jobs, func(j *job) *follower {
		f := &follower{job: j, out: out, start: start, width: width, shown: memberStates(j.cluster)}
		if jobs[0].Namespace != jobs[len(jobs)-1].Namespace { // they are sorted
			f.prefix = j.Namespace + "/"
		}
		if byUID[j.cluster.UID] = f; j.Task != nil {
			byUID[j.Task.UID] = f
		}
		f.tell()
		return f
	})
	those := func(keep func(*follower) bool) []string {
		return each(slices.DeleteFunc(slices.Clone(followers), func(f *follower) bool { return !keep(f) }), (*follower).String)
	}
	unfinished := func(f *follower) bool { return !f.standing.ended }
	tellStandings := func(after time.Duration) {
		for _, f := range followers {
			f.tellStanding(after)
		}
	}
	for ticks := time.Tick(linger / 6); slices.ContainsFunc(followers, unfinished); {
		select {
		case <-ticks:
			tellStandings(linger)
		case u := <-updates:
			if f := byUID[u.object.GetUID()]; f != nil && unfinished(f) {
				f.see(ctx, u)
			}
		case <-ctx.Done():
			tellStandings(0)
			return hint(fmt.Errorf("stopped waiting: %w", context.Cause(ctx)), "The operator goes on with %s.", some(those(unfinished)))
		}
	}
	if failed := those(func(f *follower) bool { return f.standing.failed }); len(failed) > 0 {
		return exit{fmt.Errorf("it failed for %s", some(failed)), exitFailed}
	}
	return nil
}

// standing is how far a job has come.
type standing struct {
	reason, message string
	ended, failed   bool
}

func (s standing) style() style {
	switch {
	case s.failed:
		return red
	case s.ended:
		return green
	}
	return plain
}

// follower tells what changes for one job.
type follower struct {
	*job
	out    printer
	start  time.Time
	prefix string
	width  int
	// standing has held since that time, and told is the last one printed.
	standing, told standing
	since          time.Time
	// shown is what was last printed of each member.
	shown map[string]string
}

func (f *follower) see(ctx context.Context, u update) {
	switch object := u.object.(type) {
	case *v1alpha1.StatefulCluster:
		// The watch began before the job was sent, so its first news can be older than what is known.
		if order, err := resourceversion.CompareResourceVersion(object.ResourceVersion, f.cluster.ResourceVersion); err != nil || order > 0 {
			f.cluster = object
		}
	case *v1alpha1.StatefulTask:
		f.Task = object
		// The two watches keep no order between them, and the last pod's step must not be left out.
		if latest := (&v1alpha1.StatefulCluster{}); taskStanding(object).ended && f.kube.Get(ctx, client.ObjectKeyFromObject(f.cluster), latest) == nil {
			f.cluster = latest
		}
	}
	if f.tell(); u.gone && !f.standing.ended {
		f.reach(standing{reason: "Failed", message: u.object.GetName() + " has been deleted", ended: true, failed: true})
	}
}

func (f *follower) tell() {
	states := memberStates(f.cluster)
	for _, name := range unique(append(memberNames(f.cluster), slices.Sorted(maps.Keys(f.shown))...)) {
		if states[name] != f.shown[name] {
			f.say(plain, name, cmp.Or(states[name], "has left"))
		}
	}
	f.shown = states
	if f.Task != nil {
		f.reach(taskStanding(f.Task))
	} else {
		f.reach(pauseStanding(f.cluster, *f.Paused))
	}
}

func (f *follower) reach(s standing) {
	if s != f.standing {
		f.standing, f.since = s, time.Now()
	}
	if s.ended {
		f.tellStanding(0)
	}
}

func (f *follower) tellStanding(after time.Duration) {
	if s := f.standing; s != f.told && time.Since(f.since) >= after {
		f.told = s
		f.say(s.style(), f.Name, s.reason+": "+s.message)
	}
}

func (f *follower) say(s style, subject, news string) {
	f.out.say(s, "%6.1fs  %s%-*s  %s", time.Since(f.start).Seconds(), f.prefix, f.width, subject, news)
}

// memberStates leaves out what each waits for, which the job's own message gives if it lasts.
func memberStates(cluster *v1alpha1.StatefulCluster) map[string]string {
	states := map[string]string{}
	for _, m := range cluster.Status.Members {
		if states[m.Name] = "not ready"; m.Ready {
			states[m.Name] = fmt.Sprintf("ready as %s, on revision %s", m.Role, m.Revision)
		}
	}
	return states
}
