package engine

import (
	"fmt"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Racked is a Topology with no primaries, whose groups hold copies of each other's data.
// They share one disruption budget, and roll one after another. The volume of a member that has Left is of no more use.
type Racked interface {
	Topology
	// Admit refuses a spec, or an edit of one under which data may have been written. Otherwise was is nil.
	Admit(spec, was *v1alpha1.StatefulClusterSpec) error
	// Refillable says why the others could not make up for the loss of a member's volume, or returns nil.
	Refillable(v View, m ID) *Wait
	// RackAtOnce says why a whole group must not be down at once, or returns nil.
	RackAtOnce(v View) *Wait
}

// Ring is what a member of a ring database says of itself and of the others.
type Ring struct {
	// Self belongs to the member's volume. It may be empty until the member has joined.
	Self  NodeID
	Phase Phase
	// Peers includes itself, and is nil where it cannot tell. A Normal member always can: if that read fails, it is Silent.
	Peers map[NodeID]Peer
	// Schema is equal on members of one Server.Release that agree on it.
	Schema string
	// Hints are the nodes for which it holds writes that they have missed.
	Hints []NodeID
	// Datasets are reported by every Normal member.
	Datasets []Dataset
	// Chores are in the order in which they are to be done.
	Chores []Chore
}

// Phase is where a node stands with the ring.
type Phase string

// The phases. A Peer is Joining, Normal or Leaving: one that has left is no peer.
const (
	// Vacant has no place in the ring, and takes none until it is told to.
	Vacant Phase = "Vacant"
	// Joining has been told to take a place, and does not serve yet.
	Joining Phase = "Joining"
	// Starting has a place on its volume, and does not serve yet.
	Starting Phase = "Starting"
	Normal   Phase = "Normal"
	Leaving  Phase = "Leaving"
	// Departed has handed all of its data over.
	Departed Phase = "Departed"
	// Displaced cannot start at its pod's address, which the ring has for another node.
	Displaced Phase = "Displaced"
)

// Peer is what one member believes about a node.
type Peer struct {
	Phase    Phase
	Liveness Liveness
	// Rack is empty in a cluster that has no racks.
	Rack string
	// Address is where the ring last knew it to be.
	Address string
	// Remote is true for a node of another datacenter.
	Remote bool
}

// Liveness is the verdict of a member's failure detector.
type Liveness int

// The verdicts.
const (
	Dead Liveness = iota
	Alive
	// Unwatched is for a database that has no failure detector.
	Unwatched
)

// Dataset is a keyspace, or whatever else has one replication factor.
type Dataset struct {
	// Name is for messages, as in "keyspace orders".
	Name string
	// Copies is how many this cluster's members hold.
	Copies int
	// ByRack is true where they go to different racks, as far as there are racks.
	ByRack bool
	// Minor is true where no client needs a quorum of them. It still sets a minimum size.
	Minor bool
}

// Chore is work of the engine's own, which a member asks for until it is done.
type Chore struct {
	// Name is for Settle, and for messages, as in "replicate system_auth".
	Name    string
	Urgency Urgency
	// Running is true while it goes on in the background.
	Running bool
}

// Urgency says when a chore is done, and what waits for it.
type Urgency int

const (
	// AtOnce is done in any state of the ring. No member joins, leaves or restarts meanwhile.
	AtOnce Urgency = iota
	// WhenWhole is done once every member has joined and is up, one member at a time. None leaves or restarts meanwhile.
	WhenWhole
	// WhenIdle is done after those, one member at a time. Nothing waits for it.
	WhenIdle
)

// These are the ops of a ring. Each starts the work and returns. It is sent again for as long as the member's phase is unchanged.
type (
	// Found makes a ring of Member. A database that cannot begin with one member takes the Others in too.
	Found struct {
		Member ID
		Others []ID
	}
	// Join gives a Vacant member a new place. Seeds are Normal members.
	Join struct {
		Member ID
		Seeds  []ID
	}
	// Replace gives a Vacant member the place of a node whose volume is gone.
	Replace struct {
		Member ID
		Seeds  []ID
		Node   NodeID
		// Address is the node's Peer.Address.
		Address string
	}
	// Decommission has a member hand its data to the others and give up its place.
	Decommission struct {
		Member ID
		Node   NodeID
	}
	// Settle does a Chore, or starts it.
	Settle struct {
		Member ID
		Chore  string
	}
	// Recreate deletes the pod of a Displaced member. The controller does it, not the driver.
	Recreate struct{ Member ID }
)

func (o Found) String() string        { return fmt.Sprintf("found the ring on %s", o.Member) }
func (o Join) String() string         { return fmt.Sprintf("have %s join", o.Member) }
func (o Replace) String() string      { return fmt.Sprintf("have %s replace %s", o.Member, o.Node) }
func (o Decommission) String() string { return fmt.Sprintf("decommission %s", o.Member) }
func (o Settle) String() string       { return fmt.Sprintf("have %s %s", o.Member, o.Chore) }
func (o Recreate) String() string     { return fmt.Sprintf("recreate %s", o.Member) }
