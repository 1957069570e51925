package plan

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// heal keeps the database serving. It goes on whatever else is paused, frozen or wrong.
func (p *planner) heal() {
	if p.head == nil {
		return
	}
	if !p.head.Spec.Stopped {
		p.actions = p.Topology.Converge(p.view)
		p.settling = len(p.actions) > 0
		p.actions = slices.DeleteFunc(p.actions, p.tooSoon)
	}
	for i := range p.members {
		m := &p.members[i]
		if image := p.opener(m); m.keepsClaim() && image != m.Claim.OpenedBy {
			p.quietly(NoteImage{m.ID, image})
		}
		if m.present() {
			if marks := p.marks(m); marks != m.Pod.Marks {
				p.quietly(Mark{m.ID, marks})
			}
		}
	}
}

func (p *planner) marks(m *member) Marks {
	marks := m.Pod.Marks
	marks.Lone, marks.Owned = p.lone(len(m.group.members)), marks.Owned || m.Pod.Started
	marks.Certificate, marks.Nudge = cmp.Or(m.Server.Certificate, marks.Certificate), cmp.Or(p.nudge(m), marks.Nudge)
	if !m.outdated() {
		marks.Revision = p.head.Revision.ID
	}
	switch {
	case p.health.Members[m.ID].Wait == nil:
		marks.Role = m.role
	case m.group.primary() != nil && (m.Record.Standing != engine.InSync || marks.Role == v1alpha1.Primary):
		marks.Role = "" // only on the primary's word: a pod that the operator cannot see may be serving well
	}
	return marks
}
