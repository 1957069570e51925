package sim

import (
	"slices"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	// nodeTimeout is how long a node may be silent before it is suspected.
	nodeTimeout = engine.FenceAfter
	// pingEvery is how long a node may go without news of another.
	pingEvery = 3 * time.Second
	// writableAfter is how long a primary refuses clients after its start.
	writableAfter = 2 * time.Second
	// staleAfter is how long a replica may have been without its link and still stand for election unasked.
	staleAfter = 10 * nodeTimeout
	// barredFor is how long gossip cannot bring back a node that was forgotten.
	barredFor = time.Minute
)

// peer is what a node believes about one node, which may be itself.
type peer struct {
	id      engine.NodeID
	at      *host
	follows engine.NodeID
	epoch   int64
	// slots stay with a peer until another claims them, even those that it has disowned.
	slots, disowned engine.Slots
	heard           time.Time
}

// node is a server's part in the cluster. It is kept on the disk.
type node struct {
	*peer
	// peers includes itself.
	peers []*peer
	// clock is the highest epoch that it has heard of.
	clock int64
	// sending are the slots in transit to receiver, and receiving those in transit from sender.
	sending, receiving engine.Slots
	receiver, sender   engine.NodeID
}

// bus is what a server in cluster mode forgets when it restarts.
type bus struct {
	greeting   []*host
	barred     map[engine.NodeID]time.Time
	servesFrom time.Time
	job        *job
}

func shared(a, b engine.Slots) engine.Slots { return a.Minus(a.Minus(b)) }

func (n *node) find(id engine.NodeID) *peer {
	for _, p := range n.peers {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (n *node) add(id engine.NodeID, at *host, now time.Time) *peer {
	if n.find(id) == nil {
		n.peers = append(n.peers, &peer{id: id, at: at, heard: now})
	}
	return n.find(id)
}

func (n *node) owner(slot int) *peer {
	for _, p := range n.peers {
		if p.slots.Has(slot) {
			return p
		}
	}
	return nil
}

func (n *node) give(slots engine.Slots, to *peer) {
	for _, p := range n.peers {
		p.slots = p.slots.Minus(slots)
	}
	to.slots, to.disowned = to.slots.Plus(slots), to.disowned.Minus(slots)
}

// bump takes the highest epoch with no election, unless the node has it already.
func (n *node) bump() {
	if n.epoch == 0 || n.epoch < n.clock {
		n.clock++
		n.epoch = n.clock
	}
}

// majority reports whether most of the primaries that have slots agree.
func (n *node) majority(agrees func(*peer) bool) bool {
	lead := 0
	for _, p := range n.peers {
		if len(p.slots) > 0 {
			if lead--; agrees(p) {
				lead += 2
			}
		}
	}
	return lead > 0
}

func (c clusterMode) suspects(n *node, p *peer) bool {
	return p != n.peer && c.now.Sub(p.heard) > nodeTimeout
}

func (c clusterMode) inMajority(n *node) bool {
	return n.majority(func(p *peer) bool { return !c.suspects(n, p) })
}

func (c clusterMode) serving(h *host) bool {
	return c.inMajority(h.disk.node) && (!h.server.primary || !c.now.Before(h.server.servesFrom))
}

func connected(a, b *host) bool {
	return a != b && !a.cut && !b.cut && a.server != nil && b.server != nil
}

// gossip has a node hear from each that it knows, where either has the other's address.
func (c clusterMode) gossip(h *host) {
	n, s := h.disk.node, h.server
	for _, other := range s.greeting {
		if connected(h, other) {
			n.add(other.disk.node.id, other, c.now).at = other
			other.disk.node.add(n.id, h, c.now)
		}
	}
	s.greeting = nil
	for _, other := range c.hosts {
		c.hear(h, other)
	}
	if primary := n.find(n.follows); primary != nil {
		if next := n.find(primary.follows); next != nil && next != n.peer {
			primary = next // no replica has replicas
		}
		c.replicate(h, primary)
	}
	if !c.inMajority(n) && slices.ContainsFunc(n.peers, func(p *peer) bool { return len(p.slots) > 0 }) {
		s.servesFrom = c.now.Add(nodeTimeout)
	}
}

func (c clusterMode) hear(h, from *host) {
	if !connected(h, from) {
		return
	}
	n, sender := h.disk.node, from.disk.node
	p, back := n.find(sender.id), sender.find(n.id)
	if p == nil || p.at != from && (back == nil || back.at != h) {
		return
	}
	if c.lags && n.follows != "" && p.at == from && c.now.Sub(epoch)%pingEvery != 0 {
		p.heard = c.now
		return
	}
	if p.at, p.heard, p.follows, n.clock = from, c.now, sender.follows, max(n.clock, sender.clock); back != nil {
		back.at, back.heard = h, c.now
	}
	if sender.follows != "" {
		if successor := n.find(sender.follows); successor != nil && successor != n.peer && len(p.slots) > 0 {
			n.give(p.slots, successor)
			successor.follows = ""
		}
		p.slots = nil
	} else {
		c.accept(h, p, sender.peer)
		if n.follows == "" && n.epoch == sender.epoch && n.id < sender.id {
			n.clock++
			n.epoch = n.clock
		}
	}
	mine := n.peer
	if primary := n.find(n.follows); primary != nil {
		mine = primary
	}
	for _, third := range sender.peers {
		switch known := n.find(third.id); {
		case known == nil && !c.now.Before(h.server.barred[third.id]):
			n.add(third.id, third.at, third.heard)
		case known == nil || known == n.peer:
		case third.epoch > max(mine.epoch, known.epoch) && len(shared(mine.slots, third.slots)) > 0:
			c.accept(h, known, third) // whoever makes a stale claim is told of the newer one
		case c.suspects(n, known) && !c.suspects(sender, third):
			known.at = third.at
		}
	}
}

// accept gives a primary the slots that it claims, but for those of a higher epoch and those that the node is receiving.
// A node whose primary, or which itself, has lost every slot to one that has no others follows that.
func (c clusterMode) accept(h *host, p, claim *peer) {
	n := h.disk.node
	if p.follows, p.epoch, p.disowned = "", max(p.epoch, claim.epoch), nil; slices.Equal(p.slots, claim.slots) {
		return
	}
	won := claim.slots.Minus(n.receiving)
	for _, rival := range n.peers {
		if rival != p && rival.epoch >= claim.epoch {
			won = won.Minus(rival.slots.Minus(rival.disowned))
		}
	}
	mine := n.peer
	if primary := n.find(n.follows); primary != nil {
		mine = primary
	}
	lost := shared(mine.slots, won)
	n.give(won, p)
	switch p.disowned = p.slots.Minus(claim.slots); {
	case mine == p || len(lost) == 0:
	case len(mine.slots) == 0 && slices.Equal(lost, claim.slots):
		c.replicate(h, p)
	case mine == n.peer:
		for k := range keysIn(h, lost) {
			c.put(h, k, 0)
		}
	}
}

func (c clusterMode) replicate(h *host, primary *peer) {
	if n := h.disk.node; n.follows != primary.id || h.server.upstream != primary.at {
		n.follows, n.sending, n.receiving = primary.id, nil, nil
		c.follow(h.server, primary.at)
	}
}

// stand has the replica that is furthest ahead ask for votes, once its primary is suspected.
func (c clusterMode) stand(h *host) {
	n, s := h.disk.node, h.server
	primary := n.find(n.follows)
	if primary == nil || !c.suspects(n, primary) || !s.streamed || c.now.Sub(s.heard) > staleAfter {
		return
	}
	outranked := slices.ContainsFunc(c.hosts, func(other *host) bool {
		return connected(h, other) && other.disk.node.follows == n.follows && other.server.streamed && other.server.data.len() > s.data.len()
	})
	if !outranked && c.elected(h, false) {
		c.onTakeOver(h)
		c.succeed(h, true)
	}
}

// elected asks the primaries for their votes. Unless it is forced, each has to suspect the replica's primary too.
func (c clusterMode) elected(h *host, forced bool) bool {
	n := h.disk.node
	primary := n.find(n.follows)
	return len(primary.slots) > 0 && n.majority(func(p *peer) bool {
		if !connected(h, p.at) {
			return false
		}
		voter := p.at.disk.node
		candidate, old := voter.find(n.id), voter.find(n.follows)
		superseded := slices.ContainsFunc(voter.peers, func(q *peer) bool { return q.epoch > primary.epoch && len(shared(q.slots, primary.slots)) > 0 })
		return voter.id == p.id && len(voter.slots) > 0 && candidate != nil && old != nil && !superseded && (forced || c.suspects(voter, old))
	})
}

// succeed gives a replica its primary's slots, in a new epoch. Unelected, it may keep one that it had as a primary.
func (c clusterMode) succeed(h *host, elected bool) {
	n := h.disk.node
	n.give(n.find(n.follows).slots, n.peer)
	if n.follows = ""; elected {
		n.epoch = 0
	}
	n.bump()
	c.promote(h.server)
	c.announce(h)
}

// announce tells every node at once, but for those that are slow to listen.
func (c clusterMode) announce(h *host) {
	for _, other := range c.hosts {
		if c.prompt() {
			c.hear(other, h)
		}
	}
}
