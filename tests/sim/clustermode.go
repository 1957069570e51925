package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// clusterMode is a model of servers in cluster mode. The contract test holds it to the real thing.
// Where Valkey and Redis differ, it does as Redis, which does less: a replica knows nothing of slots in transit,
// and a receiver never ends a move by itself.
type clusterMode struct {
	*database
	// streams is true for servers that can move slots in the background.
	streams bool
	// lags is true where a replica hears news only as often as a server must ping another, and so after the writes that follow from it.
	lags bool
	// prompt decides whether a node hears of a change at once, or only in its next round of gossip.
	prompt func() bool
	// proceed is asked between the steps of a move, which ends at its first error.
	proceed func() error
	// onTakeOver is told before a replica takes the place of a primary that has not handed over, and onMigrate after a key has moved.
	onTakeOver func(*host)
	onMigrate  func(k key, from, to *host)
}

func (c clusterMode) newNode(h *host) {
	self := &peer{id: engine.NodeID("n" + c.newName()), at: h}
	h.disk.node = &node{peer: self, peers: []*peer{self}}
}

func (c clusterMode) start(h *host, config engine.Config, lone bool) {
	if h.disk.node == nil {
		c.newNode(h)
	}
	c.database.start(h, config, false)
	n, s := h.disk.node, h.server
	for _, p := range n.peers {
		p.heard = c.now
	}
	n.at, s.parked, s.bus = h, !lone, bus{barred: map[engine.NodeID]time.Time{}, servesFrom: c.now.Add(writableAfter)}
	if primary := n.find(n.follows); primary != nil {
		c.replicate(h, primary)
	} else {
		s.primary, s.parent, s.history, s.placed = true, s.history, c.newName(), s.placed || lone
	}
}

func (c clusterMode) step(h *host) {
	c.gossip(h)
	c.stand(h)
	c.endJob(h)
	c.database.step(h)
}

// probe also unparks a replica that has a copy.
func (c clusterMode) probe(h *host) bool {
	s := h.server
	s.parked = s.parked && s.source == nil
	return !s.parked && c.serving(h) && c.database.probe(h)
}

func (c clusterMode) observe(h *host) engine.Server {
	seen := c.database.observe(h)
	if seen.Contact != engine.Answered {
		return seen
	}
	if seen.Fenced, seen.Keys, seen.Room = h.server.parked, h.server.data.keyCount(), engine.Unlimited; seen.Loading {
		return seen
	}
	n := h.disk.node
	gossip := &engine.Gossip{Self: n.id, Serving: c.serving(h), Nodes: make(map[engine.NodeID]engine.Node, len(n.peers))}
	gossip.Streams, gossip.Streaming = c.streams && seen.Primary, h.server.job != nil
	for _, p := range n.peers {
		shown := engine.Node{Slots: p.slots, Epoch: p.epoch, Suspect: c.suspects(n, p)}
		if primary := n.find(p.follows); primary != nil {
			shown.Follows, shown.Epoch = primary.id, primary.epoch
		}
		if !p.at.gone && p.at.disk.node.id == p.id {
			shown.At = p.at.id
		}
		gossip.Nodes[p.id] = shown
	}
	for _, other := range h.server.greeting {
		gossip.Greeting = append(gossip.Greeting, other.id)
	}
	for slot := range n.sending.All {
		gossip.Transits = append(gossip.Transits, engine.Transit{Slot: slot, To: n.receiver})
	}
	for slot := range n.receiving.Minus(n.sending).All {
		gossip.Transits = append(gossip.Transits, engine.Transit{Slot: slot, To: n.id})
	}
	seen.Gossip = gossip
	return seen
}

func (c clusterMode) do(op engine.Op, at hostFinder) error {
	switch op := op.(type) {
	case engine.Meet:
		return at.reach(op.Member, func(_ *host, s *server) error {
			for _, other := range op.Others {
				s.greeting = append(s.greeting, at(other))
			}
			return nil
		})
	case engine.Forget:
		return at.reach(op.Member, func(h *host, _ *server) error { return c.forget(h, op.Node) })
	case engine.Reset:
		return at.reach(op.Member, c.reset)
	case engine.Flush:
		return at.reachProcess(op.Member, op.Process, func(h *host, s *server) error {
			if !s.primary || len(h.disk.node.slots) > 0 {
				return errors.New("it has slots, or is a replica")
			}
			s.parked, s.data = false, nil
			c.journal(h)
			return nil
		})
	case engine.Replicate:
		return at.reach(op.Member, func(h *host, s *server) error {
			n := h.disk.node
			switch primary := n.find(op.Primary); {
			case primary == nil || primary.follows != "":
				return errors.New("it knows of no such primary")
			case s.primary && (len(n.slots) > 0 || s.data.keyCount() > 0):
				return errors.New("it has slots or keys")
			default:
				c.replicate(h, primary)
				return nil
			}
		})
	case engine.Unpark:
		return at.reachProcess(op.Member, op.Process, func(_ *host, s *server) error {
			s.parked, s.placed = false, s.placed || s.primary
			return nil
		})
	case engine.TakeOver:
		return at.reachProcess(op.Member, op.Process, func(h *host, s *server) error {
			if s.primary || !op.Unelected && !c.elected(h, true) {
				return errors.New("it was not elected")
			}
			c.onTakeOver(h)
			c.succeed(h, !op.Unelected)
			return nil
		})
	case engine.Handover:
		return at.reachBoth(op.From, op.To, c.handOver)
	case engine.Assign:
		return at.reach(op.Member, func(h *host, _ *server) error {
			n := h.disk.node
			if slices.ContainsFunc(n.peers, func(p *peer) bool { return len(shared(p.slots, op.Slots)) > 0 }) {
				return errors.New("a slot is busy")
			}
			n.give(op.Slots, n.peer)
			n.receiving = n.receiving.Minus(op.Slots)
			n.bump()
			return nil
		})
	case engine.Move:
		return at.reachBoth(op.From, op.To, func(from, to *host) error {
			if op.Streamed {
				return c.beginJob(op.Slots, from, to)
			}
			return c.move(op.Slots, from, to)
		})
	case engine.Concede:
		return at.reach(op.Member, func(h *host, _ *server) error { return c.settle(h, op.Slots, op.Owner) })
	case engine.Configure:
		return c.database.do(op, at)
	default:
		return fmt.Errorf("the model of cluster mode cannot %s", op)
	}
}

func (c clusterMode) forget(h *host, id engine.NodeID) error {
	n := h.disk.node
	if id == n.id || id == n.follows {
		return errors.New("it cannot forget itself or its primary")
	}
	n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool { return p.id == id })
	if h.server.barred[id] = c.now.Add(barredFor); n.receiver == id {
		n.sending = nil
	}
	if n.sender == id {
		n.receiving = nil
	}
	return nil
}

func (c clusterMode) reset(h *host, s *server) error {
	if s.primary && s.data.keyCount() > 0 {
		return errors.New("it is a primary that has keys")
	}
	c.promote(s)
	c.newNode(h)
	s.data, s.greeting = nil, nil
	c.journal(h)
	return nil
}

// handOver pauses the primary until the replica has every write and the votes.
func (c clusterMode) handOver(from, to *host) error {
	if to.server.primary {
		return nil
	}
	if to.server.source != from.server || !from.server.primary || !c.elected(to, true) {
		return errors.New("it was not elected")
	}
	c.stream(to)
	c.succeed(to, true)
	c.hear(from, to)
	c.database.step(from)
	return nil
}
