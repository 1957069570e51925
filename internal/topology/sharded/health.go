package sharded

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Assess implements engine.Topology.
func (Topology) Assess(v engine.View) engine.Health {
	c := clusterOf(v)
	health := engine.Health{Unfinished: c.unfinished(), Progress: c.progress(), Members: make(map[engine.ID]engine.MemberHealth, len(v.Members))}
	health.Unavailable, health.Unsure = c.unavailable()
	for _, m := range c.members {
		health.Members[m.ID] = engine.MemberHealth{Role: m.role(), Wait: c.unhealthy(m)}
	}
	return health
}

func (m *member) role() v1alpha1.Role {
	switch {
	case m == m.shard.primary && m.serves():
		return v1alpha1.Primary
	case m.heard && !m.Server.Primary:
		return v1alpha1.Replica
	default:
		return v1alpha1.Unknown
	}
}

func (s *shard) emptied() bool { return s.leaving && s.owner == "" }

// unhealthy asks nothing of the replicas of other shards, so that shards can roll side by side.
func (c *cluster) unhealthy(m *member) *engine.Wait {
	primary := m.shard.primary
	switch wait := m.Unsteady(); {
	case wait != nil || m.shard.emptied():
		return wait
	case !primary.serves():
		return engine.Waitf(engine.WaitPrimary, "%s has no primary", m.ID)
	case !m.heard:
		return engine.Waitf(Gossip, "%s does not say which nodes it knows", m.ID)
	case m != primary && (!m.InSyncWith(primary.Member) || m.parked()):
		return engine.Waitf(engine.WaitReplicaInSync, "%s is not in sync with %s", m.ID, primary.ID)
	}
	if stranger := find(c.voters, func(voter *member) bool { return !voter.knows(m) || !m.knows(voter) }); stranger != nil {
		return engine.Waitf(Gossip, "%s and %s are not in touch over the cluster bus", m.ID, stranger.ID)
	}
	if !m.Server.Gossip.Serving {
		return engine.Waitf(Quorum, "%s refuses clients until it has been in touch with most primaries for a while", m.ID)
	}
	return nil
}

// unavailable says why some slot takes no writes. It is unsure where a replica still hears from a primary that the operator cannot ask.
func (c *cluster) unavailable() (why *engine.Wait, unsure bool) {
	for _, s := range c.shards {
		switch p := s.primary; {
		case s.owner == "":
		case !p.serves():
			if _, wait := c.succession(s); wait != nil {
				return wait, find(s.members, func(m *member) bool { return m.heard && m.Server.Linked && m.Server.Silence < engine.FenceAfter }) != nil
			}
			return engine.Waitf(engine.WaitPrimary, "a primary of %s is being chosen", s.name), false
		case p.Server.DiskError != "":
			return engine.Waitf(engine.WaitDisk, "%s refuses writes: %s", p.ID, p.Server.DiskError), false
		case !p.Server.Gossip.Serving:
			return engine.Waitf(Quorum, "%s refuses clients until it has been in touch with most primaries for a while", p.ID), false
		}
	}
	if unserved := c.unserved(); unserved > 0 {
		return engine.Waitf(Slots, "%d slots have no primary", unserved), false
	}
	return nil, false
}

// unserved counts the slots that belong to no member.
func (c *cluster) unserved() int {
	count := c.free.Count()
	for id, slots := range c.owned {
		if c.byNode[id] == nil {
			count += slots.Count()
		}
	}
	return count
}

func (c *cluster) unfinished() *engine.Wait {
	if misplaced := c.misplaced(); misplaced > 0 || c.inTransit() {
		_, wait := c.nextMove()
		return cmp.Or(wait, engine.Waitf(Slots, "%d slots have yet to reach their shards", max(misplaced, 1)))
	}
	if len(c.ghosts) > 0 {
		return engine.Waitf(Gossip, "the node %.8s is gone, and has yet to be forgotten", c.ghosts[0])
	}
	if m := c.dissenter(); m != nil {
		return engine.Waitf(Gossip, "%s has yet to learn of every member and slot", m.ID)
	}
	return nil
}

// dissenter returns a member whose gossip is not up to date.
func (c *cluster) dissenter() *member {
	heard := filter(c.heard, func(m *member) bool { return !m.shard.emptied() })
	return find(heard, func(m *member) bool {
		return slices.ContainsFunc(heard, func(other *member) bool { return !c.agrees(m, other) })
	})
}

// agrees reports whether m knows another member, and which slots that has. A replica inherits only the slots that it knows of.
func (c *cluster) agrees(m, other *member) bool {
	return m.knows(other) && slices.Equal(m.Server.Gossip.Nodes[other.node].Slots, c.owned[other.node])
}

func (c *cluster) progress() int64 { return int64(engine.SlotCount - c.misplaced()) }
