package valkey

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/engine"
)

// busPort is where servers in cluster mode gossip. It asks for no password, so the NetworkPolicy admits only peers to it.
const busPort = Port + 10000

// Sharded returns the renderer of the same flavour in cluster mode.
func (r Renderer) Sharded() Renderer {
	r.sharded = true
	return r
}

// clusterSettings are those that a user may set in cluster mode. Any other that begins with cluster- is the operator's.
var clusterSettings = names{
	"cluster-require-full-coverage", "cluster-allow-reads-when-down", "cluster-allow-pubsubshard-when-down", "cluster-link-sendbuf-limit",
	"cluster-slot-stats-enabled",
}

// shard turns the content of a primary with replicas into that of a shard.
func shard(name string, content *engine.Content) {
	settings := map[string][]string{
		"cluster-enabled":      {"yes"},
		"cluster-node-timeout": {strconv.FormatInt(engine.FenceAfter.Milliseconds(), 10)},
		// A replica belongs to the shard of its StatefulSet, whose budget and spread count on that.
		"cluster-allow-replica-migration": {"no"},
		// One shard that is down does not take the others with it.
		"cluster-require-full-coverage": {"no"},
	}
	maps.Copy(settings, content.Config.Settings)
	content.Config.Settings, content.BudgetPerGroup = settings, true

	db := &content.Pod.Spec.Containers[0]
	clients := db.Ports[0]
	db.Ports = append(db.Ports, corev1.ContainerPort{Name: "tcp-bus", ContainerPort: busPort, Protocol: corev1.ProtocolTCP})
	db.Env = append(db.Env, engine.PodIPEnv())
	content.Services = []engine.Service{engine.AnyMemberService(name, clients), engine.ReadService(name, clients), engine.MembersService(name, clients)}
}
