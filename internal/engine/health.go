package engine

import (
	"cmp"
	"slices"
)

// What a member can be waiting for, in any topology that has primaries and replicas.
const (
	WaitServer        Reason = "Server"
	WaitDataLoaded    Reason = "DataLoaded"
	WaitPrimary       Reason = "Primary"
	WaitReplicaInSync Reason = "ReplicaInSync"
	WaitNewestData    Reason = "NewestData"
	WaitDisk          Reason = "Disk"
)

// HandedOver is the reason of the event for a handover.
const HandedOver Reason = "HandedOver"

// MaxHeirLag is how many bytes a replica may trail by and still be handed the role. Writes pause while it catches up.
const MaxHeirLag = 4 << 20

// Unsteady says why a member's server cannot be given orders, or returns nil.
func (m *Member) Unsteady() *Wait {
	switch {
	case m.Server.Contact != Answered:
		return Waitf(WaitServer, "%s does not answer: %s", m.ID, cmp.Or(m.Server.Error, "it is not running"))
	case m.Server.Loading:
		return Waitf(WaitDataLoaded, "%s is loading its data", m.ID)
	default:
		return nil
	}
}

// InSyncWith takes the word of both ends: either alone can show a link that is not there.
func (m *Member) InSyncWith(primary *Member) bool {
	return primary.ID != "" && m.Server.Upstream == primary.ID && m.Server.Linked && m.Server.Silence < FenceAfter &&
		m.Server.History == primary.Server.History && slices.Contains(primary.Server.Followers, m.ID)
}

// MayInherit reports whether a replica is fit to be handed its primary's role.
func (m *Member) MayInherit(primary *Member) bool {
	return m.InSyncWith(primary) && m.Ready && !m.Terminating && (m.Volume || !primary.Volume) && primary.Server.Offset-m.Server.Offset <= MaxHeirLag
}
