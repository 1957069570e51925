package sim

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// These are the promises about changes in place, tasks, and when a change may begin.

// sized: no key is evicted for a lower limit, and no server may grow past its container.
func (p *promises) sized(w *World) {
	for i := range w.seats {
		s := &w.seats[i]
		if s.server() == nil || s.pod.file != s.pod.runs || s.server().stamp != s.pod.runs.Content.Config.Stamp() && s.pod.Sized == "" {
			continue // it may have restarted on a file that its node had yet to bring up to date
		}
		if holds := (tuning{}).Capacity(s.server().config); holds > s.pod.limit && !p.faulty {
			p.breaks(w, "%s may hold %d in a container of %d", s.id, holds, s.pod.limit)
		}
	}
}

// changing: a change in place evicts nothing, keeps to its time, and reaches the primary last.
func (p *promises) changing(w *World, pass *pass, s *seat) {
	target := &w.log.Head().Revision
	if s.pod.runs.ID == target.ID {
		return // it is being put right
	}
	if target.MemoryLimit() == dataMemory && s.pod.limit > dataMemory {
		p.breaks(w, "%s was given less room than its data needs", s.id)
	}
	if pass.snapshot.Cluster.Spec.Rollout.Paused {
		p.breaks(w, "%s was changed though the rollout is paused", s.id)
	}
	if completed := w.log.Completed(); s.pod.Ready && completed != nil && s.pod.runs.ID == completed.Revision.ID {
		p.onTime(w, pass, s)
	}
	for _, o := range s.group.seats[:w.log.Head().Spec.Replicas] {
		if other := o.pod; s == w.primary(s.group) && s.pod.Ready && s.pod.asked == s.pod.runs.MemoryLimit() && !p.faulty && other != nil && other != s.pod && !revision.SameSpecs(other.runs, target) {
			p.breaks(w, "the primary %s was changed before %s", s.id, o.id)
		}
	}
}

// onTime: a healthy member is not touched outside a window, or before the canary has soaked.
func (p *promises) onTime(w *World, pass *pass, s *seat) {
	head := w.log.Head()
	if w.running(func(t *v1alpha1.StatefulTask) bool { return t.Spec.IgnoreWindows }) {
		return
	}
	if len(head.Spec.Rollout.Windows) > 0 && w.db.now.Sub(w.db.now.Truncate(time.Minute)) >= windowTime {
		p.breaks(w, "%s was changed outside the window", s.id)
	}
	if head.Spec.Rollout.Soak == "" || head.Revision.ID == w.log.Completed().Revision.ID {
		return
	}
	if canary := pass.Status.Canary; canary.Passed && w.db.now.Sub(canary.HealthySince.Time) >= soakTime {
		return
	}
	for i := range w.seats {
		if other := w.seats[i].pod; w.seats[i].wantedBy(&head.Spec) && other != nil && other != s.pod && other.runs.ID == head.Revision.ID {
			p.breaks(w, "%s was changed while %s soaked", s.id, w.seats[i].id)
		}
	}
}

// running reports whether a task that matches has started and not finished.
func (w *World) running(match func(*v1alpha1.StatefulTask) bool) bool {
	return slices.ContainsFunc(w.tasks, func(t *v1alpha1.StatefulTask) bool {
		return slices.Contains(w.promises.started, t.Name) && !plan.Finished(&t.Status) && match(t)
	})
}

func (w *World) replacing(s *seat) bool {
	return w.running(func(t *v1alpha1.StatefulTask) bool {
		return t.Spec.Action == v1alpha1.Replace && t.Spec.Member == string(s.id)
	})
}

// starting: a task starts once, and only after those before it have finished, unless they share a restart.
func (p *promises) starting(w *World, entry *revision.Entry) {
	name := entry.Tasks[len(entry.Tasks)-1].Name
	if slices.Contains(p.started, name) {
		p.breaks(w, "%s was started twice", name)
	}
	p.started = append(p.started, name)
	clear(p.restarted)
	i := slices.IndexFunc(w.tasks, func(t *v1alpha1.StatefulTask) bool { return t.Name == name })
	for _, earlier := range w.tasks[:i] {
		if !plan.Finished(&earlier.Status) && (earlier.Spec.Action != v1alpha1.Restart || w.tasks[i].Spec.Action != v1alpha1.Restart) {
			p.breaks(w, "%s was started before %s had finished", name, earlier.Name)
		}
	}
}

// discarding: a volume with data goes only where a task or a new image calls for that, and only one for each task.
func (p *promises) discarding(w *World, s *seat) {
	head := w.log.Head()
	if w.ring != nil {
		p.discardingFromRing(w, s)
	} else if bound := w.replacing(s) && head.Tasks[0].Data == s.claim.UID; !bound && !s.claim.Blank && !head.Reverted {
		p.breaks(w, "the volume of %s was discarded unasked", s.id)
	}
}

// finishing: a task that has succeeded has done what it was asked.
func (p *promises) finishing(w *World, pass *pass, t *v1alpha1.StatefulTask) {
	end := meta.FindStatusCondition(t.Status.Conditions, v1alpha1.ConditionComplete)
	if w.trace != nil {
		w.trace.line(w.db.now, "  "+string(t.Spec.Action)+" "+end.Reason+": "+end.Message)
	}
	if end.Reason != string(plan.Succeeded) {
		return
	}
	record := pass.snapshot.Log.Head().Tasks[0]
	for i := range pass.seats {
		switch s, named := &pass.seats[i], string(pass.seats[i].id) == t.Spec.Member; {
		case t.Spec.Action == v1alpha1.Switchover && named && (!pass.member(s).Server.Primary || w.shards == nil && pass.snapshot.Routed != s.id):
			p.breaks(w, "a switchover succeeded, and %s is not the primary", s.id)
		case t.Spec.Action == v1alpha1.Replace && named && (s.pod.UID == record.Data || s.claim != nil && s.claim.UID == record.Data):
			p.breaks(w, "a Replace succeeded, and %s has its old data", s.id)
		}
	}
}
