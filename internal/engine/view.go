package engine

import (
	"slices"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// ID is the name of a member's pod.
type ID string

// NodeID is a database's own name for a member.
type NodeID string

// View is what is known of a cluster at one moment.
type View struct {
	// Members are in order of group and ordinal, and include those that have no pod now.
	Members []Member
	// Size is how many members a group should have.
	Size int
	// Routed is the member that the write Service leads to.
	Routed ID
	// Origin is nil unless the spec names one.
	Origin *Origin
}

// Member returns the member with that id, or the zero Member.
func (v View) Member(id ID) Member {
	if i := slices.IndexFunc(v.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return v.Members[i]
	}
	return Member{}
}

// Member joins what Kubernetes, the operator's record and the database say of one member.
type Member struct {
	ID ID
	// Group names its StatefulSet.
	Group string
	// Rack is empty in a cluster that has no racks.
	Rack string
	// Condemned is true where its volume goes with its pod.
	Condemned bool
	// Surplus is true for a member that is to leave, alone or with its whole group.
	Surplus bool
	// Ready is the kubelet's opinion. It outlives a node by most of a minute.
	Ready bool
	// Shunned is true where Services avoid it through no fault of the server's, as when a sidecar or the kubelet is down.
	Shunned     bool
	Terminating bool
	// Volume is true where it has storage that outlives its process.
	Volume bool
	// Lone is true where its pod would start serving unasked. See LoneAnnotation.
	Lone   bool
	Record Record
	Server Server
}

// Record is what the operator has noted about a member's data. It is kept on the claim,
// or on the pod where there is none, so that it lasts exactly as long as the data.
type Record struct {
	// Epoch rises with each new primary. The member's data comes from the primary of this epoch.
	Epoch    int64    `json:"epoch,omitempty"`
	Standing Standing `json:"standing,omitempty"`
	// Node is the name that the database has for the member, where that comes with the data.
	Node NodeID `json:"node,omitempty"`
}

// Standing is how a member's data relates to the group's. It is empty until the member has joined.
type Standing string

const (
	// Leading is the primary of its epoch.
	Leading Standing = "Leading"
	// InSync was last seen receiving every write, or has its place in a ring.
	InSync Standing = "InSync"
	// Behind was last seen missing writes.
	Behind Standing = "Behind"
	// Founder has been told to found a ring, Admitted to take a place in it, and Dismissed to give its place up.
	Founder   Standing = "Founder"
	Admitted  Standing = "Admitted"
	Dismissed Standing = "Dismissed"
	// Left is no longer a member.
	Left Standing = "Left"
)

// Contact is how an attempt to ask a server ended.
type Contact int

const (
	// Down means that no process is there: no pod, no container, or a refused connection.
	Down Contact = iota
	// Unreachable means that a connection could not be made. The server may be fine.
	Unreachable
	// Silent means that something accepted the connection, and then was slow or gave an error.
	Silent
	// Answered means that the rest of Server is filled in.
	Answered
)

// Server is what a database server says of itself.
type Server struct {
	Contact Contact
	// Error says why it did not answer.
	Error string
	// Process changes whenever the server restarts.
	Process string
	// Release is its make and version, for messages.
	Release string
	// Stamp tells which config it has.
	Stamp Stamp
	// Adjusting is true while it works in the background towards the config of its Endpoint.
	Adjusting bool
	// Uptake tells how it stands with the Secrets of its Endpoint.
	Uptake Uptake
	// Certificate is the one that it has proved to hold. A Verifier fills it in, not the driver.
	Certificate Fingerprint
	// Memory is how many bytes it would have to keep under any config.
	Memory int64
	// Job is the last that a StartJob gave it, or the zero value if it knows of none.
	Job JobStatus

	Primary bool
	// Followers are the replicas that a primary, or a server with a Tap, streams its writes to.
	Followers []ID
	// Fenced is true where, as a primary, it refuses writes unless a replica is in touch.
	Fenced bool
	// CannotFence is true where the server has no such mode.
	CannotFence bool
	// Isolated is true while a fenced primary refuses writes.
	Isolated bool
	// DiskError is the server's own word for why it refuses writes, as when its volume is full.
	DiskError string
	// HandingOver is true from the start of a Handover to its end.
	HandingOver bool

	// Upstream is the member that a replica follows. It is empty if no member has that address,
	// as for a parked server, which follows nobody. Every member but a lone one starts parked.
	Upstream ID
	// Linked is true while a replica holds a whole copy and a connection to its upstream.
	Linked bool
	// Streamed is true once a replica has been linked, since it started.
	Streamed bool
	// Silence is how long a replica that has streamed has heard nothing from its upstream.
	Silence time.Duration
	Tap     Tap

	Loading bool
	// Transfer grows while it loads or copies data.
	Transfer int64
	Keys     int64
	// History names a line of writes, and Offset is a place on it. Offset is 0 where the place is unknown.
	History string
	Offset  int64
	// SteppedDown is true where it was a replica when it last stopped in good order.
	// A server whose process ends with a handover says so of every stop but an orderly one as the primary.
	SteppedDown bool
	// Journaled is true where it logs each write to disk, so that a restart loses next to nothing.
	Journaled bool

	// Gossip is nil but for a member of a sharded database.
	Gossip *Gossip
	// Ring is nil but for a member of a ring.
	Ring *Ring
	// Room is how many more bytes such a member can take before it evicts keys or refuses them.
	Room int64
}

// FenceAfter is how long a fenced primary goes on taking writes once it hears from no replica.
const FenceAfter = 5 * time.Second

// Health is a topology's reading of a view.
type Health struct {
	// Unavailable is nil while clients can write.
	Unavailable *Wait
	// Copying is true from when the members are given over to an origin until one is promoted. None may start serving unasked.
	Copying bool
	// Stalled is what the user has to put right.
	Stalled *Wait
	// Unsure is true where clients may well be writing, and the operator cannot see it.
	Unsure bool
	// Unfinished is what remains to be done beyond the members' own health, such as moving data between groups.
	Unfinished *Wait
	// Progress grows as that is done.
	Progress int64
	Members  map[ID]MemberHealth
}

// MemberHealth is a topology's reading of one member.
type MemberHealth struct {
	Role v1alpha1.Role
	// Wait is nil for a healthy member.
	Wait *Wait
}
