package plan

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// startupGrace is how long an operator gets to push a rollout on, before it counts the time that it was away.
const startupGrace = time.Minute

// rolledOut reports whether every member runs the head's revision in health.
func (p *planner) rolledOut() bool {
	templated := p.Set != nil && p.Set.Observed && p.Set.Revision == p.head.Revision.ID
	return templated && !p.head.Spec.Stopped && !p.Unpublished && len(p.members) == p.wanted &&
		p.find(func(m *member) bool { return m.ailing != nil || m.Pod.Revision != p.head.Revision.ID }) == nil
}

// measureProgress returns the high-water mark of the work in hand. A replica that syncs over and over, or a pod that
// crashes and starts, is busy and sets no new mark.
func (p *planner) measureProgress() *v1alpha1.Progress {
	now := &v1alpha1.Progress{
		Goal: fmt.Sprintf("%d of revision %s from entry %d", p.wanted, p.head.Revision.ID, p.head.Started),
		Time: metav1.NewTime(p.Now.Truncate(time.Second)),
	}
	if p.head.Spec.Stopped {
		now.Goal = "stopped"
	} else if p.Cluster.Spec.Rollout.Paused {
		now.Goal += ", paused"
	}
	const stepsOfMember = 3
	now.Steps = int32(stepsOfMember * (p.wanted - len(p.members))) //nolint:gosec // the schema bounds replicas
	for _, m := range p.members[:p.wanted] {
		now.Transfer += m.Server.Transfer
		if m.Pod == nil || m.Pod.Revision != p.head.Revision.ID {
			continue
		}
		for _, done := range [stepsOfMember]bool{true, m.Server.Contact == engine.Answered, m.ailing == nil} {
			if done {
				now.Steps++
			}
		}
	}
	before := p.Cluster.Status.Progress
	if before == nil || before.Goal != now.Goal || cmp.Or(cmp.Compare(now.Steps, before.Steps), cmp.Compare(now.Transfer, before.Transfer)) > 0 {
		return now
	}
	return before
}

func (p *planner) overdue() bool { return p.Now.Sub(p.progress.Time.Time) > p.deadline }

// stopFailedRollout returns the entry that ends a rollout which makes no progress, or nil.
func (p *planner) stopFailedRollout() *revision.Entry {
	switch {
	case p.completed == nil || p.completed.ID == p.head.Revision.ID || p.head.Halted():
		return nil // there is nothing to go back to, or it has been stopped once already
	case p.Cluster.Spec.Rollout.Paused || p.head.Spec.Stopped:
		return nil
	case !p.overdue() || p.Now.Sub(p.Operator.Since) < min(p.deadline, startupGrace):
		return nil
	case revision.SameSpecs(p.completed, &p.head.Revision) && !p.Unpublished:
		return nil // whatever ails the pods, this revision did not bring it
	}
	message := fmt.Sprintf("revision %s made no progress for %s: %s", p.head.Revision.ID, p.deadline, p.lastCause())
	if p.opened(&p.head.Revision) {
		return p.Log.Halt(message)
	}
	return p.Log.RollBack(message)
}

// lastCause is the cause that the plan would give if it went on.
func (p *planner) lastCause() string {
	trial := newPlanner(p.Snapshot)
	trial.heal()
	trial.move()
	return trial.cause()
}

// cause returns the most telling thing that is known about why the cluster is not at rest.
func (p *planner) cause() string {
	var cause string
	// A member that cannot run explains the others' waits, and one that has been changed explains the most.
	ailing := cmp.Or(
		p.find(func(m *member) bool { return m.ailing != nil && m.Pod != nil && m.Pod.Trouble != "" && !m.outdated }),
		p.find(func(m *member) bool { return m.ailing != nil && m.Server.Contact != engine.Answered }),
		p.find(func(m *member) bool { return m.ailing != nil }))
	queue := p.queue()
	switch growing, last := p.find(p.growing), &p.members[len(p.members)-1]; {
	case p.Refusal != nil:
		cause = p.Refusal.Message
	case ailing != nil:
		cause = ailing.ailing.Message
	case last.ordinal >= p.wanted && last.waiting != nil:
		cause = last.waiting.Message
	case len(queue) > 0 && queue[0].waiting != nil:
		cause = queue[0].waiting.Message
	case growing != nil:
		cause = fmt.Sprintf("the volume of %s is growing to %s%s", growing.ID, bytes(p.storage.Bytes), after("; ", growing.Claim.Trouble))
	case p.health.Unavailable != nil:
		cause = p.health.Unavailable.Message
	default:
		cause = "the cluster's objects are being brought up to date"
	}
	if ailing != nil && ailing.Pod == nil && p.Set != nil {
		cause += after("; ", p.Set.Trouble)
	}
	if p.Setback != nil {
		cause += "; " + p.Setback.Message
	}
	return cause
}

func after(separator, text string) string {
	if text == "" {
		return ""
	}
	return separator + text
}
