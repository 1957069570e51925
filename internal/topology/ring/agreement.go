package ring

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// excuse picks the nodes that a check does without, be they down or not.
type excuse func(*node) bool

func nobody(*node) bool { return false }

// unsteady says why the ring cannot do without one more member, or take one in, or returns nil.
func (r *ring) unsteady(excused excuse) *engine.Wait {
	return cmp.Or(r.discord(excused), r.schemaSplit(excused), r.busy(engine.AtOnce, excused))
}

// present returns the witnesses that are not excused.
func (r *ring) present(excused excuse) (present []*member) {
	for _, n := range r.nodes {
		if n.member != nil && n.member.serves() && !excused(n) {
			present = append(present, n.member)
		}
	}
	return present
}

// discord returns nil only where every member serves, and each of them sees every node up and in its place.
func (r *ring) discord(excused excuse) *engine.Wait {
	nodes, present := filter(r.nodes, func(n *node) bool { return !excused(n) }), r.present(excused)
	for _, n := range nodes {
		if m := n.member; m != nil && m.idle() != nil {
			return m.idle()
		} else if m != nil && m.Terminating {
			return engine.Waitf(Peers, "%s is terminating", m.ID)
		}
	}
	if len(present) == 0 {
		return engine.Waitf(Peers, "no member that has joined the ring is up")
	}
	for _, n := range nodes {
		if n.stray() {
			return engine.Waitf(LostNode, "%s is in the ring and is no member; a member of its rack with an empty volume replaces it once it is seen to be down", n)
		}
		for _, w := range present {
			if wait := w.objection(n); wait != nil {
				return wait
			}
		}
	}
	return nil
}

// objection says what a witness finds wrong with a node, or returns nil.
func (m *member) objection(n *node) *engine.Wait {
	switch peer, listed := m.Peers[n.id]; {
	case !listed:
		return engine.Waitf(Peers, "%s does not know %s", m.ID, n)
	case peer.Liveness == engine.Dead:
		return engine.Waitf(Peers, "%s sees %s as down", m.ID, n)
	case peer.Phase != engine.Normal:
		return engine.Waitf(Peers, "%s sees %s as %s", m.ID, n, peer.Phase)
	default:
		return nil
	}
}

// schemaSplit compares within each release, since two may hash one schema differently.
func (r *ring) schemaSplit(excused excuse) *engine.Wait {
	first := map[string]*member{}
	for _, m := range r.present(excused) {
		other := cmp.Or(first[m.Server.Release], m)
		if first[m.Server.Release] = other; other.Schema != m.Schema {
			return engine.Waitf(Schema, "%s and %s disagree on the schema", other.ID, m.ID)
		}
	}
	return nil
}

// busy names a chore that is at least that urgent, or returns nil.
func (r *ring) busy(urgency engine.Urgency, excused excuse) *engine.Wait {
	for _, n := range r.nodes {
		if m := n.member; m != nil && !excused(n) {
			if i := slices.IndexFunc(m.Chores, func(c engine.Chore) bool { return c.Urgency <= urgency }); i >= 0 {
				return engine.Waitf(Chore, "%s has to %s", m.ID, m.Chores[i].Name)
			}
		}
	}
	return nil
}

// undelivered says which node that has to stay up has yet to get writes that it missed, or returns nil.
func (r *ring) undelivered(going *member, excused excuse) *engine.Wait {
	for _, w := range r.present(excused) {
		if n := find(r.nodes, func(n *node) bool { return n.member != going && !excused(n) && slices.Contains(w.Hints, n.id) }); n != nil {
			return engine.Waitf(Hints, "%s still holds writes that %s has missed", w.ID, n)
		}
	}
	return nil
}

// cutOff reports whether a witness is out of touch with most of the others. One that is out of touch with them all is so to blame.
func (r *ring) cutOff(m *member) bool {
	strangers := filter(r.witnesses, func(w *member) bool { return w != m && (!w.sees(m.node) || !m.sees(w.node)) })
	return 2*len(strangers) > len(r.witnesses)-1
}

// down reports whether a member is known to serve nothing: by its own word, or that of most of the ring.
func (r *ring) down(m *member) bool {
	if m.answers() || m.Server.Contact == engine.Down {
		return !m.serves()
	}
	return 2*len(r.witnesses) > len(filter(r.members, (*member).placed)) && find(r.witnesses, func(w *member) bool { return w.sees(m.node) }) == nil
}

// unlisted reports whether every member that has a place, but for m, is heard from, and none of them lists m's node.
func (r *ring) unlisted(m *member) bool {
	return len(r.witnesses) > 0 && !m.serves() && find(r.nodes, func(n *node) bool {
		return n.listed && n.id == m.node || n.member != nil && n.member != m && !n.member.serves()
	}) == nil
}

// gone reports whether a member has provably left. The ring's word is not enough unless it was told to leave.
func (r *ring) gone(m *member) bool {
	return (m.Phase == engine.Departed || m.is(engine.Dismissed) && m.node != "" && m.Phase != engine.Joining) && r.unlisted(m)
}

// needless reports whether a member has provably no place, and is not needed to take over a lost node's.
func (r *ring) needless(m *member) bool {
	if m.placed() || m.outside() {
		return false
	}
	if r.unfounded() {
		return m.empty() || !m.Volume
	}
	return r.unlisted(m) && find(r.nodes, func(n *node) bool { return n.stray() && n.Rack == m.Rack }) == nil
}

// unfounded reports whether no member shows any sign of a ring.
func (r *ring) unfounded() bool {
	return find(r.members, func(m *member) bool {
		return !m.is("", engine.Founder, engine.Left) || m.answers() && m.Phase != engine.Vacant || len(m.Peers) > 0
	}) == nil
}
