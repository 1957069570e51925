package ring

import (
	"cmp"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Assess implements engine.Topology.
func (Topology) Assess(v engine.View) engine.Health {
	r := ringOf(v)
	health := engine.Health{
		Unavailable: r.unavailable(), Stalled: r.stalled(), Unfinished: r.unfinished(),
		Members: make(map[engine.ID]engine.MemberHealth, len(v.Members)),
	}
	for _, m := range r.members {
		role := v1alpha1.Unknown
		if m.serves() {
			role = v1alpha1.RingMember
		}
		health.Members[m.ID] = engine.MemberHealth{Role: role, Wait: r.unhealthy(m)}
		if m.Surplus {
			health.Progress += m.Server.Transfer // that of the others is counted anyway
		}
		// A member that the operator cannot ask may be serving, unless the others have given it up.
		health.Unsure = health.Unsure || m.placed() && !m.answers() && !r.down(m)
	}
	return health
}

// idle says why a member, by its own word, is not simply serving, or returns nil.
func (m *member) idle() *engine.Wait {
	switch {
	case m.is(engine.Left), m.outside():
		return engine.Waitf(Leave, "%s has left the ring", m.ID)
	case m.Server.Contact != engine.Answered:
		return m.Unsteady()
	case m.Phase == engine.Vacant:
		return engine.Waitf(Join, "%s has yet to join the ring", m.ID)
	case m.Phase == engine.Joining:
		return engine.Waitf(Join, "%s is joining the ring", m.ID)
	case m.Phase == engine.Leaving:
		return engine.Waitf(Leave, "%s is handing its data over", m.ID)
	case m.Phase == engine.Starting:
		return engine.Waitf(engine.WaitDataLoaded, "%s is starting", m.ID)
	case m.Phase == engine.Displaced:
		return engine.Waitf(AddressTaken, "%s has an address that the ring has for another node", m.ID)
	case !m.serves():
		return engine.Waitf(Peers, "%s does not say which nodes it knows", m.ID)
	default:
		return nil
	}
}

func (r *ring) unhealthy(m *member) *engine.Wait {
	if m.empty() && !m.Surplus && len(r.witnesses) > 0 {
		if next, wait := r.nextToEnter(); next == m && wait != nil {
			return engine.Waitf(Join, "%s has yet to join the ring: %s", m.ID, wait.Message)
		}
	}
	if wait := m.idle(); wait != nil || !r.cutOff(m) {
		return wait
	}
	return engine.Waitf(Peers, "%s is out of touch with most of the ring", m.ID)
}

func (r *ring) unavailable() *engine.Wait {
	if len(r.witnesses) == 0 {
		return engine.Waitf(Quorum, "no member serves")
	}
	return r.quorumLost()
}

func (r *ring) stalled() *engine.Wait {
	if m := find(r.members, func(m *member) bool {
		return m.outside() && m.Phase == engine.Vacant && m.is(engine.InSync) && r.unlisted(m)
	}); m != nil {
		return engine.Waitf(NotInRing, "%s was taken out of the ring, and not by the operator; a Replace task gives up its volume", m.ID)
	}
	return r.tooSmall()
}

// unfinished leaves out what comes and goes in a ring at rest: hints, changes of schema, and the state of other datacenters.
func (r *ring) unfinished() *engine.Wait {
	if wait := cmp.Or(r.incomplete(), r.busy(engine.WhenWhole, nobody)); wait != nil || r.tooSmall() != nil {
		return wait
	}
	if m, wait := r.nextToLeave(); m != nil {
		return cmp.Or(wait, engine.Waitf(Leave, "%s has yet to leave the ring", m.ID))
	}
	return nil
}

// incomplete returns nil once every member that the spec asks for has joined, and is up.
func (r *ring) incomplete() *engine.Wait {
	if wait := r.discord((*node).remote); wait != nil {
		return wait
	}
	if m := find(r.members, func(m *member) bool { return !m.Surplus && !m.placed() }); m != nil {
		return m.idle()
	}
	return nil
}
