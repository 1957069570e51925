package sharded

import (
	"fmt"
	"slices"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// lostAfter is how long a replica must have been without its primary before an election is given up on.
// By then a primary that is cut off has stopped taking writes.
const lostAfter = engine.FenceAfter + 3*time.Second

// restorePrimaries gives each shard a primary that serves. Elections compete for votes, so it starts one at most.
func (c *cluster) restorePrimaries() (actions []engine.Action) {
	electing := false
	for _, s := range c.shards {
		if op := c.reunite(s); op != nil {
			actions = append(actions, engine.Action{Ops: []engine.Op{op}})
			continue
		}
		if s.primary.serves() {
			continue
		}
		switch heir, _ := c.succession(s); {
		case heir == nil:
		case heir == s.primary:
			actions = append(actions, engine.Action{Ops: []engine.Op{engine.Unpark{Member: heir.ID, Process: heir.Server.Process}}})
		case heir.Server.Gossip.Nodes[s.owner].Epoch < c.nodes[s.owner].Epoch:
			// It would take an epoch that the old primary's beats, and lose the slots and its keys to that. Gossip will tell it.
		case c.missesSlots(heir):
		case !electing:
			electing = true
			unelected := !c.hasMajority() || heir.Server.Silence >= lostAfter
			actions = append(actions, engine.Action{
				Reason: engine.FailedOver, Message: fmt.Sprintf("the primary of %s was lost; %s has the newest data and takes over", s.name, heir.ID),
				Ops: append([]engine.Op{engine.TakeOver{Member: heir.ID, Process: heir.Server.Process, Unelected: unelected}}, s.lead(heir)...),
			})
		}
	}
	return actions
}

// missesSlots reports whether an heir should first hear of more of its primary's slots, as it inherits only those that it knows of.
// A primary that is down tells it nothing, so then most of them will do. The rest follow once that is back.
func (c *cluster) missesSlots(heir *member) bool {
	s := heir.shard
	missed := c.owned[s.owner].Minus(heir.Server.Gossip.Nodes[s.owner].Slots).Count()
	return s.primary != nil && missed > 0 && (s.primary.heard || 2*missed >= c.owned[s.owner].Count())
}

// reunite returns the next step for a primary that has restarted, and still has slots that its successor had not heard of.
// If it is empty it stays parked, so that nobody copies it or reads from it: the successor has the keys.
func (c *cluster) reunite(s *shard) engine.Op {
	successor := find(s.members, func(m *member) bool { return m.serves() && len(c.owned[m.node]) > 0 })
	old := find(s.members, func(m *member) bool { return m.heard && m.parked() && len(c.owned[m.node]) > 0 })
	switch {
	case old == nil || successor == nil || !c.agrees(old, successor) || !c.agrees(successor, old) || !c.agrees(old, old):
		return nil
	case old.Server.Keys == 0:
		return engine.Move{From: old.ID, To: successor.ID, Slots: c.owned[old.node].Lowest(maxMoveSlots)}
	default:
		return engine.Unpark{Member: old.ID, Process: old.Server.Process}
	}
}

// succession returns the member that is to serve a shard which has no serving primary, or why there is none yet.
func (c *cluster) succession(s *shard) (*member, *engine.Wait) {
	old := s.primary
	if s.owner == "" {
		if old == nil || !old.joined() || !old.Server.Primary {
			return nil, engine.Waitf(engine.WaitServer, "no member of %s is running", s.name)
		}
		return old, nil
	}
	replicas := filter(s.members, func(m *member) bool {
		return m.heard && c.nodes[m.node].Follows == s.owner && !m.Terminating && m.Record.Standing != engine.Left
	})
	if wait := c.mayLive(s, replicas); wait != nil {
		return nil, wait
	}
	if heir := newest(filter(replicas, current)); heir != nil && (old == nil || !old.heard || heir.Server.Offset > old.Server.Offset) {
		return heir, nil
	}
	// A primary that was deposed while it received slots can come back, take those as its own with a new epoch, and so win all its old ones back.
	if deposed := old != nil && old.heard && old.Record.Standing == engine.Behind; deposed {
		if successor := find(replicas, func(m *member) bool { return m.Record.Standing == engine.Leading && m.Server.Keys > 0 }); successor != nil {
			return successor, nil
		}
	}
	// No replica is known to have every write, so all who may have more are waited for.
	blank := (old == nil || old.Server.Keys == 0 && !old.Server.Journaled) && find(replicas, func(m *member) bool { return m.Server.Keys > 0 }) == nil
	if absent := find(s.members, func(m *member) bool {
		standing := m.Record.Standing
		mayHaveMore := m == old || standing == engine.Leading || standing == engine.Behind && blank ||
			standing == engine.InSync && (m.Ready || old == nil || old.Server.Keys == 0)
		return !m.heard && mayHaveMore && (m.Volume || m.Server.Contact != engine.Down)
	}); absent != nil {
		return nil, engine.Waitf(engine.WaitNewestData, "%s may hold newer data than any member of its shard that is up", absent.ID)
	}
	// A member that still takes itself for a primary has yet to be weighed against an empty one.
	if rival := find(s.members, func(m *member) bool {
		return blank && m != old && m.heard && m.Server.Keys > 0 && len(c.nodes[m.node].Slots) > 0
	}); rival != nil {
		return nil, engine.Waitf(Gossip, "%s has data, and has yet to learn who has the slots of %s", rival.ID, s.name)
	}
	switch heir := newest(replicas); {
	case heir != nil && (old == nil || !old.heard || ahead(heir, old)):
		return heir, nil
	case old == nil || !old.heard:
		return nil, engine.Waitf(engine.WaitServer, "no member of %s that has its data is running", s.name)
	case !c.hasMajority():
		return nil, engine.Waitf(Quorum, "too few primaries are up to tell whether %s still is one", old.ID)
	default:
		return old, nil
	}
}

// mayLive leaves a primary that the operator cannot ask to the cluster, which has more witnesses. It steps in only where
// too few primaries are left to vote, and the replicas have long heard nothing.
func (c *cluster) mayLive(s *shard, replicas []*member) *engine.Wait {
	old := s.primary
	if old != nil && old.Server.Contact == engine.Answered {
		return nil // it is parked, or loading
	}
	dead := old == nil || old.Server.Contact == engine.Down
	if witness := find(replicas, func(m *member) bool { return m.Server.Linked && m.Server.Silence < lostAfter }); witness != nil {
		return engine.Waitf(engine.WaitPrimary, "the primary of %s does not answer, but %s still hears from it", s.name, witness.ID)
	}
	givenUp := len(replicas) > 0 && find(replicas, func(m *member) bool { return m.Server.Streamed && m.Server.Silence < lostAfter }) == nil
	if !dead && (!givenUp || old.Server.Contact == engine.Silent || c.hasMajority() && old.Ready) {
		return engine.Waitf(engine.WaitPrimary, "%s does not answer, and may still be the primary: %s", old.ID, old.Server.Error)
	}
	return nil
}

// current reports whether a replica was in step with its primary, and has not restarted since.
func current(m *member) bool {
	return m.Server.Streamed && (m.Record.Standing == engine.InSync || m.Record.Standing == engine.Leading)
}

// ahead reports whether a replica has more than a primary that has read its data from disk.
func ahead(replica, primary *member) bool {
	r, p := &replica.Server, &primary.Server
	return r.Keys > 0 && (p.Keys == 0 || !p.Journaled && p.Offset > 0 && r.Offset > p.Offset && replica.Record.Standing == engine.InSync)
}

func newest(replicas []*member) *member {
	if len(replicas) == 0 {
		return nil
	}
	return slices.MaxFunc(replicas, func(a, b *member) int { return slices.Compare(a.rank(), b.rank()) })
}

// rank prefers any data to none, then a good record, and then the furthest offset.
func (m *member) rank() []int64 {
	var inStep int64
	if m.Record.Standing != engine.Behind {
		inStep = 1
	}
	return []int64{min(m.Server.Keys, 1), inStep, m.Server.Offset, m.Server.Keys}
}
