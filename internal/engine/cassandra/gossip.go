package cassandra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

// rumour is a row of system_views.gossip_info: what one member has heard of one address.
type rumour struct {
	node                              engine.NodeID
	address, datacenter, rack, status string
	pulse
}

// pulse rises about once a second in a running node. The generation is new with each start.
type pulse struct{ generation, heartbeat int }

func (p pulse) compare(other pulse) int {
	return cmp.Or(cmp.Compare(p.generation, other.generation), cmp.Compare(p.heartbeat, other.heartbeat))
}

func (r rumour) word() string {
	word, _, _ := strings.Cut(r.status, ",")
	return word
}

// phase is empty for a node that has no place, and is taking none.
func (r rumour) phase() engine.Phase {
	switch r.word() {
	case "NORMAL", "shutdown":
		return engine.Normal
	case "LEFT", "removed":
		return ""
	case "LEAVING", "removing":
		return engine.Leaving
	default:
		// Also one that moves, or has yet to say: nothing may be done beside those either.
		return engine.Joining
	}
}

// newest keeps one rumour of each node. One that has changed its address is listed under both for a while.
func newest(rumours []rumour) map[engine.NodeID]rumour {
	byNode := map[engine.NodeID]rumour{}
	for _, r := range rumours {
		if known, listed := byNode[r.node]; r.node != "" && (!listed || r.compare(known.pulse) > 0) {
			byNode[r.node] = r
		}
	}
	return byNode
}

const (
	// mostLag is how many heartbeats a member may trail by, and still count as hearing from a node.
	mostLag = 20
	// mostSilence is how long a node that the operator cannot ask counts as up after its pulse last rose.
	mostSilence = 15 * time.Second
)

// pulses stand in for the members' failure detectors, which only nodetool can read. They hold the highest pulse heard of each node.
type pulses map[engine.NodeID]heard

type heard struct {
	pulse
	// rose is when that was last seen to rise, or the node itself gave it.
	rose time.Time
}

// next returns the pulses after one more look, which gives the gossip of each node that answered.
func (p pulses) next(gossip map[engine.NodeID]map[engine.NodeID]rumour, now time.Time) pulses {
	after := pulses{}
	for _, rumours := range gossip {
		for node, r := range rumours {
			if r.compare(after[node].pulse) >= 0 {
				after[node] = heard{pulse: r.pulse}
			}
		}
	}
	for node, top := range after {
		last, known := p[node]
		switch _, answered := gossip[node]; {
		case answered, known && top.compare(last.pulse) > 0:
			after[node] = heard{top.pulse, now}
		case known:
			after[node] = last
		}
	}
	return after
}

func (p pulses) liveness(r rumour, now time.Time) engine.Liveness {
	top := p[r.node]
	if r.word() == "shutdown" || r.generation != top.generation || top.heartbeat-r.heartbeat > mostLag || now.Sub(top.rose) > mostSilence {
		return engine.Dead
	}
	return engine.Alive
}

// peers turns a member's gossip into its view of the ring.
func (p pulses) peers(gossip map[engine.NodeID]rumour, datacenter string, racked bool, now time.Time) map[engine.NodeID]engine.Peer {
	peers := map[engine.NodeID]engine.Peer{}
	for node, r := range gossip {
		peer := engine.Peer{Phase: r.phase(), Liveness: p.liveness(r, now), Address: r.address, Remote: r.datacenter != datacenter}
		if racked {
			peer.Rack = r.rack
		}
		if peer.Phase != "" {
			peers[node] = peer
		}
	}
	return peers
}

// replication is that column of system_schema.keyspaces.
type replication map[string]string

// keyspaces holds each one's replication, by name.
type keyspaces map[string]replication

const (
	authKeyspace = "system_auth"
	byRack       = "NetworkTopologyStrategy"
)

// systemKeyspaces are the replicated ones that the server makes by itself.
var systemKeyspaces = []string{"system_traces", "system_distributed", authKeyspace}

func (r replication) strategy() string {
	return r["class"][strings.LastIndex(r["class"], ".")+1:]
}

// datacenters are in order of name. There are none but with NetworkTopologyStrategy.
func (r replication) datacenters() []string {
	if r.strategy() != byRack {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(key string) bool { return key == "class" })
}

func (k keyspaces) datasets(datacenter string) (datasets []engine.Dataset, err error) {
	for _, name := range slices.Sorted(maps.Keys(k)) {
		dataset := engine.Dataset{Name: "keyspace " + name, ByRack: k[name].strategy() == byRack}
		dataset.Minor = name != authKeyspace && slices.Contains(systemKeyspaces, name)
		factor := k[name]["replication_factor"]
		if dataset.ByRack {
			factor = k[name][datacenter]
		}
		// What follows a slash is how many of the copies are transient.
		copies, _, _ := strings.Cut(cmp.Or(factor, "0"), "/")
		if dataset.Copies, err = strconv.Atoi(copies); err != nil {
			return nil, fmt.Errorf("the replication factor of %s: %w", dataset.Name, err)
		}
		if dataset.Copies > 0 {
			datasets = append(datasets, dataset)
		}
	}
	return datasets, nil
}
