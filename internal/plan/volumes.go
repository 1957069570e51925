package plan

import (
	"fmt"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// keepVolumes grows volumes, and replaces those that the target's image must not open.
func (p *planner) keepVolumes() {
	if p.racked != nil {
		p.discardSpent()
	}
	for i := range p.members {
		switch m := &p.members[i]; {
		case p.tainted(m) && p.refillable(m.group):
			p.do(Refilling, fmt.Sprintf("%s has opened the volume of %s, which gets a new one and copies the primary", p.opener(m), m.ID), Discard{m.ID})
		case m.condemned && m.Claim != nil && p.discardsData(m) && (p.tainted(m) || !m.present()) && p.check([]rule{notPaused, itsTime}, m) == nil:
			p.do(Refilling, fmt.Sprintf("%s gets a new volume", m.ID), Discard{m.ID})
		case p.missized(m):
			p.do(GrowingVolumes, fmt.Sprintf("the volume of %s grows to %s", m.ID, bytes(p.storage.Bytes)), ResizeClaim{m.ID, p.storage.Bytes})
		case m.present() && !m.Pod.Started && m.Claim == nil && m.group.Set != nil && m.group.Set.Storage != Storage{} && m.way != Restart:
			// Its claim went just as the pod was made. The StatefulSet makes claims along with pods.
			p.quietly(Delete{m.ID})
		}
	}
}

// discardSpent deletes the claims of members that have left for good. One that the spec asks for again begins anew, as another member.
func (p *planner) discardSpent() {
	for _, g := range p.Groups {
		for _, m := range g.Members {
			if m.Record.Standing != engine.Left || m.Claim == nil {
				continue
			}
			wanted := p.named(string(m.ID)) != nil
			if m.keepsClaim() && (wanted || m.Pod == nil) {
				p.do(Scaling, fmt.Sprintf("%s has left, and its volume is deleted", m.ID), Discard{m.ID})
			}
			if m.doomed() && wanted && m.present() {
				p.quietly(Delete{m.ID})
			}
		}
	}
}

// missized reports whether a claim asks for too little, or still asks for a growth that the user has taken back.
func (p *planner) missized(m *member) bool {
	c := m.Claim
	if c == nil || c.Capacity == 0 || c.Deleting || p.misclassed(m) {
		return false
	}
	want := p.storage.Bytes
	return c.Bytes < want || (c.Bytes > want && want > c.Capacity)
}

// misclassed reports whether a member's volume is not of the class that the spec names. Only a Replace task changes that.
func (p *planner) misclassed(m *member) bool {
	c, want := m.Claim, p.storage.Class
	return c != nil && !c.Blank && !c.Deleting && !m.surplus && want != "" && want != DefaultClass && c.Class != want
}

func (p *planner) growing(m *member) bool {
	c := m.Claim
	return p.missized(m) || c != nil && c.Capacity > 0 && c.Capacity < p.storage.Bytes && !c.Deleting && !p.misclassed(m)
}

// opener returns the last image that ran on a member's data.
func (p *planner) opener(m *member) string {
	if m.Pod != nil && m.Pod.Started {
		if its := p.Log.Find(m.Pod.Revision); its != nil {
			return its.Image()
		}
	}
	if m.Claim != nil {
		return m.Claim.OpenedBy
	}
	return ""
}

// opened reports whether a revision has a new image that has had data to itself, on a volume or as the primary.
// The old image may no longer be able to read that.
func (p *planner) opened(by members, r *revision.Revision) bool {
	return r.Image() != p.completed.Image() && by.any(func(m *member) bool {
		return p.opener(m) == r.Image() && (m.Claim != nil || m.role == v1alpha1.Primary)
	})
}

// tainted reports whether a member's volume was opened by an image that the cluster is going back from.
func (p *planner) tainted(m *member) bool {
	return p.head.Reverted && m.keepsClaim() && p.opener(m) != "" && p.opener(m) != p.head.Revision.Image()
}

// refillable reports whether the primary holds everything, in a form that the target's image can copy.
func (p *planner) refillable(g *group) bool {
	primary := g.primary()
	return primary != nil && primary.ailing == nil && !p.settling && p.opener(primary) == p.head.Revision.Image()
}
