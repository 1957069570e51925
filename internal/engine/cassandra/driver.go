package cassandra

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	observeTimeout = 2 * time.Second
	// idleLifetime is how long a cluster's links outlast the last look at it.
	idleLifetime = time.Minute
)

// Driver implements engine.Driver. Its zero value is ready to use.
type Driver struct {
	mu    sync.Mutex
	rings map[types.NamespacedName]*ring
}

// ring is what the driver keeps of one cluster.
type ring struct {
	links  map[linkKey]*link
	pulses pulses
	expiry *time.Timer
}

// linkKey holds all that must be the same for a link to be used again.
type linkKey struct {
	member   engine.ID
	claim    types.UID
	address  netip.AddrPort
	password engine.Password
	tls      bool
}

// linksTo returns a link to each member, and closes the cluster's others.
func (d *Driver) linksTo(at engine.Endpoints) (*ring, map[engine.ID]*link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.rings[at.Cluster]
	if r == nil || !r.expiry.Stop() {
		r = &ring{}
		if d.rings == nil {
			d.rings = map[types.NamespacedName]*ring{}
		}
		d.rings[at.Cluster] = r
	}
	r.expiry = time.AfterFunc(idleLifetime, func() { d.forget(at.Cluster, r) })

	byKey, byMember := map[linkKey]*link{}, map[engine.ID]*link{}
	for id, e := range at.Members {
		key := linkKey{id, e.Claim, e.Address, e.Password, e.TLS != nil}
		byMember[id] = cmp.Or(r.links[key], &link{turn: make(chan struct{}, 1)})
		byKey[key] = byMember[id]
		delete(r.links, key)
	}
	r.closeLinks()
	r.links = byKey
	return r, byMember
}

func (d *Driver) forget(cluster types.NamespacedName, r *ring) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.closeLinks(); d.rings[cluster] == r {
		delete(d.rings, cluster)
	}
}

func (r *ring) closeLinks() {
	for _, l := range r.links {
		go func() {
			l.turn <- struct{}{}
			l.close()
		}()
	}
}

// Observe implements engine.Driver.
func (d *Driver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	r, links := d.linksTo(at)
	datacenter := datacenterOf(at.Spec.Cassandra)

	var mu sync.Mutex
	var looking sync.WaitGroup
	sightings, gossip := map[engine.ID]sighting{}, map[engine.NodeID]map[engine.NodeID]rumour{}
	for id, l := range links {
		looking.Go(func() {
			s, err := use(ctx, l, func(ctx context.Context) sighting { return l.look(ctx, at.Members[id], datacenter) })
			if err != nil {
				s.err = fmt.Errorf("no answer within %s", observeTimeout)
			}
			mu.Lock()
			defer mu.Unlock()
			if sightings[id] = s; s.testimony != nil {
				gossip[s.self] = s.gossip
			}
		})
	}
	looking.Wait()

	now, servers := time.Now(), map[engine.ID]engine.Server{}
	d.mu.Lock()
	defer d.mu.Unlock()
	r.pulses = r.pulses.next(gossip, now)
	for id, s := range sightings {
		servers[id] = s.server(at.Members[id], r.pulses, now)
	}
	return servers
}

// server is all or nothing: a member that ought to serve and cannot be questioned is Silent.
func (s sighting) server(at engine.Endpoint, heard pulses, now time.Time) engine.Server {
	server := engine.Server{Contact: engine.Answered, Job: s.notes.work(noteJob), Transfer: s.notes.transfer(), Ring: &engine.Ring{}}
	ring := server.Ring
	switch {
	case s.notes == nil:
	case s.notes.has(notePioneer) && !s.notes.has(noteDisplaced):
		ring.Phase = engine.Joining // logins may fail until the roles have been copied
	case s.testimony != nil && !s.notes.has(noteDeparted):
		ring.Phase, ring.Self, ring.Schema, ring.Hints = engine.Normal, s.self, s.schema, s.hints
		if own := s.gossip[s.self].phase(); own == "" || own == engine.Leaving || s.leaving() {
			ring.Phase = engine.Leaving
		}
		ring.Peers = heard.peers(s.gossip, s.datacenter, at.Rack != "", now)
		server.Process, server.Release, server.Uptake = strconv.Itoa(s.gossip[s.self].generation), "Cassandra "+s.release, s.uptake(at)
		if ring.Datasets, s.err = s.keyspaces.datasets(s.datacenter); s.err != nil {
			ring.Phase = ""
		}
	case errors.Is(s.err, errPortClosed), s.notes.has(noteDeparted):
		ring.Phase = s.notes.phase()
	}
	if ring.Phase == "" {
		return engine.Server{Contact: engine.Silent, Error: strings.ReplaceAll(s.err.Error(), "\n", "; ")}
	}
	ring.Chores = s.chores(at, ring.Phase)
	return server
}

// Do implements engine.Driver.
func (d *Driver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	member, work := workOf(at, op)
	_, links := d.linksTo(at)
	l := links[member]
	switch {
	case work == nil:
		return fmt.Errorf("a Cassandra ring cannot %s", op)
	case l == nil:
		return fmt.Errorf("%s is not running", member)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	failure, err := use(ctx, l, func(ctx context.Context) error {
		defer func() { l.notes = nil }()
		return work(ctx, l, at.Members[member])
	})
	return cmp.Or(err, failure)
}

type work func(context.Context, *link, engine.Endpoint) error

func workOf(at engine.Endpoints, op engine.Op) (engine.ID, work) {
	switch op := op.(type) {
	case engine.Found:
		if len(at.Spec.Cassandra.AdditionalSeeds) > 0 {
			return op.Member, calling(order(at, "extend", nil, notePioneer))
		}
		return op.Member, calling(order(at, "found", nil, notePioneer))
	case engine.Join:
		return op.Member, calling(order(at, "join", op.Seeds))
	case engine.Replace:
		if address, err := netip.ParseAddr(op.Address); err == nil {
			return op.Member, calling(order(at, "replace "+netip.AddrPortFrom(address, peerPort).String(), op.Seeds, noteUnrepaired))
		}
	case engine.Decommission:
		return op.Member, func(ctx context.Context, _ *link, at engine.Endpoint) error {
			return choreLeave.start(ctx, at, "leave")
		}
	case engine.StartJob:
		return op.Member, calling(append([]string{"start", string(noteJob), string(op.Job.ID)}, callOf(op.Job)...))
	case engine.Settle:
		return op.Member, func(ctx context.Context, l *link, member engine.Endpoint) error {
			return l.settle(ctx, member, datacenterOf(at.Spec.Cassandra), op.Chore)
		}
	}
	return "", nil
}

func calling(call []string) work {
	return func(ctx context.Context, _ *link, at engine.Endpoint) error {
		_, err := run(ctx, at, call...)
		return err
	}
}

// order returns the call that gives a vacant member its order, and the notes that go with that.
func order(at engine.Endpoints, order string, seeds []engine.ID, with ...note) []string {
	var addresses, nodes []string
	for _, seed := range seeds {
		addresses, nodes = append(addresses, at.Members[seed].Address.Addr().String()), append(nodes, string(at.Members[seed].Node))
	}
	// The allocator plans for three copies, and refuses to spread those over two racks.
	if len(at.Spec.Racks) != 2 {
		with = append(with, noteBalance)
	}
	call := []string{"order", order, strings.Join(addresses, " "), string(noteCleanedFor), strings.Join(nodes, " ")}
	for _, name := range with {
		call = append(call, string(name), "yes")
	}
	return call
}
