package sharded

import (
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// Release implements engine.Topology.
func (Topology) Release(v engine.View, id engine.ID, why engine.Departure, heirs []engine.ID) (*engine.Action, *engine.Wait) {
	c := clusterOf(v)
	m := find(c.members, func(m *member) bool { return m.ID == id })
	s := m.shard
	switch {
	case why == engine.Leave && m.node == "" && m.Server.Contact == engine.Down && !m.Volume:
		return nil, nil // it never joined
	case why == engine.Leave && s.leaving:
		return nil, c.stillNeeded(s)
	case why == engine.Restart && m.Unsteady() != nil:
		return nil, m.Unsteady()
	case m.serves() && c.inTransit():
		return nil, engine.Waitf(Slots, "slots are in transit")
	case len(s.members) == 1, s.owner == "" && why == engine.Restart:
		return nil, nil
	case !s.primary.serves():
		return nil, engine.Waitf(engine.WaitPrimary, "%s has no primary", s.name)
	}
	// A replica that holds no current copy can go whatever state the others are in.
	if m == s.primary || slices.Contains(s.primary.Server.Followers, id) {
		for _, other := range s.members {
			if wait := c.unhealthy(other); wait != nil && other != m && (why == engine.Restart || !other.Surplus) {
				return nil, wait
			}
		}
	}
	switch {
	case m != s.primary && len(c.owned[m.node]) > 0:
		return nil, engine.Waitf(Slots, "%s has slots to give up", m.ID)
	case m != s.primary || s.owner == "":
		return nil, nil
	case c.unhealthy(m) != nil:
		return nil, c.unhealthy(m) // its heir would be no better off, and would hand the role back
	default:
		return c.handOver(s, func(heir *member) bool { return slices.Contains(heirs, heir.ID) })
	}
}

// stillNeeded keeps a shard until the members that stay are seen to have every slot.
func (c *cluster) stillNeeded(s *shard) *engine.Wait {
	held := 0
	for _, m := range c.voters {
		if m.shard != s {
			held += c.owned[m.node].Count()
		}
	}
	if held < engine.SlotCount || c.inTransit() || c.dissenter() != nil {
		return engine.Waitf(Slots, "the slots of %s move to other shards first", s.name)
	}
	return nil
}

// relievePrimary has a primary hand over whose pod is being deleted, or is unready through no fault of the server's.
func (c *cluster) relievePrimary() *engine.Action {
	for _, s := range c.shards {
		if s.owner != "" && s.primary.serves() && (s.primary.Terminating || s.primary.Shunned) {
			if action, _ := c.handOver(s, func(heir *member) bool { return !heir.Surplus || s.leaving }); action != nil {
				return action
			}
		}
	}
	return nil
}

// handOver has the servers swap roles by an election of their own, which pauses writes and loses none.
func (c *cluster) handOver(s *shard, fit func(*member) bool) (*engine.Action, *engine.Wait) {
	from := s.primary
	to := newest(filter(s.members, func(m *member) bool {
		return fit(m) && m.MayInherit(from.Member) && m.joined() && c.unhealthy(m) == nil && c.agrees(m, from)
	}))
	switch {
	case to == nil:
		return nil, engine.Waitf(engine.WaitReplicaInSync, "no replica is close enough behind %s to take over", from.ID)
	case !c.hasMajority():
		return nil, engine.Waitf(Quorum, "too few primaries are up to elect a successor of %s", from.ID)
	}
	return &engine.Action{
		Reason: engine.HandedOver, Message: fmt.Sprintf("%s handed the primary's role to %s", from.ID, to.ID),
		Ops: []engine.Op{engine.Handover{From: from.ID, To: to.ID}, from.note(engine.InSync), to.note(engine.Leading)},
	}, nil
}
