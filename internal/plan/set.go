package plan

import (
	"fmt"

	"holdfast.dev/holdfast/internal/engine"
)

// keepSet plans what a group's StatefulSet needs, and reports whether it needs nothing.
func (p *planner) keepSet(g *group) bool {
	if g.template = p.chooseTemplate(g); g.template == nil || (g.Set != nil && g.Set.Deleting) {
		return false
	}
	switch shape := p.shape(g, len(g.members)); {
	case len(g.members) == 0:
		if g.Set != nil && !g.leftovers() {
			p.quietly(OrphanSet{g.Name})
		} else if g.Set != nil && g.Set.Replicas > 0 {
			p.quietly(ApplySet{g.Name, shape})
		}
	case g.Set == nil:
		p.createSet(g, shape)
	case g.Set.Edited:
		p.do(Rebuilt, fmt.Sprintf("the StatefulSet %s was changed by hand or restored, and is as the log has it again", g.Name), ApplySet{g.Name, shape})
	case g.Set.Shape != shape:
		p.quietly(ApplySet{g.Name, shape})
	case g.Set.Storage != p.storage && !g.members.any(p.missized) && !p.replacing(g):
		// A claim template cannot be edited. The claims come first, so that a growth which is refused changes nothing.
		p.quietly(OrphanSet{g.Name})
	default:
		return g.Set.Observed
	}
	return false
}

func (p *planner) createSet(g *group, shape Shape) {
	// A claim that never found a volume may be waiting for a class or a size that the user has since corrected.
	var ops []engine.Op
	for _, m := range g.Members {
		if m.keepsClaim() && m.Claim.Blank && (m.Pod == nil || m.Pod.Node == "") {
			ops = append(ops, Discard{m.ID})
		}
	}
	p.quietly(append(ops, ApplySet{g.Name, shape})...)
}

func (p *planner) shape(g *group, size int) Shape {
	shape := Shape{Revision: g.template.ID, Replicas: size, Rack: g.rack, Lone: p.lone(size), Storage: p.storage, Restarting: p.restarting}
	if p.head.Spec.Stopped {
		shape.Replicas = 0
	}
	if g.Set != nil {
		shape.Storage = g.Set.Storage
	}
	return shape
}

// scaleIn has a group's last member leave.
func (p *planner) scaleIn(g *group) {
	size := len(g.members)
	if size <= g.wanted {
		return
	}
	m := &g.members[size-1]
	if m.waiting = p.mayLeave(m); m.waiting == nil {
		left := m.Record
		left.Standing = engine.Left
		p.do(Scaling, fmt.Sprintf("%s leaves", m.ID), engine.Note{Member: m.ID, Record: left}, ApplySet{g.Name, p.shape(g, size-1)})
	}
}

func (p *planner) mayLeave(m *member) *engine.Wait {
	g := m.group
	going := g.members.find(func(o *member) bool { return !o.surplus && o.Pod != nil && o.Pod.Terminating })
	mayYetStart := (m.Pod == nil || m.Pod.Trouble == "") && !p.overdue()
	switch {
	case going != nil:
		return going.ailing
	case g.leftovers():
		return engine.Waitf(WaitTurn, "the member before %s is still leaving", m.ID)
	case g.wanted == 0, p.racked != nil: // other groups take the data over, which the topology sees to
	case !g.members.any(func(o *member) bool { return o != m && !o.doomed() }):
		return engine.Waitf(WaitRefill, "the claims of the members that stay are being deleted")
	case g.primary() == nil && m.Claim != nil && !m.Claim.Blank && mayYetStart:
		return engine.Waitf(WaitPod, "%s may hold the newest data, and comes up before it leaves", m.ID)
	}
	return p.release(m, engine.Leave, func(heir *member) bool { return !heir.surplus && !p.tainted(heir) })
}
