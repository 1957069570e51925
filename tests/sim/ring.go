package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	ringKeys = 8
	copies   = 3
	quorum   = 2
	// streamSteps is how long data takes to move.
	streamSteps = 2
)

// Ring says which kind of ring database a history has.
type Ring int

// The kinds. The zero value is no ring.
const (
	// Gossiping members each keep their own idea of the others, and hints for those that are down, as in Cassandra.
	Gossiping Ring = iota + 1
	// Placed members read one shared placement, which says nothing of who is up, as in M3DB.
	Placed
)

// versions holds the newest write of each key.
type versions [ringKeys]int

func (v *versions) merge(other *versions) {
	for k := range v {
		v[k] = max(v[k], other[k])
	}
}

// ringNode is what a ring database keeps on a volume.
type ringNode struct {
	id    engine.NodeID
	rack  string
	phase engine.Phase
	// token decides which keys it holds.
	token    string
	replaces *ringNode
	streamed int
	data     versions
	hints    map[*ringNode]*versions
	// beliefs are what its process has last heard.
	beliefs map[engine.NodeID]engine.Peer
}

// ringMode is a model of a ring database.
type ringMode struct {
	*database
	kind   Ring
	byRack bool
	// nodes are those that have a place or are taking one, be their volumes lost or not.
	nodes  []*ringNode
	rackOf func(*host) string
	// prompt is false where something takes a moment longer, and breaks is told of an order that harms the ring.
	prompt func() bool
	breaks func(format string, args ...any)
}

func (r *ringMode) start(h *host, config engine.Config, _ bool) {
	if h.disk.ring == nil {
		h.disk.ring = &ringNode{rack: r.rackOf(h), phase: engine.Vacant, hints: map[*ringNode]*versions{}}
		if r.kind == Placed {
			h.disk.ring.id = engine.NodeID("n" + r.newName())
		}
	}
	n := h.disk.ring
	h.displaced = h.displaced || r.kind == Gossiping && n.owns() && !r.prompt() && !r.prompt()
	h.server, n.beliefs = &server{process: r.newName(), config: config, stamp: config.Stamp(), loading: n.owns()}, nil
}

func (n *ringNode) owns() bool { return n.phase == engine.Normal || n.phase == engine.Leaving }

// serves reports whether a host takes its share of reads and writes.
func (h *host) serves() bool {
	return h != nil && h.server != nil && !h.server.loading && !h.cut && h.disk.ring.owns()
}

func (r *ringMode) hostOf(n *ringNode) *host {
	if i := slices.IndexFunc(r.hosts, func(h *host) bool { return h.disk.ring == n && h.server != nil }); i >= 0 {
		return r.hosts[i]
	}
	return nil
}

func (r *ringMode) up(n *ringNode) bool { return r.hostOf(n).serves() }

// replicas returns the nodes that hold a key, of those that take part.
func (r *ringMode) replicas(k int, takesPart func(*ringNode) bool) []*ringNode {
	weight := func(n *ringNode) uint32 {
		return crc32.ChecksumIEEE([]byte{byte(k), n.token[len(n.token)-1]}) * 2654435761
	} //nolint:gosec // there are few keys
	nodes := slices.DeleteFunc(slices.Clone(r.nodes), func(n *ringNode) bool { return !takesPart(n) })
	slices.SortFunc(nodes, func(a, b *ringNode) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a.token, b.token))
	})
	var first, rest []*ringNode
	for _, n := range nodes {
		if r.byRack && slices.ContainsFunc(first, func(o *ringNode) bool { return o.rack == n.rack }) {
			rest = append(rest, n)
		} else {
			first = append(first, n)
		}
	}
	return append(first, rest...)[:min(copies, len(nodes))]
}

func (r *ringMode) step(h *host) {
	s, n := h.server, h.disk.ring
	if h.displaced || n.phase == engine.Vacant || n.phase == engine.Departed {
		return
	}
	if s.loading || r.prompt() {
		s.loading, n.beliefs = false, r.peers(h)
	}
	for to, missed := range n.hints {
		if !slices.Contains(r.nodes, to) || !h.cut && r.up(to) && r.now.Unix()%2 == 0 {
			to.data.merge(missed)
			delete(n.hints, to)
		}
	}
	if n.phase != engine.Normal && !h.cut {
		if n.streamed++; n.streamed >= streamSteps {
			r.finishMove(n)
		}
	}
}

// peers is the ring as a host would find it now.
func (r *ringMode) peers(h *host) map[engine.NodeID]engine.Peer {
	peers := map[engine.NodeID]engine.Peer{}
	for _, n := range r.nodes {
		peer, at := engine.Peer{Phase: n.phase, Rack: n.rack, Address: "10.0.0." + string(n.id[1:])}, r.hostOf(n)
		if r.kind == Placed {
			peer.Liveness = engine.Unwatched
		} else if at == h || at != nil && !at.cut && !h.cut && !at.server.loading {
			peer.Liveness = engine.Alive
		}
		peers[n.id] = peer
	}
	return peers
}

// finishMove ends a join or a decommission, once those that give and take data are up.
// A new replica copies the one that it relieves. In place of a lost one, it copies all the others.
func (r *ringMode) finishMove(n *ringNode) {
	after := func(o *ringNode) bool {
		return o == n && n.phase == engine.Joining || o != n && o != n.replaces && o.owns()
	}
	for k := range ringKeys {
		old, next := r.replicas(k, (*ringNode).owns), r.replicas(k, after)
		for _, to := range slices.DeleteFunc(slices.Clone(next), func(o *ringNode) bool { return slices.Contains(old, o) }) {
			for _, from := range old {
				switch relieved := !slices.Contains(next, from); {
				case r.lost(from) && to == n, !relieved && n.replaces == nil && len(old) == copies:
				case !r.up(from) || to != n && !r.up(to):
					n.streamed = streamSteps
					return
				default:
					to.data[k] = max(to.data[k], from.data[k])
				}
			}
		}
	}
	if n.phase == engine.Joining {
		r.drop(n.replaces)
		n.phase, n.replaces, n.beliefs = engine.Normal, nil, r.peers(r.hostOf(n))
	} else {
		r.drop(n)
		n.phase = engine.Departed
	}
}

func (r *ringMode) drop(n *ringNode) {
	r.nodes = slices.DeleteFunc(r.nodes, func(o *ringNode) bool { return o == n })
}

// lost reports whether a node's volume is gone.
func (r *ringMode) lost(n *ringNode) bool { return n.hints == nil }

// lose is the end of a node's volume. The ring forgets one that had yet to join.
func (r *ringMode) lose(n *ringNode) {
	if n.hints = nil; n.phase == engine.Joining {
		r.drop(n)
	} else if n.phase == engine.Leaving {
		n.phase = engine.Normal
	}
}

// put has a host write a key, and reports whether a quorum took it.
func (r *ringMode) put(by *host, k, version int) bool {
	replicas := r.replicas(k, (*ringNode).owns)
	if len(slices.DeleteFunc(slices.Clone(replicas), func(n *ringNode) bool { return !r.up(n) })) < quorum {
		return false
	}
	for _, n := range replicas {
		if hints := by.disk.ring.hints; r.up(n) {
			n.data[k] = version
		} else if r.kind == Gossiping && hints != nil {
			hints[n] = cmp.Or(hints[n], &versions{})
			hints[n][k] = version
		}
	}
	return true
}

func (r *ringMode) probe(h *host) bool { return !h.server.loading && h.disk.ring.owns() }

func (r *ringMode) observe(h *host) engine.Server {
	seen := r.database.observe(h)
	if seen.Contact != engine.Answered {
		return seen
	}
	n := h.disk.ring
	ring := &engine.Ring{Self: n.id, Phase: n.phase, Peers: maps.Clone(n.beliefs), Datasets: []engine.Dataset{{Name: "the data", Copies: copies, ByRack: r.byRack}}}
	switch {
	case h.displaced:
		ring.Phase = engine.Displaced
	case h.server.loading:
		ring.Phase = engine.Starting
	case r.kind == Placed && n.phase == engine.Departed:
		ring.Phase = engine.Vacant
	}
	if r.kind == Placed {
		ring.Peers = r.peers(h)
	}
	for to := range n.hints {
		ring.Hints = append(ring.Hints, to.id)
	}
	return engine.Server{Contact: engine.Answered, Process: seen.Process, Stamp: seen.Stamp, Memory: seen.Memory, Loading: seen.Loading, Transfer: int64(n.streamed), Ring: ring}
}

func (r *ringMode) do(op engine.Op, at hostFinder) error {
	on := func(id engine.ID, from engine.Phase, change func(*ringNode)) error {
		return at.reach(id, func(h *host, _ *server) error {
			if n := h.disk.ring; n.phase == from && !r.lost(n) {
				if i := slices.IndexFunc(r.nodes, func(o *ringNode) bool { return o.phase != engine.Normal }); i >= 0 {
					r.breaks("was told to %s while %s was %s", op, r.nodes[i].id, r.nodes[i].phase)
				}
				change(n)
			}
			return nil
		})
	}
	switch op := op.(type) {
	case engine.Found:
		return on(op.Member, engine.Vacant, func(n *ringNode) {
			if len(r.nodes) > 0 {
				r.breaks("%s founded a second ring", op.Member)
			}
			r.admit(n, nil)
		})
	case engine.Join:
		return on(op.Member, engine.Vacant, func(n *ringNode) {
			if slices.ContainsFunc(r.nodes, func(o *ringNode) bool { return r.lost(o) && o.rack == n.rack }) {
				r.breaks("%s joined beside a lost node of its rack", op.Member)
			}
			r.admit(n, nil)
		})
	case engine.Replace:
		i := slices.IndexFunc(r.nodes, func(n *ringNode) bool { return n.id == op.Node })
		if i < 0 {
			return fmt.Errorf("%s is not in the ring", op.Node)
		}
		return on(op.Member, engine.Vacant, func(n *ringNode) {
			if old := r.nodes[i]; r.up(old) || old.rack != n.rack {
				r.breaks("%s replaced %s, which is up or of another rack", op.Member, op.Node)
			}
			r.admit(n, r.nodes[i])
		})
	case engine.Decommission:
		return on(op.Member, engine.Normal, func(n *ringNode) {
			if len(r.nodes) <= copies {
				r.breaks("%s was decommissioned out of %d nodes", op.Member, len(r.nodes))
			}
			n.phase, n.streamed = engine.Leaving, 0
		})
	default:
		return r.database.do(op, at)
	}
}

func (r *ringMode) admit(n, replaces *ringNode) {
	n.id = cmp.Or(n.id, engine.NodeID("n"+r.newName()))
	if n.phase, n.token, n.replaces = engine.Joining, string(n.id), replaces; replaces != nil {
		n.token = replaces.token
	}
	r.nodes = append(r.nodes, n)
}
