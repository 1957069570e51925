package ring

import (
	"cmp"

	"holdfast.dev/holdfast/internal/engine"
)

// Release implements engine.Topology. It never returns an action: Converge has a member hand its data over.
func (Topology) Release(v engine.View, id engine.ID, why engine.Departure, _ []engine.ID) (*engine.Action, *engine.Wait) {
	r := ringOf(v)
	if why == engine.Leave {
		return nil, r.stillNeeded(r.member(id))
	}
	return nil, r.mustStayUp(r.member(id))
}

func (r *ring) member(id engine.ID) *member {
	return find(r.members, func(m *member) bool { return m.ID == id })
}

func (r *ring) stillNeeded(m *member) *engine.Wait {
	if m.is(engine.Left) || r.needless(m) {
		return nil
	}
	next, wait := r.nextToLeave()
	if next != nil && next != m {
		return cmp.Or(r.tooSmall(), engine.Waitf(Leave, "%s leaves before %s", next.ID, m.ID))
	}
	return cmp.Or(wait, r.incomplete(), engine.Waitf(Leave, "%s has yet to leave the ring", m.ID))
}

func (r *ring) mustStayUp(m *member) *engine.Wait {
	moving := find(r.nodes, func(n *node) bool { return n.Phase == engine.Joining || n.Phase == engine.Leaving }) != nil
	switch {
	case m.answers() && !m.placed():
		return nil
	case r.down(m) && (m.Condemned || !moving && m.Phase != engine.Joining):
		return nil // the ring does without it already
	case m.idle() != nil && !m.Condemned:
		return m.idle()
	case m.idle() != nil || r.cutOff(m):
		return r.fragile(m, func(n *node) bool { return n.member == m }) // its own view says nothing of the others
	default:
		return r.fragile(m, nobody)
	}
}

// fragile says why the others could not do without a member, or returns nil.
func (r *ring) fragile(m *member, excused excuse) *engine.Wait {
	if len(r.nodes) == 1 && r.nodes[0].member == m {
		return nil // there are no others to wait for
	}
	return cmp.Or(r.unsteady(excused), r.busy(engine.WhenWhole, excused), r.undelivered(m, excused))
}

// Refillable implements engine.Racked.
func (Topology) Refillable(v engine.View, id engine.ID) *engine.Wait {
	r := ringOf(v)
	m := r.member(id)
	if m.empty() || m.is(engine.Left) {
		return nil
	}
	for _, d := range r.datasets {
		if d.Copies < 2 && !d.Minor && m.is(engine.InSync, engine.Dismissed) {
			return engine.Waitf(ReplicationFactor, "%s holds the only copy of part of %s", m.ID, d.Name)
		}
	}
	mate := nobody
	if r.down(m) {
		mate = r.downInRack(m.Rack)
	}
	excused := func(n *node) bool { return n.member == m || mate(n) }
	if r.unhealthy(m) == nil && len(r.witnesses) > 1 {
		excused = nobody // its own view counts, and so do the hints that only it holds
	}
	return cmp.Or(r.unsteady(excused), r.undelivered(m, excused))
}
