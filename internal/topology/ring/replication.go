package ring

import (
	"holdfast.dev/holdfast/internal/engine"
)

// spare is how many copies a quorum can do without.
func spare(d engine.Dataset) int { return (d.Copies - 1) / 2 }

// mostInOneRack is how many copies of any one key a rack may hold. Each of the other racks holds one before any holds a second.
func mostInOneRack(d engine.Dataset, racks int) int {
	if !d.ByRack {
		return d.Copies
	}
	return max(1, d.Copies-racks+1)
}

// RackAtOnce implements engine.Racked.
func (Topology) RackAtOnce(v engine.View) *engine.Wait { return ringOf(v).needsEveryRack() }

func (r *ring) needsEveryRack() *engine.Wait {
	racks := len(r.rackSizes())
	switch {
	case racks < 2:
		return engine.Waitf(ReplicationFactor, "the ring has only one rack")
	case len(r.witnesses) == 0:
		return engine.Waitf(ReplicationFactor, "no member says how the data is replicated")
	}
	for _, d := range r.datasets {
		switch most := mostInOneRack(d, racks); {
		case d.Minor || most <= spare(d):
		case !d.ByRack:
			return engine.Waitf(ReplicationFactor, "%s is replicated with no regard to racks", d.Name)
		default:
			return engine.Waitf(ReplicationFactor, "a rack may hold %d of the %d copies of %s, and a quorum can spare %d", most, d.Copies, d.Name, spare(d))
		}
	}
	return nil
}

// tooSmall says why the members that the spec keeps could not hold the data as it is replicated, or returns nil.
func (r *ring) tooSmall() *engine.Wait {
	if find(r.members, func(m *member) bool { return m.Surplus && m.placed() }) == nil {
		return nil
	}
	staying, racks, field := filter(r.members, func(m *member) bool { return !m.Surplus }), map[string]bool{}, "spec.replicas"
	for _, m := range staying {
		racks[m.Rack] = true
	}
	losesRack := find(r.members, func(m *member) bool { return m.placed() && !racks[m.Rack] }) != nil
	if losesRack {
		field = "spec.racks"
	}
	for _, d := range r.datasets {
		switch {
		case len(staying) < d.Copies:
			return engine.Waitf(ReplicationFactor, "%s: %d members cannot hold the %d copies of %s; no member leaves until that replication factor is lowered",
				field, len(staying), d.Copies, d.Name)
		case losesRack && d.ByRack && !d.Minor && len(racks) < d.Copies:
			return engine.Waitf(ReplicationFactor, "%s: %d racks cannot keep the %d copies of %s apart; no member leaves until that replication factor is lowered",
				field, len(racks), d.Copies, d.Name)
		}
	}
	return nil
}

// quorumLost names a dataset of which some key may have too few copies up, or returns nil.
func (r *ring) quorumLost() *engine.Wait {
	down, racks, name := map[string]int{}, map[string]bool{}, ""
	for _, n := range r.nodes {
		if !n.listed || n.Remote || n.Phase == engine.Joining {
			continue
		}
		if racks[n.Rack] = true; !n.alive && (n.member == nil || !n.member.serves()) {
			down[n.Rack]++
			name = n.String()
		}
	}
	for _, d := range r.datasets {
		lost := 0
		for _, count := range down {
			lost += min(count, mostInOneRack(d, len(racks)))
		}
		if !d.Minor && lost > spare(d) {
			return engine.Waitf(Quorum, "part of %s has no quorum while %s is down", d.Name, name)
		}
	}
	return nil
}
