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
	unsettled := func(g *group) bool {
		return g.Set == nil || !g.Set.Observed || g.Set.Revision != p.head.Revision.ID || g.Set.Restarting && !p.wantsSlot()
	}
	return !p.head.Spec.Stopped && !p.Unpublished && !p.anyGroup(unsettled) && p.health.Unfinished == nil && !p.members.any(func(m *member) bool {
		return m.surplus || m.ailing != nil || !p.changed(m) || m.way == InPlace || m.Server.Adjusting
	})
}

// measureProgress returns the high-water mark of the work in hand. A replica that syncs over and over, or a pod that
// crashes and starts, is busy and sets no new mark.
func (p *planner) measureProgress() *v1alpha1.Progress {
	now := &v1alpha1.Progress{
		Goal:     fmt.Sprintf("%d of revision %s from entry %d", p.head.Spec.Members(), p.head.Revision.ID, p.head.Started),
		Transfer: p.health.Progress,
		Time:     metav1.NewTime(p.Now.Truncate(time.Second)),
	}
	if len(p.running) > 0 {
		now.Goal += ", for task " + string(p.running[len(p.running)-1].UID)
	}
	// The time that the user has a rollout wait for does not count.
	switch {
	case p.head.Spec.Stopped:
		now.Goal = "stopped"
	case p.resting():
		now.Goal += ", waiting"
	case p.dormant():
		now.Goal += ", waiting and unhealthy"
	}
	const stepsOfMember = 3
	for _, m := range p.members {
		if m.surplus {
			now.Steps -= stepsOfMember
			continue
		}
		now.Transfer += m.Server.Transfer
		if !p.changed(&m) || p.replaceTask(&m) != nil {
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

// resting reports whether the rollout stands still, and no member ails.
func (p *planner) resting() bool {
	return p.dormant() && !p.members.any((*member).ails)
}

func (p *planner) overdue() bool { return p.Now.Sub(p.progress.Time.Time) > p.deadline && !p.resting() }

// late reports whether work is overdue, though this operator has had the time to push it on.
func (p *planner) late() bool {
	return p.overdue() && p.Now.Sub(p.Operator.Since) >= min(p.deadline, startupGrace)
}

// stopFailedRollout returns the entry that ends a rollout which cannot succeed, or nil.
func (p *planner) stopFailedRollout() *revision.Entry {
	switch {
	case p.completed == nil || p.proven() || p.head.Halted():
		return nil // there is nothing to go back to, or it has been stopped once already
	case p.Cluster.Spec.Rollout.Paused || p.head.Spec.Stopped:
		return nil
	case encrypted(p.completed) != encrypted(&p.head.Revision):
		return nil // the members could not follow each other on the way, and TLS must never go unasked
	case p.plainRestart && !p.Unpublished:
		return nil // whatever ails the pods, this revision did not bring it
	}
	switch message := p.failure(); {
	case message == "":
		return nil
	case p.opened(p.members, &p.head.Revision):
		return p.Log.Halt(message)
	default:
		return p.Log.RollBack(message)
	}
}

// failure says why the target has failed, or is empty.
func (p *planner) failure() string {
	switch id, refusal := p.head.Revision.ID, p.refusal(); {
	case refusal != "":
		return fmt.Sprintf("revision %s was refused: %s", id, refusal)
	case p.canary != nil && p.canary.Relapses >= maxRelapses && p.members.any(p.changed):
		return fmt.Sprintf("revision %s failed its soak: %s fell ill %d times", id, p.members.find(p.changed).ID, maxRelapses)
	case p.late() && (!p.dormant() || p.members.any(p.harmed)):
		return fmt.Sprintf("revision %s made no progress for %s: %s", id, p.deadline, p.lastCause())
	default:
		return ""
	}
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
		p.members.find(func(m *member) bool { return m.ailing != nil && m.Pod != nil && m.Pod.Trouble != "" && !m.outdated() }),
		p.members.find(func(m *member) bool { return m.ailing != nil && m.Server.Contact != engine.Answered }),
		p.members.find((*member).ails))
	queue, waiting := p.queue(), p.members.find(func(m *member) bool { return m.waiting != nil })
	adjusting := p.members.find(func(m *member) bool { return m.Server.Adjusting })
	leaving := p.members.find(func(m *member) bool { return m.surplus && m.waiting != nil })
	switch growing := p.members.find(p.growing); {
	case p.Refusal != nil:
		cause = p.Refusal.Message
	case ailing != nil:
		cause = ailing.ailing.Message
	case p.health.Unfinished != nil:
		cause = p.health.Unfinished.Message
	case leaving != nil:
		cause = leaving.waiting.Message
	case len(queue) > 0 && queue[0].waiting != nil:
		cause = queue[0].waiting.Message
	case waiting != nil:
		cause = waiting.waiting.Message
	case adjusting != nil:
		cause = fmt.Sprintf("%s is still taking its new settings", adjusting.ID)
	case p.members.any(p.behind):
		cause = yetToTake(p.members.find(p.behind))
	case growing != nil:
		cause = fmt.Sprintf("the volume of %s is growing to %s%s", growing.ID, bytes(p.storage.Bytes), after("; ", growing.Claim.Trouble))
	case p.unavailable() != nil:
		cause = p.health.Unavailable.Message
	default:
		cause = "the cluster's objects are being brought up to date"
	}
	if ailing != nil && ailing.Pod == nil && ailing.group.Set != nil {
		cause += after("; ", ailing.group.Set.Trouble)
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
