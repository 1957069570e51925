package plan

import (
	"cmp"

	"holdfast.dev/holdfast/internal/revision"
)

// chooseTemplate returns the revision that a recreated pod should get, or nil if there is none that could run.
// Whoever deletes a pod exposes it to the template, so that is the target only while the rollout may go on.
func (p *planner) chooseTemplate() *revision.Revision {
	current, target := p.currentTemplate(), &p.head.Revision
	switch tainted := p.find(p.tainted); {
	case tainted != nil && !p.refillable() && current.Image() != p.opener(tainted):
		return cmp.Or(p.openingRevision(tainted), current)
	case tainted != nil, p.Refusal != nil, p.missingSecret() != nil:
		return current
	case current != nil && !p.proven() && (p.tooSmall != nil || p.refusal() != "" || p.untried()):
		return p.pausedTemplate(current)
	case p.dormant() && current != nil:
		return p.pausedTemplate(current)
	default:
		return target
	}
}

// pausedTemplate goes back to the last completed revision, so that a pause exposes no more pods.
func (p *planner) pausedTemplate(current *revision.Revision) *revision.Revision {
	switch {
	case p.completed == nil || p.replacing() || p.opened(current):
		return current
	case p.opened(&p.head.Revision), !p.head.Spec.Stopped && p.find(func(m *member) bool { return m.outdated() || m.Pod == nil }) == nil:
		return &p.head.Revision
	case p.find(p.meetsNewImage) != nil:
		return current
	default:
		return p.completed
	}
}

// meetsNewImage reports whether any new image has opened a member's volume, or is about to.
func (p *planner) meetsNewImage(m *member) bool {
	if m.Claim != nil && m.Pod != nil && m.Pod.Trouble == "" {
		if its := p.Log.Find(m.Pod.Revision); its != nil && its.Image() != p.completed.Image() {
			return true
		}
	}
	return m.Claim != nil && p.openingRevision(m) != nil
}

// replacing reports whether a pod is about to be made from a template that is being rolled out.
// It has to land first, or it would have to restart a second time.
func (p *planner) replacing() bool {
	return p.Set != nil && p.completed != nil && p.Set.Revision != p.completed.ID &&
		p.find(func(m *member) bool { return m.ordinal < p.Set.Replicas && !m.present() }) != nil
}

// currentTemplate returns the StatefulSet's revision or, if that is lost, the newest that has reached a member.
func (p *planner) currentTemplate() *revision.Revision {
	if p.Set != nil {
		if its := p.Log.Find(p.Set.Revision); its != nil {
			return its
		}
	}
	newest := p.completed
	for _, entry := range p.Log {
		reached := func(m *member) bool {
			return m.Pod != nil && m.Pod.Revision == entry.Revision.ID || p.openingRevision(m) == &entry.Revision
		}
		if entry.Sequence > p.head.Completed && (p.completed == nil || entry.Revision.ID != p.completed.ID) && p.find(reached) != nil {
			newest = &entry.Revision
		}
	}
	return newest
}

// openingRevision returns the revision with which a new image reached a member's data, or nil.
func (p *planner) openingRevision(m *member) *revision.Revision {
	image := p.opener(m)
	for _, entry := range p.Log {
		if entry.Sequence > p.head.Completed && entry.Revision.Image() == image && (p.completed == nil || image != p.completed.Image()) {
			return &entry.Revision
		}
	}
	return nil
}
