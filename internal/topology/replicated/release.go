package replicated

import (
	"cmp"
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// Release implements engine.Topology.
func (Topology) Release(v engine.View, id engine.ID, why engine.Departure, heirs []engine.ID) (*engine.Action, *engine.Wait) {
	g := groupOf(v)
	if mv, moving := g.moving(); moving {
		return mv.release(g.Member(id), why, heirs)
	}
	m, needed := g.Member(id), g.Members
	if why == engine.Leave {
		if m.Record == (engine.Record{}) && m.Server.Contact == engine.Down {
			return nil, nil // it never joined
		}
		needed = g.staying()
	} else if wait := m.Unsteady(); wait != nil || len(g.Members) == 1 {
		return nil, wait
	}
	if g.primary.ID == "" || g.leader.ID != g.primary.ID {
		return nil, engine.Waitf(engine.WaitPrimary, "there is no primary")
	}
	// A replica that holds no current copy can go whatever state the others are in.
	if id == g.primary.ID || slices.Contains(g.primary.Server.Followers, id) {
		for _, other := range needed {
			if wait := g.unhealthy(other); wait != nil && other.ID != id {
				return nil, wait
			}
		}
	}
	if id != g.primary.ID {
		return nil, nil
	}
	return g.handOver(g.filter(func(m engine.Member) bool { return slices.Contains(heirs, m.ID) }))
}

// handOver moves the primary's role to whichever of heirs is furthest ahead.
func (g group) handOver(heirs []engine.Member) (*engine.Action, *engine.Wait) {
	from := g.primary
	heirs = slices.DeleteFunc(slices.Clone(heirs), func(m engine.Member) bool { return !m.MayInherit(&from) })
	if len(heirs) == 0 {
		return nil, engine.Waitf(engine.WaitReplicaInSync, "no replica is close enough behind %s to take over", from.ID)
	}
	to := slices.MaxFunc(heirs, func(a, b engine.Member) int { return cmp.Compare(a.Server.Offset, b.Server.Offset) })
	// The epoch is noted afterwards: a handover leaves one line of writes, so there is nothing to rank.
	ops := []engine.Op{engine.Route{To: to.ID}, engine.Handover{From: from.ID, To: to.ID}, g.lead(to)}
	return &engine.Action{
		Reason: engine.HandedOver, Message: fmt.Sprintf("%s handed the primary's role to %s", from.ID, to.ID),
		Ops: append(ops, g.followers(to.ID, from.ID)...),
	}, nil
}
