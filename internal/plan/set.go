package plan

import (
	"fmt"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// keepSet plans what the StatefulSet needs, and reports whether it needs nothing.
func (p *planner) keepSet() bool {
	template := p.template()
	if template == nil || (p.Set != nil && p.Set.Deleting) {
		return false
	}
	switch shape := p.shape(template, len(p.members)); {
	case p.Set == nil:
		p.createSet(shape)
	case p.Set.Edited:
		p.do(Rebuilt, "the StatefulSet was changed by hand or restored, and is as the log has it again", ApplySet{shape})
	case p.Set.Shape != shape:
		p.quietly(ApplySet{shape})
	case p.Set.Storage != p.storage() && p.find(p.missized) == nil:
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
		if m.Claim != nil && m.Claim.Blank && !m.Claim.Deleting {
			ops = append(ops, Discard{m.ID})
		}
	}
	p.quietly(append(ops, ApplySet{shape})...)
}

func (p *planner) shape(template *revision.Revision, size int) Shape {
	shape := Shape{Revision: template.ID, Replicas: size, Lone: size == 1, Storage: p.storage()}
	if p.head.Spec.Stopped {
		shape.Replicas = 0
	}
	if p.Set != nil {
		shape.Storage = p.Set.Storage
	}
	return shape
}

// template returns the revision that a recreated pod should get, or nil if there is none that could run.
// Whoever deletes a pod exposes it to the template, so that is the target only while the rollout may go on.
func (p *planner) template() *revision.Revision {
	current := p.currentTemplate()
	switch {
	case current != nil && p.find(p.tainted) != nil:
		return current
	case p.Refusal != nil || p.missingSecret() != nil:
		return current
	case !p.Cluster.Spec.Rollout.Paused || current == nil || p.find(p.outdated) == nil && !p.head.Spec.Stopped:
		return &p.head.Revision
	case p.completed != nil && p.opened(&p.head.Revision):
		return &p.head.Revision
	case p.completed == nil || p.opened(current) || p.replacing():
		return current
	default:
		return p.completed
	}
}

// currentTemplate returns the StatefulSet's revision or, if that is lost, the newest that a pod runs.
func (p *planner) currentTemplate() *revision.Revision {
	if p.Set != nil {
		if its := p.Log.Find(p.Set.Revision); its != nil {
			return its
		}
	}
	newest := p.completed
	for _, entry := range p.Log {
		if p.find(func(m *member) bool { return m.Pod != nil && m.Pod.Revision == entry.Revision.ID }) != nil {
			newest = &entry.Revision
		}
	}
	return newest
}

// replacing reports whether a pod is about to be created from the template.
// A pause lets it land first, or it would have to restart a second time.
func (p *planner) replacing() bool {
	return !p.head.Spec.Stopped && p.Set != nil && p.find(func(m *member) bool { return m.ordinal < p.Set.Replicas && !m.present() }) != nil
}

// scaleIn has the last member leave, once its role has moved and the one before it has gone.
func (p *planner) scaleIn() {
	size := len(p.members)
	if size <= p.wanted {
		return
	}
	m := &p.members[size-1]
	if other := p.find(func(o *member) bool { return o.ordinal < p.wanted && o.Pod != nil && o.Pod.Terminating }); other != nil {
		m.waiting = other.ailing
	} else if p.leftovers() {
		m.waiting = engine.Waitf(WaitTurn, "the member before %s is still leaving", m.ID)
	} else if m.waiting = p.release(m, engine.Leave, func(heir *member) bool { return heir.ordinal < p.wanted && !p.tainted(heir) }); m.waiting == nil {
		left := engine.Record{Epoch: m.Record.Epoch, Standing: engine.Left}
		p.do(Scaling, fmt.Sprintf("%s leaves", m.ID), engine.Note{Member: m.ID, Record: left}, ApplySet{p.shape(p.template(), size-1)})
	}
}
