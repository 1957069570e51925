package engine

import (
	"fmt"
	"maps"
	"slices"
)

// Reason is a stable CamelCase token for status and events.
type Reason string

// FailedOver is the reason of the event with which any topology replaces a lost primary.
const FailedOver Reason = "FailedOver"

// Wait says why something cannot happen yet.
type Wait struct {
	Reason  Reason
	Message string
}

// Waitf returns a Wait with a formatted message.
func Waitf(reason Reason, format string, args ...any) *Wait {
	return &Wait{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Action is a run of ops with one purpose. They are done in order, up to the first that fails.
// One action does not depend on another.
type Action struct {
	// Reason is that of the event that tells the user. Bookkeeping has none.
	Reason  Reason
	Message string
	Ops     []Op
}

// Op is one write, to Kubernetes or to a database. The operator may die between any two.
type Op interface{ fmt.Stringer }

// Route points the write Service at a member. The controller does it, not the driver.
type Route struct{ To ID }

// Note stores a member's record. The controller does it, not the driver.
type Note struct {
	Member ID
	Record Record
}

// Promote makes a member a primary, unless it has restarted since it was seen as Process.
type Promote struct {
	Member  ID
	Process string
}

// Follow makes a member a replica of Primary, or parks it if that is empty. A former primary drops its clients.
type Follow struct{ Member, Primary ID }

// Handover swaps the roles of a primary and its replica, and loses no write. The Service is already routed to To.
type Handover struct{ From, To ID }

// CancelHandover gives the primary's role back to a member whose handover is stuck.
type CancelHandover struct{ Member ID }

// Disconnect closes the connections of a member's clients, so that they find the primary.
type Disconnect struct{ Member ID }

// Fence sets Server.Fenced.
type Fence struct {
	Member ID
	On     bool
}

// Configure changes settings of a running server, and its stamp with them: all of that, or none.
// A setting with no values goes back to the server's own default.
type Configure struct {
	Member   ID
	Settings map[string][]string
	Stamp    Stamp
}

func (o Configure) String() string {
	return fmt.Sprintf("set %v on %s", slices.Sorted(maps.Keys(o.Settings)), o.Member)
}

func (o Route) String() string   { return fmt.Sprintf("route writes to %s", o.To) }
func (o Promote) String() string { return fmt.Sprintf("promote %s", o.Member) }
func (o Note) String() string {
	return fmt.Sprintf("note %s as %s in epoch %d", o.Member, o.Record.Standing, o.Record.Epoch)
}
func (o Handover) String() string       { return fmt.Sprintf("hand over from %s to %s", o.From, o.To) }
func (o CancelHandover) String() string { return fmt.Sprintf("cancel the handover of %s", o.Member) }
func (o Disconnect) String() string     { return fmt.Sprintf("disconnect the clients of %s", o.Member) }

func (o Follow) String() string {
	if o.Primary == "" {
		return fmt.Sprintf("park %s", o.Member)
	}
	return fmt.Sprintf("have %s follow %s", o.Member, o.Primary)
}

func (o Fence) String() string {
	if o.On {
		return fmt.Sprintf("fence %s", o.Member)
	}
	return fmt.Sprintf("unfence %s", o.Member)
}
