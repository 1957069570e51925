package plan

import (
	"cmp"

	"holdfast.dev/holdfast/internal/revision"
)

// chooseTemplate returns the revision that a recreated pod of the group should get, or nil if there is none that could run.
// Whoever deletes a pod exposes it to the template, so that is the target only while the rollout may go on there.
func (p *planner) chooseTemplate(g *group) *revision.Revision {
	current, target := p.currentTemplate(g), &p.head.Revision
	switch tainted := g.members.find(p.tainted); {
	case tainted != nil && !p.refillable(g) && current.Image() != p.opener(tainted):
		return cmp.Or(p.openingRevision(tainted), current)
	case tainted != nil, p.Refusal != nil, p.secretTrouble() != nil:
		return current
	case current == nil:
		return target
	case p.dormant(), !p.reached(g), !p.proven() && (p.tooSmall != nil || p.refusal() != "" || p.untried(g)):
		return p.standingTemplate(g, current)
	default:
		return target
	}
}

// standingTemplate goes back to the last completed revision, so that a rollout which stands still exposes no more pods.
func (p *planner) standingTemplate(g *group, current *revision.Revision) *revision.Revision {
	switch {
	case p.completed == nil || p.replacing(g) || p.opened(g.members, current):
		return current
	case p.opened(g.members, &p.head.Revision), !p.head.Spec.Stopped && !g.members.any(func(m *member) bool { return m.outdated() || m.Pod == nil }):
		return &p.head.Revision
	case g.members.any(p.meetsNewImage):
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
func (p *planner) replacing(g *group) bool {
	return g.Set != nil && p.completed != nil && g.Set.Revision != p.completed.ID &&
		g.members[:min(g.Set.Replicas, len(g.members))].any(func(m *member) bool { return !m.present() })
}

// currentTemplate returns the StatefulSet's revision or, if that is lost, the newest that has reached a member.
func (p *planner) currentTemplate(g *group) *revision.Revision {
	if g.Set != nil {
		if its := p.Log.Find(g.Set.Revision); its != nil {
			return its
		}
	}
	newest := p.completed
	for _, entry := range p.Log {
		reached := func(m *member) bool {
			return m.Pod != nil && m.Pod.Revision == entry.Revision.ID || p.openingRevision(m) == &entry.Revision
		}
		if entry.Sequence > p.head.Completed && (p.completed == nil || entry.Revision.ID != p.completed.ID) && g.members.any(reached) {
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
