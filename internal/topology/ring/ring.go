// Package ring is the topology of a database with no primaries, which spreads copies of its data over racks. It is pure.
//
// A member on an empty volume waits to be told whether it founds the ring, joins it, or takes a lost node's place.
// Each such order is noted on the member's record before it is given, so that the next operator finishes it and starts no other.
// No single member's word counts: the ring changes, and a member stops, only when all of them agree.
package ring

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Topology implements engine.Racked.
type Topology struct {
	// Check adds the engine's own rules to Admit. It may be nil.
	Check func(spec, was *v1alpha1.StatefulClusterSpec) error
}

// What a member or the ring can be waiting for, besides what engine names.
const (
	Join              engine.Reason = "Join"
	Leave             engine.Reason = "Leave"
	Peers             engine.Reason = "Peers"
	Schema            engine.Reason = "Schema"
	Hints             engine.Reason = "Hints"
	Chore             engine.Reason = "Chore"
	Quorum            engine.Reason = "Quorum"
	LostNode          engine.Reason = "LostNode"
	NotInRing         engine.Reason = "NotInRing"
	ReplicationFactor engine.Reason = "ReplicationFactor"
)

// Reasons of the events that this topology causes.
const (
	Founding        engine.Reason = "Founding"
	Joining         engine.Reason = "Joining"
	Replacing       engine.Reason = "Replacing"
	Joined          engine.Reason = "Joined"
	Decommissioning engine.Reason = "Decommissioning"
	Decommissioned  engine.Reason = "Decommissioned"
	AddressTaken    engine.Reason = "AddressTaken"
)

// ring is a view, with what follows from all that its members say.
type ring struct {
	view    engine.View
	members []*member
	// witnesses are the members that serve. Only their word on the others counts.
	witnesses []*member
	// nodes are all that have a place or are taking one: the members that may, and whatever else a witness lists.
	nodes    []*node
	datasets []engine.Dataset
}

type member struct {
	*engine.Member
	// Ring is the zero value for a member that does not answer.
	engine.Ring
	// node is its name in the ring: its own word, or else that on record.
	node engine.NodeID
}

type node struct {
	id engine.NodeID
	// member is nil for a node of another datacenter, and for one whose volume is lost.
	member *member
	// Peer is the word of some witness.
	engine.Peer
	// listed is true where any witness lists it, and alive where any hears from it.
	listed, alive bool
}

func ringOf(v engine.View) *ring {
	r := &ring{view: v}
	byID := map[engine.NodeID]*node{}
	for i := range v.Members {
		m := memberOf(&v.Members[i])
		if r.members = append(r.members, m); m.placed() {
			byID[m.node] = &node{id: m.node, member: m, Peer: engine.Peer{Rack: m.Rack}}
			r.nodes = append(r.nodes, byID[m.node])
		}
	}
	r.witnesses = filter(r.members, (*member).serves)
	for _, w := range r.witnesses {
		for _, id := range slices.Sorted(maps.Keys(w.Peers)) {
			if byID[id] == nil {
				byID[id] = &node{id: id, member: find(r.members, func(m *member) bool { return m.node == id })}
				r.nodes = append(r.nodes, byID[id])
			}
			n := byID[id]
			n.Peer, n.listed, n.alive = w.Peers[id], true, n.alive || w.Peers[id].Liveness == engine.Alive
		}
		for _, dataset := range w.Datasets {
			if !slices.Contains(r.datasets, dataset) {
				r.datasets = append(r.datasets, dataset)
			}
		}
	}
	return r
}

func memberOf(seen *engine.Member) *member {
	m := &member{Member: seen, node: seen.Record.Node}
	if seen.Server.Contact == engine.Answered && seen.Server.Ring != nil {
		if m.Ring = *seen.Server.Ring; m.Self != "" || m.Phase == engine.Vacant {
			m.node = m.Self
		}
	}
	return m
}

func (m *member) answers() bool { return m.Phase != "" }

func (m *member) is(standings ...engine.Standing) bool {
	return slices.Contains(standings, m.Record.Standing)
}

func (m *member) serves() bool {
	return (m.Phase == engine.Normal || m.Phase == engine.Leaving) && m.Peers != nil && !m.is(engine.Left)
}

// placed reports whether a member has a place, is taking one, or may have been told to.
func (m *member) placed() bool {
	switch {
	case m.is(engine.Left), m.Phase == engine.Departed:
		return false
	case m.Phase == engine.Vacant:
		return m.is(engine.Founder, engine.Admitted)
	default:
		return m.answers() || !m.is("")
	}
}

// outside reports whether a member says that it has no place, though its volume has had one.
func (m *member) outside() bool {
	return m.Phase == engine.Departed ||
		m.Phase == engine.Vacant && m.node != "" && m.node == m.Record.Node && m.is(engine.InSync, engine.Dismissed)
}

// empty reports whether a member waits for a place, on a volume that holds nothing.
func (m *member) empty() bool { return m.Phase == engine.Vacant && !m.outside() && !m.is(engine.Left) }

// sees reports whether m has a node in good standing.
func (m *member) sees(id engine.NodeID) bool {
	peer, listed := m.Peers[id]
	return listed && peer.Liveness != engine.Dead
}

func (m *member) note(standing engine.Standing) engine.Note {
	return engine.Note{Member: m.ID, Record: engine.Record{Standing: standing, Node: m.node}}
}

// stray reports whether a node of this cluster is none of its members.
func (n *node) stray() bool { return n.member == nil && !n.Remote }

// lost reports whether a node has left data behind that a member on an empty volume can take over.
// A database with no failure detector never gives up on a joiner by itself.
func (n *node) lost() bool {
	return n.stray() && !n.alive && (n.Phase != engine.Joining || n.Liveness == engine.Unwatched)
}

func (n *node) remote() bool { return n.Remote }

func (n *node) String() string {
	if n.member != nil {
		return string(n.member.ID)
	}
	return fmt.Sprintf("the node %s at %s", n.id, cmp.Or(n.Address, "no address"))
}

// rackSizes counts the members of each rack that have a place.
func (r *ring) rackSizes() map[string]int {
	sizes := map[string]int{}
	for _, m := range filter(r.members, (*member).placed) {
		sizes[m.Rack]++
	}
	return sizes
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func filter[T any](items []*T, match func(*T) bool) []*T {
	return slices.DeleteFunc(slices.Clone(items), func(item *T) bool { return !match(item) })
}

func ids(members []*member) (ids []engine.ID) {
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return ids
}
