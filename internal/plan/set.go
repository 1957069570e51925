package plan

import (
	"fmt"

	"holdfast.dev/holdfast/internal/engine"
)

// keepSet plans what the StatefulSet needs, and reports whether it needs nothing.
func (p *planner) keepSet() bool {
	if p.template = p.chooseTemplate(); p.template == nil || (p.Set != nil && p.Set.Deleting) {
		return false
	}
	switch shape := p.shape(len(p.members)); {
	case p.Set == nil:
		p.createSet(shape)
	case p.Set.Edited:
		p.do(Rebuilt, "the StatefulSet was changed by hand or restored, and is as the log has it again", ApplySet{shape})
	case p.Set.Shape != shape:
		p.quietly(ApplySet{shape})
	case p.Set.Storage != p.storage && p.find(p.missized) == nil && !p.replacing():
		// A claim template cannot be edited. The claims come first, so that a growth which is refused changes nothing.
		p.quietly(OrphanSet{})
	default:
		return p.Set.Observed
	}
	return false
}

func (p *planner) createSet(shape Shape) {
	// A claim that never found a volume may be waiting for a class or a size that the user has since corrected.
	var ops []engine.Op
	for _, m := range p.Members {
		if m.Claim != nil && m.Claim.Blank && !m.Claim.Deleting && (m.Pod == nil || m.Pod.Node == "") {
			ops = append(ops, Discard{m.ID})
		}
	}
	p.quietly(append(ops, ApplySet{shape})...)
}

func (p *planner) shape(size int) Shape {
	shape := Shape{Revision: p.template.ID, Replicas: size, Lone: size == 1, Storage: p.storage, Restarting: p.restarting()}
	if p.head.Spec.Stopped {
		shape.Replicas = 0
	}
	if p.Set != nil {
		shape.Storage = p.Set.Storage
	}
	return shape
}

// scaleIn has the last member leave.
func (p *planner) scaleIn() {
	size := len(p.members)
	if size <= p.wanted {
		return
	}
	m := &p.members[size-1]
	if m.waiting = p.mayLeave(m); m.waiting == nil {
		left := engine.Record{Epoch: m.Record.Epoch, Standing: engine.Left}
		p.do(Scaling, fmt.Sprintf("%s leaves", m.ID), engine.Note{Member: m.ID, Record: left}, ApplySet{p.shape(size - 1)})
	}
}

func (p *planner) mayLeave(m *member) *engine.Wait {
	going := p.find(func(o *member) bool { return o.ordinal < p.wanted && o.Pod != nil && o.Pod.Terminating })
	mayYetStart := (m.Pod == nil || m.Pod.Trouble == "") && !p.overdue()
	switch {
	case going != nil:
		return going.ailing
	case p.find(func(o *member) bool { return o.ordinal < m.ordinal && !o.doomed() }) == nil:
		return engine.Waitf(WaitRefill, "the claims of the members that stay are being deleted")
	case p.leftovers():
		return engine.Waitf(WaitTurn, "the member before %s is still leaving", m.ID)
	case p.primary() == nil && m.Claim != nil && !m.Claim.Blank && mayYetStart:
		return engine.Waitf(WaitPod, "%s may hold the newest data, and comes up before it leaves", m.ID)
	default:
		return p.release(m, engine.Leave, func(heir *member) bool { return heir.ordinal < p.wanted && !p.tainted(heir) })
	}
}
