package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// stall says why the cluster cannot reach its spec without help, or returns nil.
// The only reason that it may give for something that can pass by itself is Retrying.
func (p *planner) stall(work *engine.Wait) *engine.Wait {
	if wait := cmp.Or(p.blocked, p.rejected); wait != nil {
		return wait
	}
	if p.Setback != nil && p.Setback.Lasting {
		return engine.Waitf(WriteRefused, "%s", p.Setback.Message)
	}
	if p.head == nil {
		return nil
	}
	failure, tainted, misclassed := p.head.Failure, p.members.find(p.tainted), p.members.find(p.misclassed)
	switch secret := p.secretTrouble(); {
	case secret != nil:
		return secret
	case tainted != nil && !p.refillable(tainted.group) &&
		(p.overdue() || !tainted.group.members.any(func(m *member) bool { return m.ailing == nil && !p.tainted(m) })):
		return engine.Waitf(NeedsReplace, "%s has opened the volume of %s, and no primary on %s can refill it; "+
			"go forward to an image that reads those files, ask for a restart to start the old image on them, or give them up with a Replace task",
			p.opener(tainted), tainted.ID, p.head.Revision.Image())
	case p.head.Halted():
		return engine.Waitf(Halted, "%s. It stays where it is, as its image has opened the data", failure.Message)
	case failure != nil:
		return engine.Waitf(RolledBack, "%s. It was rolled back", failure.Message)
	case p.Refusal != nil && p.Refusal.Lasting:
		return engine.Waitf(PodRefused, "%s", p.Refusal.Message)
	case p.tooSmall != nil:
		return p.tooSmall
	case p.health.Stalled != nil && !p.head.Spec.Stopped:
		return p.health.Stalled
	case work != nil && p.overdue():
		return engine.Waitf(ProgressDeadlineExceeded, "no progress for %s: %s", p.deadline, work.Message)
	case work == nil && misclassed != nil && !p.head.Spec.Stopped:
		return engine.Waitf(NeedsReplace, "spec.storage.storageClassName: the volume of %s has the class %q; a Replace task moves a member to %q",
			misclassed.ID, misclassed.Claim.Class, p.storage.Class)
	default:
		return nil
	}
}

// work says what remains to be done, or returns nil for a cluster at rest.
func (p *planner) work() *engine.Wait {
	if p.head == nil {
		return engine.Waitf(Creating, "the first revision is being recorded")
	}
	if p.head.Spec.Stopped {
		for _, g := range p.groups {
			if i := slices.IndexFunc(g.Members, func(m Member) bool { return m.Pod != nil }); i >= 0 {
				return engine.Waitf(Stopping, "%s is still on node %s", g.Members[i].ID, g.Members[i].Pod.Node)
			}
		}
		if p.Unpublished || p.anyGroup(func(g *group) bool { return g.Set == nil || g.Set.Replicas > 0 || !g.Set.Observed }) {
			return engine.Waitf(Stopping, "the cluster's objects are being brought up to date")
		}
		return nil
	}
	switch reason := p.activity(); reason {
	case "":
		return nil
	case RollingOut:
		return &engine.Wait{Reason: reason, Message: p.cause() + after("; ", p.podByPod())}
	default:
		return &engine.Wait{Reason: reason, Message: p.cause()}
	}
}

func (p *planner) activity() engine.Reason {
	ailing := p.members.find((*member).ails)
	unchanged := p.members.any(func(m *member) bool { return m.Pod != nil && !p.changed(m) })
	switch {
	case p.completed == nil:
		return Creating
	case unchanged && p.resting() && p.Cluster.Spec.Rollout.Paused:
		return Paused
	case unchanged && p.resting():
		return p.deferred.activity
	case unchanged || !p.proven():
		return RollingOut
	case len(p.running) > 0 && !p.dormant():
		return RunningTask
	case p.anyGroup((*group).scaling) || p.health.Unfinished != nil && p.was(Scaling):
		return Scaling
	case p.members.any(p.growing):
		return GrowingVolumes
	case p.members.any(p.behind):
		return TakingSecrets
	case ailing != nil && ailing.Record.Standing == "" && p.was(Scaling):
		return Scaling // until the new members have joined
	case ailing != nil || p.unavailable() != nil || p.health.Unfinished != nil || len(p.actions) > 0 && !Has[engine.StartJob](p.actions...):
		return Repairing
	case p.anyGroup(func(g *group) bool { return g.Set == nil || g.Set.Deleting || g.Set.Storage != p.storage }),
		p.members.any(func(m *member) bool { return m.way == InPlace }):
		return Repairing
	default:
		return ""
	}
}

func (g *group) scaling() bool {
	isNew := g.Set == nil && len(g.Members) == 0
	return isNew || g.wanted == 0 || len(g.members) > g.wanted || g.leftovers() || g.Set != nil && g.Set.Replicas < g.wanted
}

func (p *planner) was(reason engine.Reason) bool {
	ready := meta.FindStatusCondition(p.Cluster.Status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Reason == string(reason)
}
