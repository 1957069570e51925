package engine

import "fmt"

// Gossip is what a member of a sharded database believes about all of it.
type Gossip struct {
	Self NodeID
	// Serving is false while it refuses clients, as when it cannot reach most of the primaries.
	Serving bool
	// Nodes includes itself.
	Nodes map[NodeID]Node
	// Greeting holds the members that it is about to meet.
	Greeting []ID
	// Transits are the slots that it is sending or receiving.
	Transits []Transit
	// Streams is true for a server that can move slots in the background, and Streaming while it takes part in that.
	Streams, Streaming bool
}

// Unclaimed returns those of the slots that the member credits to no node.
func (g *Gossip) Unclaimed(slots Slots) Slots {
	for _, node := range g.Nodes {
		slots = slots.Minus(node.Slots)
	}
	return slots
}

// Node is what one member believes about another.
type Node struct {
	// At is the member that has the node's address now, if any.
	At ID
	// Follows is empty for a primary.
	Follows NodeID
	// Slots are those that it claims. Of two claims, that of the higher Epoch wins.
	Slots Slots
	Epoch int64
	// Suspect is true for one that has not answered for a while.
	Suspect bool
}

// Transit is a slot whose keys are on their way.
type Transit struct {
	Slot int
	To   NodeID
}

// These are the ops of a sharded database. It also has Handover.
type (
	// Meet has a member greet others at their present addresses.
	Meet struct {
		Member ID
		Others []ID
	}
	// Forget takes a node out of a member's gossip.
	Forget struct {
		Member ID
		Node   NodeID
	}
	// Reset has a member drop its data, its name and all that it knows. One that has slots refuses.
	Reset struct{ Member ID }
	// Flush unparks a primary that has no slots and has it drop its keys, unless it has restarted since it was seen as Process.
	Flush struct {
		Member  ID
		Process string
	}
	// Replicate makes a member that has no slots a replica of Primary.
	Replicate struct {
		Member  ID
		Primary NodeID
	}
	// Unpark lets a member take writes and be copied. Every member but a lone one starts parked, which shows as Server.Fenced.
	Unpark struct {
		Member  ID
		Process string
	}
	// TakeOver gives a replica its primary's slots without asking that, unless it has restarted since it was seen as Process.
	TakeOver struct {
		Member  ID
		Process string
		// Unelected does without the votes of the other primaries.
		Unelected bool
	}
	// Assign gives a member slots that nobody has.
	Assign struct {
		Member ID
		Slots  Slots
	}
	// Move carries slots and their keys from one primary to another. What it has no time for stays in transit.
	Move struct {
		From, To ID
		Slots    Slots
		// Streamed leaves the work to the servers. From serves the slots until To has all of them, or the move has failed.
		Streamed bool
	}
	// Concede ends a member's part in the transit of slots that have arrived at Owner.
	Concede struct {
		Member ID
		Owner  NodeID
		Slots  Slots
	}
)

func (o Meet) String() string      { return fmt.Sprintf("have %s meet %v", o.Member, o.Others) }
func (o Forget) String() string    { return fmt.Sprintf("have %s forget %.8s", o.Member, o.Node) }
func (o Reset) String() string     { return fmt.Sprintf("reset %s", o.Member) }
func (o Flush) String() string     { return fmt.Sprintf("flush %s", o.Member) }
func (o Replicate) String() string { return fmt.Sprintf("have %s replicate %.8s", o.Member, o.Primary) }
func (o Unpark) String() string    { return fmt.Sprintf("unpark %s", o.Member) }
func (o Assign) String() string    { return fmt.Sprintf("assign slots %s to %s", o.Slots, o.Member) }
func (o Concede) String() string   { return fmt.Sprintf("have %s concede slots %s", o.Member, o.Slots) }
func (o Move) String() string {
	return fmt.Sprintf("move slots %s from %s to %s", o.Slots, o.From, o.To)
}

func (o TakeOver) String() string {
	if o.Unelected {
		return fmt.Sprintf("have %s take over, with no election", o.Member)
	}
	return fmt.Sprintf("have %s take over", o.Member)
}
