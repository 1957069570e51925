// Package engines is the one place that names the engines. The manager and the plugin share it.
package engines

import (
	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/cassandra"
	"holdfast.dev/holdfast/internal/engine/dragonfly"
	"holdfast.dev/holdfast/internal/engine/m3db"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/topology/replicated"
	"holdfast.dev/holdfast/internal/topology/ring"
	"holdfast.dev/holdfast/internal/topology/sharded"
)

// All maps spec.engine to its parts.
var All = map[v1alpha1.Engine]engine.Engine{
	v1alpha1.Valkey:    valkeyEngine(valkey.Valkey),
	v1alpha1.Redis:     valkeyEngine(valkey.Redis),
	v1alpha1.Dragonfly: {Renderer: dragonfly.Renderer{}, Topology: replicated.Topology{}, Driver: dragonfly.Driver{}},
	v1alpha1.M3DB:      {Renderer: m3db.Renderer{}, Topology: ring.Topology{Check: m3db.Check}, Driver: m3db.Driver{}},
	v1alpha1.Cassandra: {
		Renderer: cassandra.Renderer{}, Topology: ring.Topology{Check: cassandra.Check}, Driver: &cassandra.Driver{}, Maintenance: cassandra.Maintenance,
	},
}

func valkeyEngine(flavour valkey.Renderer) engine.Engine {
	return engine.Engine{
		Renderer: flavour, Topology: replicated.Topology{}, Driver: valkey.Driver{},
		Sharded: &engine.Engine{Renderer: flavour.Sharded(), Topology: sharded.Topology{}, Driver: valkey.ClusterDriver{}},
	}
}
