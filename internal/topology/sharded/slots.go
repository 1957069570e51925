package sharded

import (
	"cmp"
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// One move is kept short, since a primary does not restart while its slots are in transit, and one that fails begins again.
const (
	maxMoveSlots    = 32
	maxMoveKeys     = 20_000
	maxStreamedKeys = 1_000_000
)

// quota is how many slots a shard should have.
func (c *cluster) quota(s *shard) int {
	staying := slices.IndexFunc(c.shards, func(s *shard) bool { return s.leaving })
	if staying < 0 {
		staying = len(c.shards)
	}
	i := slices.Index(c.shards, s)
	if i >= staying {
		return 0
	}
	return (i+1)*engine.SlotCount/staying - i*engine.SlotCount/staying
}

// lack is how many more slots a shard should have. It is negative for one that has too many.
func (c *cluster) lack(s *shard) int { return c.quota(s) - c.owned[s.owner].Count() }

// misplaced counts the slots that are not where they should be.
func (c *cluster) misplaced() (count int) {
	for _, s := range c.shards {
		count += max(c.lack(s), 0)
	}
	return count
}

// assign shares out the slots that nobody has: at the start, and after a shard has lost every copy of its data.
func (c *cluster) assign() (actions []engine.Action) {
	if !c.allAccounted() {
		return nil
	}
	free := c.free
	for _, s := range c.shards {
		share := free.Lowest(c.lack(s))
		if free = free.Minus(share); len(share) == 0 || s.primary == nil || !s.primary.joined() || !s.primary.serves() && s.owner != "" {
			continue
		}
		if c.outbid(s.primary, share) {
			continue
		}
		if busy := share.Minus(s.primary.Server.Gossip.Unclaimed(share)); len(busy) > 0 {
			// A server keeps a slot under the name of one that has given it up, and will not be assigned that.
			actions = append(actions, engine.Action{Ops: []engine.Op{engine.Concede{Member: s.primary.ID, Owner: s.primary.node, Slots: busy}}})
			continue
		}
		actions = append(actions, engine.Action{
			Reason: SlotsAssigned, Message: fmt.Sprintf("%s takes %d slots, which hold no keys", s.primary.ID, share.Count()),
			Ops: []engine.Op{engine.Assign{Member: s.primary.ID, Slots: share}},
		})
	}
	return actions
}

// outbid reports whether some member still credits any of the slots to a node whose epoch m has not heard of.
// Its claim to them would lose, along with the keys that it had taken meanwhile.
func (c *cluster) outbid(m *member, slots engine.Slots) bool {
	for _, witness := range c.heard {
		for id, node := range witness.Server.Gossip.Nodes {
			if c.byNode[id] != nil && node.Epoch > m.Server.Gossip.Nodes[id].Epoch && slots.Minus(node.Slots).Count() < slots.Count() {
				return true
			}
		}
	}
	return false
}

func (c *cluster) inTransit() bool {
	return find(c.members, func(m *member) bool {
		return m.heard && m.Server.Primary && (len(m.Server.Gossip.Transits) > 0 || m.Server.Gossip.Streaming)
	}) != nil
}

// finishTransits sees a move through, whoever began it. It goes to the shard, whose primary may have changed since.
// None is ever called off, as some of its keys have arrived.
func (c *cluster) finishTransits() []engine.Action {
	for _, m := range filter(c.heard, (*member).serves) {
		var from, to *member
		var slots engine.Slots
		for _, transit := range m.Server.Gossip.Transits {
			owner := find(c.members, func(o *member) bool { return c.owned[o.node].Has(transit.Slot) })
			if target := c.shardOf(transit.To); owner.serves() && target != nil && target.primary.serves() &&
				(from == nil || from == owner && to == target.primary) {
				from, to, slots = owner, target.primary, slots.Plus(engine.Slots{{First: transit.Slot, Last: transit.Slot}})
			}
		}
		switch {
		case from == nil:
		case from == to:
			return []engine.Action{{Ops: []engine.Op{engine.Concede{Member: m.ID, Owner: to.node, Slots: slots}}}}
		case from.knows(to) && to.knows(from):
			return []engine.Action{{Ops: []engine.Op{engine.Move{From: from.ID, To: to.ID, Slots: slots}}}}
		}
	}
	return nil
}

func (c *cluster) shardOf(id engine.NodeID) *shard {
	if m := c.byNode[id]; m != nil {
		return m.shard
	}
	if m := find(c.members, func(m *member) bool { return c.nodes[m.node].Follows == id }); m != nil {
		return m.shard
	}
	return nil
}

// nextMove returns the next step towards an even spread, or why it must wait. It returns neither where there is none.
// The same view always gives the same slots, so a move that both ends have forgotten is made again.
func (c *cluster) nextMove() (*engine.Move, *engine.Wait) {
	excess := func(m *member) int {
		if m == m.shard.primary {
			return -c.lack(m.shard)
		}
		return c.owned[m.node].Count()
	}
	// A deposed primary goes first: it cannot become a replica while it has slots that its successor did not know of.
	from := cmp.Or(
		find(c.members, func(m *member) bool { return excess(m) > 0 && m != m.shard.primary }),
		find(c.members, func(m *member) bool { return excess(m) > 0 }))
	i := slices.IndexFunc(c.shards, func(s *shard) bool { return c.lack(s) > 0 })
	if from == nil || i < 0 || c.unserved() > 0 || c.inTransit() {
		return nil, nil
	}
	target := c.shards[i]
	for _, m := range slices.Concat(target.members, from.shard.members) {
		if wait := c.unhealthy(m); wait != nil && (m == m.shard.primary || m.shard == target && !m.Surplus && m != from) {
			return nil, wait
		}
	}
	// The receiver raises its epoch with no election, which is safe only while all agree on the present ones.
	if m := cmp.Or(find(c.members, func(m *member) bool { return len(c.owned[m.node]) > 0 && !m.serves() }), c.dissenter(), c.rival(from)); m != nil {
		return nil, engine.Waitf(Gossip, "slots move once %s agrees on who has them", m.ID)
	}
	to, has := target.primary, int64(c.owned[from.node].Count())
	streamed, slots, keys := from.shard != target && from.Server.Gossip.Streams && to.Server.Gossip.Streams, int64(maxMoveSlots), int64(maxMoveKeys)
	if streamed {
		slots, keys = has, maxStreamedKeys
	}
	slots = min(slots, max(1, keys*has/max(from.Server.Keys, 1)))
	if from.Server.Keys > 0 {
		slots = min(slots, to.Server.Room/2/max(from.Server.Memory/has, 1)) // half, as slots differ in size
	}
	count := min(excess(from), c.lack(target), int(slots))
	if count < 1 {
		return nil, engine.Waitf(Slots, "%s has no room for more slots, and would evict keys; raise the memory limit, or keep more shards", to.ID)
	}
	return &engine.Move{From: from.ID, To: to.ID, Slots: c.owned[from.node].Lowest(count), Streamed: streamed}, nil
}

// rival returns another primary with the same epoch. One of the two is about to raise it.
func (c *cluster) rival(m *member) *member {
	return find(c.heard, func(o *member) bool {
		return o != m && o.Server.Primary && c.nodes[o.node].Epoch == c.nodes[m.node].Epoch
	})
}
