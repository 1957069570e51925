package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pollInterval stands in for a watch of etcd.
	pollInterval = 250 * time.Millisecond
	// loadTime is how long a node takes to read its volume.
	loadTime = 500 * time.Millisecond
	// refusedStreamTime is what it costs to ask for a shard at an endpoint that answers, and does not have it.
	// The real server retries that for about ten seconds for each block of each shard.
	refusedStreamTime = 5 * time.Minute
)

var (
	errNotInitialized  = errors.New("database is not yet initialized")
	errNotBootstrapped = errors.New("node is not bootstrapped")
)

type node struct {
	id        string
	store     store
	volume    *volume
	readLevel string
	// tick is how long it takes to make new shards durable.
	tick time.Duration

	state  atomic.Pointer[shared]
	loaded atomic.Bool
	// lost holds, for each peer that could not be reached, when it will be tried again.
	lost sync.Map
}

// seen is the shared state as this node last read it. It must not be changed.
func (n *node) seen() shared {
	if state := n.state.Load(); state != nil {
		return *state
	}
	return shared{}
}

// follow keeps up with etcd, loads the volume once there is a placement and a namespace, and takes the shards that it is given.
func (n *node) follow() {
	go func() {
		for range time.Tick(pollInterval) {
			if state, _, err := n.store.read(); err == nil {
				n.state.Store(&state)
			}
		}
	}()
	for errors.Is(n.bootstrapped(), errNotInitialized) {
		time.Sleep(pollInterval)
	}
	time.Sleep(loadTime)
	n.loaded.Store(true)
	for range time.Tick(pollInterval) {
		if n.bootstrapped() == nil {
			continue
		}
		if err := n.takeShards(); err != nil {
			log.Println("bootstrap:", err)
		}
	}
}

// bootstrapped is nil outside the placement too, and for an empty volume under an id that has shards.
func (n *node) bootstrapped() error {
	state := n.seen()
	switch {
	case state.Placement == nil || len(state.Namespaces) == 0:
		return errNotInitialized
	case !n.loaded.Load(),
		slices.ContainsFunc(state.Placement.Instances[n.id].shards(), func(s shard) bool { return s.State == initializing }):
		return errNotBootstrapped
	}
	return nil
}

func (n *node) takeShards() error {
	// By then, every coordinator sends this node the shards' new writes.
	time.Sleep(n.tick)
	state := n.seen()
	if state.Placement == nil {
		return errNotInitialized
	}
	for _, s := range state.Placement.Instances[n.id].shards() {
		if s.State == initializing && s.SourceID != "" {
			if err := n.stream(state.Placement, s.ID); err != nil {
				return err
			}
		}
	}
	_, err := n.writePlacement(func(state *shared) error {
		if state.Placement == nil {
			return errNotInitialized
		}
		state.Placement.markAvailable(state.Placement.Instances[n.id])
		return nil
	})
	return err
}

// stream merges the copies of a shard that its other owners have, of which a majority must answer.
func (n *node) stream(p *placement, id int) error {
	answered := 0
	for _, peer := range p.owners(id) {
		if peer.ID == n.id {
			continue
		}
		var samples []sample
		switch err := n.ask(peer, "stream", id, &samples); {
		case err == nil:
			answered++
		case errors.As(err, &refusal{}) && peer.Endpoint == p.Instances[n.id].Endpoint:
			time.Sleep(refusedStreamTime)
		}
		if err := n.volume.add(samples...); err != nil {
			return err
		}
	}
	if answered <= p.ReplicaFactor/2 {
		return fmt.Errorf("only %d peers answer for shard %d", answered, id)
	}
	return nil
}

func (n *node) healthAPI() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"ok":true,"status":"up","bootstrapped":%t}`, n.bootstrapped() == nil)
	})
	bootstrapped := func(w http.ResponseWriter, _ *http.Request) {
		if err := n.bootstrapped(); err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprintf(w, `{"error":{"message":"Error({Type:INTERNAL_ERROR Message:%s})","data":{"type":"INTERNAL_ERROR","message":%[1]q}}}`, err)
			return
		}
		fmt.Fprint(w, "{}")
	}
	mux.HandleFunc("/bootstrapped", bootstrapped)
	mux.HandleFunc("/bootstrappedinplacementornoplacement", func(w http.ResponseWriter, r *http.Request) {
		switch state, _, err := n.store.read(); {
		case err != nil:
			<-r.Context().Done()
		case state.Placement == nil:
			fmt.Fprint(w, "{}")
		default:
			bootstrapped(w, r)
		}
	})
	return mux
}

// peerAPI stands in for the real server's RPC. A node serves the shards of its own id, whatever id the caller has for it.
func (n *node) peerAPI() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /write", serve(func(_ *http.Request, s sample) (none, error) {
		if p := n.seen().Placement; p == nil || p.Instances[n.id].state(s.shard(p.NumShards)) == "" {
			return none{}, errors.New("not responsible for shard")
		}
		return none{}, n.volume.add(s)
	}))
	mux.Handle("POST /stream", serve(func(_ *http.Request, id int) ([]sample, error) {
		return n.read(func(_ sample, shard int) bool { return shard == id }, id)
	}))
	mux.Handle("POST /query", serve(func(_ *http.Request, series string) ([]sample, error) {
		return n.read(func(s sample, _ int) bool { return s.name() == series })
	}))
	return mux
}

// read returns the samples that match, of the shards that this node serves. It fails unless those include the needed ones.
func (n *node) read(match func(s sample, shard int) bool, needed ...int) ([]sample, error) {
	p := n.seen().Placement
	if p == nil || !n.loaded.Load() {
		return nil, errNotBootstrapped
	}
	serves := func(id int) bool {
		state := p.Instances[n.id].state(id)
		return state == available || state == leaving
	}
	if slices.ContainsFunc(needed, func(id int) bool { return !serves(id) }) {
		return nil, errors.New("shard is not yet bootstrapped to read")
	}
	return n.volume.find(func(s sample) bool { id := s.shard(p.NumShards); return match(s, id) && serves(id) }), nil
}
