// Package sharded is the topology of a cluster whose keys are spread over slots, and its slots over shards,
// each of which is a primary with asynchronous replicas. It is pure.
//
// The servers know each other by gossip, and fail over by themselves. This package follows the roles that it finds,
// and does what they cannot: it introduces them, moves slots, and decides whether a primary that has restarted may serve.
// Such a server starts parked, so that stale data is never written to or copied.
package sharded

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// Topology implements engine.Topology.
type Topology struct{}

// What a member or the cluster can be waiting for, besides what engine names.
const (
	Gossip engine.Reason = "Gossip"
	Quorum engine.Reason = "Quorum"
	Slots  engine.Reason = "Slots"
)

// Reasons of the events that this topology causes.
const (
	SlotsAssigned engine.Reason = "SlotsAssigned"
)

// cluster is a view, with what follows from all of its members' gossip.
type cluster struct {
	members []*member
	shards  []*shard
	// heard are the members whose gossip is known, and voters the primaries among them that have slots.
	heard, voters []*member
	// nodes holds the best word on each node: its own, or else the newest that others have.
	nodes  map[engine.NodeID]engine.Node
	byNode map[engine.NodeID]*member
	// owned holds the slots of each node that has any, and free is the rest.
	owned map[engine.NodeID]engine.Slots
	free  engine.Slots
	// ghosts are the nodes that some member knows of, and that no member is.
	ghosts []engine.NodeID
}

type member struct {
	*engine.Member
	shard *shard
	// node is its name in gossip: its own word, or else that on record.
	node engine.NodeID
	// heard is true where its gossip is known.
	heard bool
}

type shard struct {
	name    string
	members []*member
	leaving bool
	// owner is the node that has its slots, be that a member or not. It is empty for a shard that has none.
	owner engine.NodeID
	// primary is the member that has them or, in a shard that has none, is to get them. It may be nil.
	primary *member
}

func clusterOf(v engine.View) *cluster {
	c := &cluster{nodes: map[engine.NodeID]engine.Node{}, byNode: map[engine.NodeID]*member{}, owned: map[engine.NodeID]engine.Slots{}}
	for i := range v.Members {
		m := &member{Member: &v.Members[i], node: v.Members[i].Record.Node}
		if m.heard = m.Unsteady() == nil && m.Server.Gossip != nil; m.heard {
			m.node = m.Server.Gossip.Self
		}
		if len(c.shards) == 0 || c.shards[len(c.shards)-1].name != m.Group {
			c.shards = append(c.shards, &shard{name: m.Group, leaving: m.Surplus})
		}
		m.shard = c.shards[len(c.shards)-1]
		c.members, m.shard.members = append(c.members, m), append(m.shard.members, m)
		if m.node != "" {
			c.byNode[m.node] = m
		}
	}
	c.heard = filter(c.members, func(m *member) bool { return m.heard })
	c.gather()
	c.voters = filter(c.heard, func(m *member) bool { return len(c.owned[m.node]) > 0 })
	for _, s := range c.shards {
		c.findPrimary(s)
	}
	return c
}

// gather settles who has each slot, as the servers will once they have all heard from each other.
func (c *cluster) gather() {
	for _, m := range c.heard {
		for id, node := range m.Server.Gossip.Nodes {
			if itself := c.byNode[id]; itself != nil && itself.heard && itself != m {
				continue
			}
			known, found := c.nodes[id]
			if !found || cmp.Or(cmp.Compare(node.Epoch, known.Epoch), cmp.Compare(node.Slots.Count(), known.Slots.Count())) > 0 {
				c.nodes[id] = node
			}
		}
	}
	var claimants []engine.NodeID
	for id, node := range c.nodes {
		if len(node.Slots) > 0 {
			claimants = append(claimants, id)
		}
		if c.byNode[id] == nil {
			c.ghosts = append(c.ghosts, id)
		}
	}
	slices.Sort(c.ghosts)
	slices.SortFunc(claimants, func(a, b engine.NodeID) int {
		return cmp.Or(cmp.Compare(c.nodes[b].Epoch, c.nodes[a].Epoch), cmp.Compare(a, b))
	})
	c.free = engine.AllSlots()
	for _, id := range claimants {
		claim := c.nodes[id].Slots
		if won := claim.Minus(claim.Minus(c.free)); len(won) > 0 {
			c.owned[id], c.free = won, c.free.Minus(won)
		}
	}
}

func (c *cluster) findPrimary(s *shard) {
	for _, m := range s.members {
		for _, id := range []engine.NodeID{m.node, c.nodes[m.node].Follows} {
			if owner := c.byNode[id]; (owner == m || owner == nil) && c.owned[id].Count() > c.owned[s.owner].Count() {
				s.owner, s.primary = id, owner
			}
		}
	}
	if s.owner != "" {
		return
	}
	free := func(m *member) bool { return m.joined() && c.nodes[m.node].Follows == "" }
	s.primary = cmp.Or(
		find(s.members, func(m *member) bool { return m.Record.Standing == engine.Leading && (!m.heard || free(m)) }),
		find(s.members, free))
}

// joined reports whether a member answers under the name on its record. Until then it is told nothing, so that
// whatever a member that does not answer may have become, its name is known.
func (m *member) joined() bool {
	return m.heard && m.Record.Node == m.node && m.Record.Standing != engine.Left
}

func (m *member) parked() bool { return m.Server.Fenced }

// serves reports whether a primary takes writes, if the cluster lets it.
func (m *member) serves() bool { return m != nil && m.heard && m.Server.Primary && !m.parked() }

// knows reports whether m has another member at its address, and in the role that it has.
func (m *member) knows(other *member) bool {
	seen, found := m.Server.Gossip.Nodes[other.node]
	return m == other || found && seen.At == other.ID && !seen.Suspect && seen.Follows == other.Server.Gossip.Nodes[other.node].Follows
}

func (c *cluster) hasMajority() bool { return 2*len(c.voters) > len(c.owned) }

func find(members []*member, match func(*member) bool) *member {
	if i := slices.IndexFunc(members, match); i >= 0 {
		return members[i]
	}
	return nil
}

func filter(members []*member, match func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !match(m) })
}
