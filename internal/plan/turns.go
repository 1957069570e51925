package plan

import (
	"cmp"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// reached reports whether the rollout has come to a group. Racks roll one after another. Shards roll side by side,
// but a revision that may be bad goes to one of them first, until a member has run it in health.
func (p *planner) reached(g *group) bool {
	switch {
	case len(p.groups) == 1 || p.completed == nil || p.proven() || g.members.any(p.changed) || g.members.any(p.stranded):
		return true
	case p.head.Halted():
		return false
	case p.racked != nil:
		current := p.currentRack()
		return current == nil || current == g || len(g.Members) == 0
	case len(g.Members) == 0, p.members.any(func(m *member) bool { return p.changed(m) && m.ailing == nil }), p.plainRestart && p.soak == 0:
		return true
	}
	first := cmp.Or(
		p.members.find(p.changed),
		p.members.find(func(m *member) bool { return m.changing }),
		p.members.find(func(m *member) bool {
			return !m.surplus && m.group.Set != nil && m.group.Set.Revision == p.head.Revision.ID
		}),
		p.members.find(func(m *member) bool { return !m.surplus && p.urgent(m) }),
		p.members.find(func(m *member) bool { return !m.surplus && m.outdated() }))
	return first == nil || first.group == g
}

// canaryFirst holds back the groups that the rollout has not reached.
func canaryFirst(p *planner, m *member) *engine.Wait {
	switch {
	case p.reached(m.group):
		return nil
	case p.racked != nil:
		return engine.Waitf(WaitTurn, "revision %s goes to one rack after another", p.head.Revision.ID)
	default:
		return engine.Waitf(WaitTurn, "revision %s is tried on one member first", p.head.Revision.ID)
	}
}

// disturbs reports whether the plan so far takes down a member of the group's scope, moves its role, or writes the group's StatefulSet.
func (p *planner) disturbs(g *group) bool {
	has := func(id engine.ID) bool { return g.scope.any(func(m *member) bool { return m.ID == id }) }
	for _, action := range p.actions {
		for _, op := range action.Ops {
			var disturbs bool
			switch op := op.(type) {
			case Evict:
				disturbs = has(op.Member)
			case Delete:
				disturbs = has(op.Member)
			case engine.Handover:
				disturbs = has(op.From)
			case ApplySet:
				disturbs = op.Group == g.Name
			case OrphanSet:
				disturbs = op.Group == g.Name
			}
			if disturbs {
				return true
			}
		}
	}
	return false
}

// currentRack returns the rack whose turn it is, or nil once all are done. One that has begun is finished first.
// Otherwise one with a member that is down goes before the healthy ones, which would wait for that member.
func (p *planner) currentRack() *group {
	due := func(m *member) bool { return m.outdated() && !m.surplus }
	next := cmp.Or(
		p.members.find(func(m *member) bool { return due(m) && p.urgent(m) }),
		p.members.find(func(m *member) bool { return due(m) && m.group.members.any(p.changed) }),
		p.members.find(func(m *member) bool {
			return !m.surplus && (m.changing || p.harmed(m) || !m.present() && p.replacing(m.group))
		}),
		p.members.find(func(m *member) bool { return due(m) && m.present() && !m.Pod.Ready }),
		p.members.find(due))
	if next == nil {
		return nil
	}
	return next.group
}

// rackByRack holds a healthy member back until its rack's turn, even where the template has reached it.
func rackByRack(p *planner, m *member) *engine.Wait {
	if p.racked == nil || m.ailing != nil || m.condemned || m.doomed() {
		return nil
	}
	if current := p.currentRack(); current != m.group {
		return engine.Waitf(WaitTurn, "%s goes before %s", current.Name, m.group.Name)
	}
	return nil
}

// rackMates returns the members that restart along with one whose eviction takes the budget.
func (p *planner) rackMates(m *member) (mates []*member) {
	soaks := p.canary != nil && !p.canary.Passed
	if p.head.Spec.Rollout.Step != v1alpha1.StepRack || p.racked == nil || p.podByPod() != "" || soaks || m.condemned || m.doomed() {
		return nil
	}
	for _, o := range p.queue() {
		if o.group == m.group && o != m && o.way == Restart && !o.surplus && !o.condemned && !o.doomed() && p.check(everyPodRules, o) == nil {
			if _, wait := p.Topology.Release(p.view, o.ID, engine.Restart, nil); wait == nil {
				mates = append(mates, o)
			}
		}
	}
	return mates
}

// podByPod says why a rollout does not take the racks whole, where the spec asks for that.
func (p *planner) podByPod() string {
	if p.head.Spec.Rollout.Step != v1alpha1.StepRack || p.racked == nil {
		return ""
	}
	if wait := p.racked.RackAtOnce(p.view); wait != nil {
		return "despite spec.rollout.step, pods go one at a time: " + wait.Message
	}
	return ""
}
