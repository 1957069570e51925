package sim

import (
	"errors"
	"iter"

	"holdfast.dev/holdfast/internal/engine"
)

// usedSlots are the slots that have keys, two in each. Most are among the first to move when the shards change.
var usedSlots = [...]int{1, 4100, 5470, 8200, 10930, 16000}

type key int

const keyCount = key(2 * len(usedSlots))

func (k key) slot() int { return usedSlots[k/2] }

// keyspace holds the version of each key, or 0 for one that is absent.
type keyspace [keyCount]int32

func (w *write) version(k key) int32 {
	if w == nil {
		return 0
	}
	return w.keys[k]
}

func (w *write) keyCount() (count int64) {
	for k := range keyCount {
		count += int64(min(w.version(k), 1))
	}
	return count
}

// keysIn yields the keys that a server has in those slots.
func keysIn(h *host, slots engine.Slots) iter.Seq[key] {
	return func(yield func(key) bool) {
		for k := range keyCount {
			if h.server.data.version(k) > 0 && slots.Has(k.slot()) && !yield(k) {
				return
			}
		}
	}
}

func (c clusterMode) put(h *host, k key, version int32) {
	s := h.server
	next := &write{before: s.data, count: s.data.len() + 1, key: k}
	if s.data != nil {
		next.keys = s.data.keys
	}
	next.keys[k], s.data = version, next
	c.journal(h)
}

func (c clusterMode) writable(h *host) bool {
	return h.server != nil && h.server.primary && !h.server.loading && !h.server.parked && c.serving(h)
}

const mostRedirections = 4

// locate follows redirections, as a client does, to the server that takes a write of the key. It returns nil if none does.
func (c clusterMode) locate(h *host, k key) *host {
	asking := false
	for range mostRedirections {
		if h.cut || h.server == nil {
			return nil
		}
		n := h.disk.node
		switch owner := n.owner(k.slot()); {
		case owner == nil:
			return nil
		case owner == n.peer && n.sending.Has(k.slot()) && h.server.data.version(k) == 0:
			h, asking = n.find(n.receiver).at, true
		case owner != n.peer && (!asking || !n.receiving.Has(k.slot())):
			h, asking = owner.at, false
		case c.writable(h):
			return h
		default:
			return nil
		}
	}
	return nil
}

// move takes the driver's steps. It has time for one key a second, and leaves the slots from the next key on in transit.
func (c clusterMode) move(slots engine.Slots, from, to *host) error {
	sender, receiver := from.disk.node, to.disk.node
	if !receiver.hasPrimary(receiver.id) || !receiver.hasPrimary(sender.id) || len(shared(receiver.slots, slots)) > 0 {
		return errors.New("the receiver cannot import them")
	}
	ownerless := slots
	for _, p := range receiver.peers {
		ownerless = ownerless.Minus(p.slots)
	}
	receiver.give(ownerless, receiver.find(sender.id))
	receiver.receiving, receiver.sender = receiver.receiving.Plus(slots), sender.id
	if err := c.proceed(); err != nil {
		return err
	}
	if !sender.hasPrimary(receiver.id) || len(slots.Minus(sender.slots)) > 0 {
		return errors.New("the sender cannot migrate them")
	}
	sender.sending, sender.receiver = sender.sending.Plus(slots), receiver.id
	for k := range keysIn(from, slots) {
		if from.server.sentKey.Equal(c.now) {
			slots = slots.Minus(engine.Slots{{First: k.slot(), Last: engine.SlotCount - 1}})
			break
		}
		if err := c.migrate(k, from, to); err != nil {
			return err
		}
	}
	for _, h := range []*host{to, from} {
		if len(slots) == 0 {
			break
		}
		if err := c.proceed(); err != nil {
			return err
		}
		if err := c.settle(h, slots, receiver.id); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) hasPrimary(id engine.NodeID) bool {
	return n.find(id) != nil && n.find(id).follows == ""
}

func (c clusterMode) migrate(k key, from, to *host) error {
	if err := c.proceed(); err != nil {
		return err
	}
	if !c.writable(from) || !c.writable(to) || to.disk.node.owner(k.slot()) == nil {
		return errors.New("one of them takes no writes")
	}
	c.carry(k, from, to)
	return nil
}

func (c clusterMode) carry(k key, from, to *host) {
	c.put(to, k, from.server.data.version(k))
	c.put(from, k, 0)
	from.server.sentKey = c.now
	c.onMigrate(k, from, to)
}

// job is a move that the servers make in the background. It does all or nothing, and fails if either end restarts or steps down.
type job struct {
	slots    engine.Slots
	to       *host
	receiver *server
}

func (c clusterMode) beginJob(slots engine.Slots, from, to *host) error {
	if !c.streams || from.server.job != nil {
		return errors.New("it cannot stream slots now")
	}
	from.server.job = &job{slots, to, to.server}
	return nil
}

func (c clusterMode) endJob(from *host) {
	j, sender := from.server.job, from.disk.node
	if from.server.job = nil; j == nil || j.to.server != j.receiver || !connected(from, j.to) || !c.writable(from) || !c.writable(j.to) {
		return
	}
	if receiver := j.to.disk.node; sender.hasPrimary(receiver.id) && len(j.slots.Minus(sender.slots)) == 0 {
		for k := range keysIn(from, j.slots) {
			c.carry(k, from, j.to)
		}
		receiver.give(j.slots, receiver.peer)
		receiver.clock = max(receiver.clock, sender.clock)
		receiver.bump()
		c.hear(from, j.to)
		c.announce(j.to)
	}
}

// settle ends a node's part in the transit of slots, and gives them to the owner.
func (c clusterMode) settle(h *host, slots engine.Slots, owner engine.NodeID) error {
	n := h.disk.node
	if !n.hasPrimary(n.id) || !n.hasPrimary(owner) {
		return errors.New("one of them is not a primary")
	}
	for range keysIn(h, shared(n.slots, slots)) {
		if owner != n.id {
			return errors.New("it still has keys in them")
		}
	}
	emptied := slots
	for k := range keysIn(h, slots) {
		emptied = emptied.Minus(engine.Slots{{First: k.slot(), Last: k.slot()}})
	}
	n.sending = n.sending.Minus(emptied)
	if n.give(slots, n.find(owner)); owner == n.id && len(shared(n.receiving, slots)) > 0 {
		n.receiving = n.receiving.Minus(slots)
		n.bump()
		c.announce(h)
	}
	return nil
}
