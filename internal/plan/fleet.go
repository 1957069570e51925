package plan

import (
	"fmt"
	"slices"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// Stake is what one cluster takes of, or wants from, all that the fleet shares.
// What it takes is stored with it, on its StatefulSet and in its log, so that the next operator finds it.
type Stake struct {
	// Restarting is true while it has one of the slots of MAX_CONCURRENT_ROLLOUTS.
	Restarting bool
	// Trial is how it fares with this operator's changes.
	Trial revision.Outcome

	AwaitsSlot, AwaitsTrial bool
}

// Fleet sums up the stakes of all clusters.
type Fleet struct {
	// Slots is 0 until the operator has seen every cluster's stake.
	Slots      int
	Restarting int
	// Trials holds the sorted names of clusters.
	Trials map[revision.Outcome][]string
	// Own is this cluster's stake, as of its last plan.
	Own Stake
}

// FreeSlots is how many more clusters may restart.
func (f Fleet) FreeSlots() int { return max(0, f.Slots-f.Restarting) }

// FreeTrials is how many more clusters may take the operator's changes unasked. The first goes alone, and a failure stops the rest.
func (f Fleet) FreeTrials() int {
	allowed := f.Slots
	switch {
	case len(f.Trials[revision.Failed]) > 0:
		allowed = 0
	case len(f.Trials[revision.Passed]) == 0:
		allowed = min(allowed, 1)
	}
	return max(0, allowed-len(f.Trials[revision.Begun]))
}

// needsSlot reports whether a member's restart counts against the fleet's cap. Repairs and rollbacks do not.
func (p *planner) needsSlot(m *member) bool {
	return m.way == Restart && m.present() && !m.surplus && p.completed != nil && !p.urgent(m) && !p.goingBack(m)
}

func (p *planner) holdsSlot() bool { return p.Fleet.Own.Restarting || p.anyGroup((*group).bearsSlot) }

func (g *group) bearsSlot() bool { return g.Set != nil && g.Set.Restarting }

func (p *planner) queued() *deferral {
	if p.holdsSlot() || p.Fleet.FreeSlots() > 0 || !p.wantsSlot() {
		return nil
	}
	// It names no other cluster, or every waiting cluster's status would be written whenever one ends.
	return &deferral{*engine.Waitf(WaitSlot, "MAX_CONCURRENT_ROLLOUTS other clusters are restarting"), Queued, nil}
}

// wantsSlot reports whether a restart could begin, but for the fleet.
func (p *planner) wantsSlot() bool {
	m := p.members.find(p.needsSlot)
	return m != nil && !p.head.Spec.Stopped && p.deferred == nil && p.check(rolloutRules, m) == nil
}

// shouldHaveSlot has a cluster keep its slot until the last pod that it took down is back.
func (p *planner) shouldHaveSlot() bool {
	recovering := p.members.any((*member).ails) && !p.head.Spec.Stopped && !p.overdue()
	return p.wantsSlot() || p.holdsSlot() && recovering
}

// slotTaken waits until the StatefulSet bears the cluster's slot, where the next operator will find it.
func slotTaken(p *planner, m *member) *engine.Wait {
	if p.needsSlot(m) && !m.group.bearsSlot() {
		return engine.Waitf(WaitSlot, "the cluster is taking its turn to restart")
	}
	return nil
}

// trialWait says why operatorChanges: Apply does not apply them yet, or is empty.
// Only a cluster that can roll at once may try them, since the rest of the fleet waits for it.
func (p *planner) trialWait() (why string, forFleet bool) {
	trials := p.Fleet.Trials
	switch closed := p.outsideWindows(); {
	case p.Cluster.Spec.Rollout.Paused || p.head.Spec.Stopped:
		return "they are applied once the cluster is neither paused nor stopped", false
	case closed != nil:
		return "they are applied in a window: " + closed.Message, false
	case p.Fleet.Own.Trial == revision.Begun:
		return "", false
	case len(trials[revision.Failed]) > 0:
		return fmt.Sprintf("they are not applied unasked, since they have failed on %s", some(trials[revision.Failed])), true
	case p.completed == nil && p.Fleet.Slots > 0:
		return "", false // it has nothing to lose, and may never say how they fare
	case len(trials[revision.Passed]) == 0 && (!p.proven() || p.members.any((*member).ails)):
		return "they are applied once this cluster is healthy and at rest, or they have worked on another", true
	case p.Fleet.FreeTrials() > 0:
		return "", false
	case len(trials[revision.Passed]) == 0 && len(trials[revision.Begun]) > 0:
		return fmt.Sprintf("they are applied once they have worked on %s", some(trials[revision.Begun])), true
	default:
		return "they are applied when this cluster's turn comes", true
	}
}

// trial is how the cluster fares with this operator's changes, as far as that tells the fleet anything.
func (p *planner) trial() revision.Outcome {
	switch outcome := p.head.Outcome(p.Freeze.Release); {
	case outcome == revision.Begun && (p.completed == nil || p.head.Spec.Stopped):
		return ""
	case outcome == revision.Failed && p.proven() && p.head.Failure == nil && p.Decision.Held == nil:
		return "" // they have since been asked for, and have worked
	default:
		return outcome
	}
}

func some(names []string) string {
	const most = 3
	if len(names) > most {
		names = append(slices.Clone(names[:most]), "others")
	}
	return strings.Join(names, ", ")
}

// stake covers both what is stored and what the plan is about to store.
func (p *planner) stake() Stake {
	if p.head == nil {
		return Stake{}
	}
	stake := Stake{
		Restarting: p.anyGroup(func(g *group) bool { return g.bearsSlot() || g.Set == nil && p.Fleet.Own.Restarting }),
		Trial:      p.trial(),
		AwaitsSlot: p.deferred != nil && p.deferred.activity == Queued,
	}
	if p.blocked != nil && !p.members.any((*member).ails) {
		stake.Restarting = false // it restarts nothing, and cannot take its label off
	}
	if p.Decision.Unasked != nil {
		_, stake.AwaitsTrial = p.trialWait()
	}
	for _, action := range p.actions {
		for _, op := range action.Ops {
			switch op := op.(type) {
			case ApplySet:
				stake.Restarting = stake.Restarting || op.Shape.Restarting
			case Append:
				if op.Entry == p.Decision.Unasked && p.completed != nil {
					stake.Trial = revision.Begun
				}
			}
		}
	}
	return stake
}
