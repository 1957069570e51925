package m3db

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	observeTimeout = 2 * time.Second
	// opTimeout outlasts the three seconds after which the server itself turns down a namespace that is not ready.
	opTimeout = 5 * time.Second
)

// The chores that a node does by itself. They are reported so that no other stops meanwhile.
var (
	takingShards = engine.Chore{Name: "take over shards", Urgency: engine.AtOnce, Running: true}
	reconnecting = engine.Chore{Name: "get through to every other member", Urgency: engine.WhenWhole, Running: true}
)

// Driver implements engine.Driver.
type Driver struct{}

// report is all that one node says.
type report struct {
	self         identity
	bootstrapped bool
	placement    placement
	registry     registry
}

// Observe implements engine.Driver.
func (Driver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	namespaces, _ := namespacesOf(at.Spec) // Check reports what is wrong with them
	ids := slices.Sorted(maps.Keys(at.Members))
	servers, moving := make([]engine.Server, len(ids)), atomic.Bool{}
	each(at, ids, func(i int, c client) {
		var r report
		if r, servers[i] = c.observe(ctx); servers[i].Contact == engine.Answered {
			servers[i].Ring = r.ring(namespaces)
		}
		if r.placement.moving() {
			moving.Store(true)
		}
	})
	// The placement holds no liveness. A node that is back counts for no quorum until each coordinator has connected to it again.
	if !moving.Load() && seemsWhole(servers) {
		each(at, ids, func(i int, c client) {
			if ring := servers[i].Ring; ring != nil && ring.Phase == engine.Normal && !c.reachesAll(ctx) {
				ring.Chores = append(ring.Chores, reconnecting)
			}
		})
	}
	observed := make(map[engine.ID]engine.Server, len(ids))
	for i, id := range ids {
		observed[id] = servers[i]
	}
	return observed
}

func each(at engine.Endpoints, ids []engine.ID, ask func(int, client)) {
	var asking sync.WaitGroup
	for i, id := range ids {
		c, _ := clientOf(at, id) // it is one of the members
		asking.Go(func() { ask(i, c) })
	}
	asking.Wait()
}

// seemsWhole reports whether every node that any lists says that it is up, and has nothing left to do.
func seemsWhole(servers []engine.Server) bool {
	up, listed := map[engine.NodeID]engine.Peer{}, map[engine.NodeID]engine.Peer{}
	for _, server := range servers {
		if ring := server.Ring; ring != nil && ring.Phase == engine.Normal && len(ring.Chores) == 0 {
			up[ring.Self] = ring.Peers[ring.Self]
			maps.Copy(listed, ring.Peers)
		}
	}
	return len(up) > 0 && len(up) == len(listed)
}

func (c client) observe(ctx context.Context) (report, engine.Server) {
	var connected atomic.Bool
	r, err := c.report(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	switch {
	case err == nil:
		return r, engine.Server{Contact: engine.Answered}
	case connected.Load():
		return r, engine.Server{Contact: engine.Silent, Error: err.Error()}
	case errors.Is(err, syscall.ECONNREFUSED):
		return r, engine.Server{Contact: engine.Down, Error: "connection refused"}
	default:
		return r, engine.Server{Contact: engine.Unreachable, Error: "it cannot be reached"}
	}
}

func (c client) report(ctx context.Context) (r report, err error) {
	if r.self, err = c.identity(ctx); err != nil {
		return r, err
	}
	if r.bootstrapped, err = c.bootstrapped(ctx); err != nil {
		return r, err
	}
	if r.placement, err = c.placement(ctx); err == nil {
		r.registry, err = c.registry(ctx)
	}
	if err != nil {
		return r, fmt.Errorf("its coordinator or etcd fails: %w", err)
	}
	return r, nil
}

func (r report) ring(namespaces []namespace) *engine.Ring {
	ring := &engine.Ring{Self: r.self.node, Phase: engine.Vacant, Peers: r.placement.peers()}
	own, placed := r.placement.Instances[r.self.node]
	if !placed {
		return ring // though it calls itself bootstrapped
	}
	ring.Phase, ring.Chores = own.phase(), r.registry.chores(namespaces)
	ring.Datasets = []engine.Dataset{{Name: "each shard", Copies: r.placement.ReplicaFactor, ByRack: true}}
	switch {
	case ring.Phase == engine.Normal && own.has(initializing):
		// It serves the shards that it has, though it no longer calls itself bootstrapped.
		ring.Chores = append(ring.Chores, takingShards)
	case ring.Phase == engine.Normal && !r.bootstrapped:
		ring.Phase = engine.Starting
	}
	return ring
}

// Do implements engine.Driver.
func (Driver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	// through has a member's own coordinator make a change.
	through := func(id engine.ID, change func(client, instance) error) error {
		c, err := clientOf(at, id)
		if err != nil {
			return err
		}
		self, err := c.identity(ctx)
		if err != nil {
			return err
		}
		return change(c, newInstance(self, at.Members[id].Rack))
	}
	switch op := op.(type) {
	case engine.Found:
		var instances []instance
		for _, id := range op.Others {
			if err := through(id, func(_ client, other instance) error { instances = append(instances, other); return nil }); err != nil {
				return err
			}
		}
		return through(op.Member, func(c client, self instance) error { return c.found(ctx, shardsOf(at.Spec), append(instances, self)) })
	case engine.Join:
		return through(op.Member, func(c client, self instance) error { return c.join(ctx, self) })
	case engine.Replace:
		return through(op.Member, func(c client, self instance) error { return c.replace(ctx, op.Node, self) })
	case engine.Decommission:
		return through(op.Member, func(c client, _ instance) error { return c.remove(ctx, op.Node) })
	case engine.Settle:
		return through(op.Member, func(c client, _ instance) error { return c.settle(ctx, at, op.Chore) })
	default:
		return fmt.Errorf("an M3DB node cannot %s", op)
	}
}

func (c client) settle(ctx context.Context, at engine.Endpoints, chore string) error {
	namespaces, err := namespacesOf(at.Spec)
	if err != nil {
		return err
	}
	for _, ns := range namespaces {
		switch chore {
		case ns.createChore():
			return c.createNamespace(ctx, ns)
		case ns.openChore():
			return c.openNamespace(ctx, ns)
		}
	}
	return fmt.Errorf("an M3DB node cannot %s", chore)
}
