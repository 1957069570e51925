package sharded

import (
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// Converge implements engine.Topology.
func (Topology) Converge(v engine.View) []engine.Action {
	c := clusterOf(v)
	actions := c.restorePrimaries()
	elections := len(actions)
	if actions = append(actions, c.finishTransits()...); len(actions) == 0 {
		if handover := c.relievePrimary(); handover != nil {
			return []engine.Action{*handover}
		}
	}
	actions = append(actions, c.assign()...)
	for _, m := range c.heard {
		for _, op := range append([]engine.Op{c.meet(m), c.replicate(m), c.unparkReplica(m)}, c.forget(m)...) {
			if op != nil {
				actions = append(actions, engine.Action{Ops: []engine.Op{op}})
			}
		}
		if record := c.record(m); record != nil && (elections == 0 || m.Record.Node != m.node) {
			actions = append(actions, *record)
		}
	}
	if len(actions) == 0 {
		if move, _ := c.nextMove(); move != nil {
			return []engine.Action{{Ops: []engine.Op{*move}}}
		}
	}
	return actions
}

// record returns what brings a member's record up to date, or nil.
func (c *cluster) record(m *member) *engine.Action {
	primary, action := m.shard.primary, &engine.Action{}
	switch standing := m.Record.Standing; {
	case standing == engine.Left && m.Surplus:
		return nil
	case c.stale(m):
		action.Ops = []engine.Op{engine.Reset{Member: m.ID}, engine.Note{Member: m.ID, Record: engine.Record{Epoch: 1, Standing: engine.Behind}}}
	case m.Record.Node != m.node || standing == engine.Left:
		action.Ops = []engine.Op{m.note(engine.Behind)}
	case !primary.serves():
	case m == primary && standing != engine.Leading:
		action.Ops = m.shard.lead(m)
		if len(action.Ops) > 1 {
			action.Reason, action.Message = engine.FailedOver, fmt.Sprintf("the cluster has made %s a primary", m.ID)
		}
	case m == primary:
	case m.InSyncWith(primary.Member) && !m.Terminating:
		if standing != engine.InSync {
			action.Ops = []engine.Op{m.note(engine.InSync)}
		}
	}
	// Only the primary's word makes a replica Behind: one that says so may just have outlived it.
	if m == primary && primary.serves() && len(action.Ops) == 0 {
		for _, other := range m.shard.members {
			if other.Record.Standing == engine.InSync && other != m && !slices.Contains(m.Server.Followers, other.ID) {
				action.Ops = append(action.Ops, other.note(engine.Behind))
			}
		}
	}
	if len(action.Ops) == 0 {
		return nil
	}
	return action
}

// stale reports whether a member must start afresh: it had left and is wanted again, or it is all that
// a shard with no slots has, and follows a node outside it.
func (c *cluster) stale(m *member) bool {
	follows := c.nodes[m.node].Follows
	stray := m.shard.owner == "" && m.shard.primary == nil && !m.shard.leaving && follows != "" && (c.byNode[follows] == nil || c.byNode[follows].shard != m.shard)
	return (m.Record.Standing == engine.Left || stray) && len(c.nodes[m.node].Slots) == 0 && (m.shard.owner == "" || m.shard.primary.serves())
}

func (m *member) note(standing engine.Standing) engine.Op {
	return engine.Note{Member: m.ID, Record: engine.Record{Epoch: 1, Standing: standing, Node: m.node}}
}

// lead notes a member as its shard's primary, and no other.
func (s *shard) lead(m *member) []engine.Op {
	ops := []engine.Op{m.note(engine.Leading)}
	for _, other := range s.members {
		if other != m && other.Record.Standing == engine.Leading {
			ops = append(ops, other.note(engine.Behind))
		}
	}
	return ops
}

// meet introduces a member to each that it lacks, or has at an old address. Gossip would do that slowly,
// and not at all once every address has changed.
func (c *cluster) meet(m *member) engine.Op {
	var others []engine.ID
	for _, other := range c.members {
		if other != m && m.joined() && other.joined() && m.Server.Gossip.Nodes[other.node].At != other.ID && !slices.Contains(m.Server.Gossip.Greeting, other.ID) {
			others = append(others, other.ID)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return engine.Meet{Member: m.ID, Others: others}
}

func (c *cluster) replicate(m *member) engine.Op {
	primary, self := m.shard.primary, c.nodes[m.node]
	switch {
	case m == primary, !m.joined(), m.Terminating, m.shard.emptied(), !primary.serves(), self.Follows == primary.node, !m.knows(primary):
		return nil
	case len(self.Slots) > 0:
		return nil // gossip has a deposed primary follow its successor, and any other slots are moved first
	case self.Follows == "" && self.Epoch == c.nodes[primary.node].Epoch:
		return nil // one of them is about to raise it; a replica keeps its own, and would tie if it took over unelected
	case (m.shard.owner != "" || c.unserved() > 0) && len(m.Server.Gossip.Nodes[primary.node].Slots) == 0:
		return nil // if the primary died before it had heard of any, it could never take over
	case primary.Lone:
		return nil // it could restart empty and not be parked
	case m.Server.Primary && m.Server.Keys > 0 && len(m.Server.Gossip.Transits) > 0:
		// It was deposed as it received slots. Redis keeps their keys, and will not be a replica while it has any.
		return engine.Flush{Member: m.ID, Process: m.Server.Process}
	default:
		return engine.Replicate{Member: m.ID, Primary: primary.node}
	}
}

// unparkReplica readies a replica for a failover. Its pod does that too, with no operator.
func (c *cluster) unparkReplica(m *member) engine.Op {
	if primary := m.shard.primary; m.parked() && primary.serves() && m.InSyncWith(primary.Member) {
		return engine.Unpark{Member: m.ID, Process: m.Server.Process}
	}
	return nil
}

// forget drops the ghosts that have no slots, and those whose slots have no copy left.
func (c *cluster) forget(m *member) (ops []engine.Op) {
	if find(c.members, func(o *member) bool { return o.node == "" && o.Volume }) != nil {
		return nil // any of them may be that member
	}
	for _, ghost := range c.ghosts {
		_, known := m.Server.Gossip.Nodes[ghost]
		if known && m.joined() && c.nodes[m.node].Follows != ghost && (len(c.owned[ghost]) == 0 || c.lost(ghost)) {
			ops = append(ops, engine.Forget{Member: m.ID, Node: ghost})
		}
	}
	return ops
}

// lost reports whether the data of a ghost is gone for good: every member has been asked, and none has a copy.
func (c *cluster) lost(ghost engine.NodeID) bool {
	return c.allAccounted() && !slices.ContainsFunc(c.shards, func(s *shard) bool { return s.owner == ghost })
}

// allAccounted reports whether every member that may have slots or data has been heard.
func (c *cluster) allAccounted() bool {
	return find(c.members, func(m *member) bool { return !m.heard && (m.node != "" || m.Volume) }) == nil
}
