// Package engine is the seam between Holdfast and a database. An engine is three parts:
// a Renderer says what runs, a Topology says who serves, and a Driver talks to the servers.
package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Engine is all that Holdfast knows about one kind of database.
type Engine struct {
	Renderer Renderer
	Topology Topology
	Driver   Driver
	// Maintenance is nil for a database that needs none.
	Maintenance Maintenance
	// Sharded is the same database with spec.shards set, if it can have them.
	Sharded *Engine
}

// Renderer says what runs. It is pure.
type Renderer interface {
	// Render returns the database's part of the content: its container, config and ports.
	// An error names the field of the spec that is at fault.
	Render(name string, spec Spec) (Content, error)
	// Canonical returns the name that a setting of the spec has in Config.
	Canonical(setting string) string
	Tuning
}

// Tuning says what can be done to the config of a running server. It is pure.
type Tuning interface {
	// Live reports whether a running server can take a new value for a setting.
	Live(setting string) bool
	// Resettable reports whether it can also go back to its own default.
	Resettable(setting string) bool
	// Capacity returns the Server.Memory past which a server with that config evicts data or refuses it, or Unlimited.
	Capacity(config Config) int64
}

// Unlimited is more bytes than any limit.
const Unlimited = math.MaxInt64

// Topology says who serves. It is pure.
type Topology interface {
	// Assess reads roles and health out of a view.
	Assess(v View) Health
	// Converge returns what brings the members into their roles: forming, joining, failing over.
	Converge(v View) []Action
	// Release is the one gate through which a member goes. With neither an action nor a wait, it may go now.
	// Heirs are the members that may take over its work.
	Release(v View, m ID, why Departure, heirs []ID) (*Action, *Wait)
}

// Driver does all database I/O, and decides nothing.
type Driver interface {
	// Observe asks each server about itself. It returns within about two seconds, whatever the servers do.
	Observe(ctx context.Context, at Endpoints) map[ID]Server
	// Do carries out an op. It is bounded in time, and safe to repeat.
	Do(ctx context.Context, at Endpoints, op Op) error
}

// The ways in which a server turns down a Configure. Either way, it has changed nothing.
var (
	ErrRefused     = errors.New("the server refuses the settings")
	ErrOnlyAtStart = errors.New("the server takes the settings only at its start")
)

// Endpoints say how to reach a cluster's servers.
type Endpoints struct {
	// Cluster names the resource, and Spec is the one in force.
	Cluster types.NamespacedName
	Spec    *v1alpha1.StatefulClusterSpec
	Members map[ID]Endpoint
	// Service is where clients write. It is the zero value where no Service can lead to the members.
	Service netip.AddrPort
	// Origin is nil unless the cluster follows one.
	Origin *OriginEndpoint
}

// Endpoint says how to reach one server, as its own revision has it.
type Endpoint struct {
	Address  netip.AddrPort
	Password Password
	Config   Config
	// TLS verifies the server. It is nil for one that speaks plain text.
	TLS *tls.Config
	// Mounted is what the Secrets of SecretVolumes hold now.
	Mounted Mounted
	// Rack is empty in a cluster that has no racks.
	Rack string
	// Claim is the UID of the member's claim, and Node the name on its Record.
	Claim types.UID
	Node  NodeID
	// Ending is true where its pod is being deleted. The address then goes dead some time before Kubernetes says so.
	Ending bool
	Exec   Exec
}

// Exec runs a command in a member's database container, and returns what it printed. Its words reach the API server's audit log.
type Exec func(ctx context.Context, command []string) (string, error)

// Password is the operator's own password. It prints as asterisks.
type Password string

func (Password) String() string { return "***" }

// Departure is why a member is to go.
type Departure int

const (
	// Restart means that it comes back, with its volume.
	Restart Departure = iota
	// Leave means that the group shrinks.
	Leave
)
