package m3db

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

// placement says which node has which shards. It is the zero value until the ring is founded.
type placement struct {
	Instances     map[engine.NodeID]instance `json:"instances"`
	ReplicaFactor int                        `json:"replicaFactor"`
	NumShards     int                        `json:"numShards"`
	IsSharded     bool                       `json:"isSharded"`
}

type instance struct {
	ID             engine.NodeID `json:"id"`
	IsolationGroup string        `json:"isolationGroup"`
	Zone           string        `json:"zone"`
	Weight         int           `json:"weight"`
	Endpoint       string        `json:"endpoint"`
	Hostname       string        `json:"hostname"`
	Port           int           `json:"port"`
	Shards         []shard       `json:"shards,omitempty"`
}

// shard is one copy. While it moves, it is leaving one instance and initializing on another.
type shard struct {
	ID       int           `json:"id"`
	State    shardState    `json:"state"`
	SourceID engine.NodeID `json:"sourceId,omitempty"`
}

type shardState string

const (
	initializing shardState = "INITIALIZING"
	available    shardState = "AVAILABLE"
	leaving      shardState = "LEAVING"
)

// A node that has been replaced stays in the placement until its successor has its shards: under another id, where nothing listens.
const (
	ghostSuffix   = "-lost"
	ghostEndpoint = "127.0.0.1:1"
)

func newInstance(self identity, rack string) instance {
	return instance{
		ID: self.node, IsolationGroup: rack, Zone: etcdZone, Weight: 100,
		Endpoint: net.JoinHostPort(self.host, strconv.Itoa(rpcPort)), Hostname: self.host, Port: rpcPort,
	}
}

func (i instance) has(state shardState) bool {
	return slices.ContainsFunc(i.Shards, func(s shard) bool { return s.State == state })
}

func (i instance) phase() engine.Phase {
	switch {
	case i.has(available) || len(i.Shards) == 0:
		return engine.Normal
	case i.has(initializing):
		return engine.Joining
	default:
		return engine.Leaving
	}
}

func (p placement) has(node engine.NodeID) bool { return p.Instances[node].ID != "" }

func (p placement) moving() bool {
	for _, i := range p.Instances {
		if i.has(initializing) || i.has(leaving) {
			return true
		}
	}
	return false
}

func (p placement) peers() map[engine.NodeID]engine.Peer {
	if p.Instances == nil {
		return nil
	}
	peers := map[engine.NodeID]engine.Peer{}
	for id, i := range p.Instances {
		if !strings.HasSuffix(string(id), ghostSuffix) {
			peers[id] = engine.Peer{Phase: i.phase(), Liveness: engine.Unwatched, Rack: i.IsolationGroup, Address: i.Endpoint}
		}
	}
	return peers
}

// replaced returns the placement in which heir takes the shards of a node whose volume is lost.
//
// The server has a call for this, which leaves the lost node at its endpoint. That now leads to the heir, which would ask
// itself for each block of each shard, be refused, and retry for some ten seconds each time. So the lost node gets a dead
// endpoint, and with it a new id, as clients keep their connections by id. Its shards must stay, as leaving: without
// them the heir would take the shards for new ones, and start empty if its peers failed to answer.
func (p placement) replaced(node engine.NodeID, heir instance) placement {
	lost := p.Instances[node]
	ghost := lost
	ghost.ID, ghost.Endpoint, ghost.Shards = node+ghostSuffix, ghostEndpoint, nil
	for _, s := range lost.Shards {
		if s.State != initializing {
			ghost.Shards = append(ghost.Shards, shard{ID: s.ID, State: leaving})
		}
		if s.State == available {
			s.State, s.SourceID = initializing, ghost.ID
		}
		if s.State == initializing {
			heir.Shards = append(heir.Shards, s)
		}
	}
	instances := map[engine.NodeID]instance{}
	for id, i := range p.Instances {
		i.Shards = slices.Clone(i.Shards)
		for n := range i.Shards {
			if i.Shards[n].SourceID == node {
				i.Shards[n].SourceID = ghost.ID
			}
		}
		instances[id] = i
	}
	delete(instances, node)
	for _, i := range []instance{ghost, heir} {
		if len(i.Shards) > 0 {
			instances[i.ID] = i
		}
	}
	p.Instances = instances
	return p
}

func (c client) placement(ctx context.Context) (placement, error) {
	var reply struct{ Placement placement }
	switch err := c.admin(ctx, http.MethodGet, placementPath, nil, &reply); {
	case errors.Is(err, status(http.StatusNotFound)) && strings.Contains(err.Error(), "placement does not exist"):
		return placement{}, nil
	case err == nil && len(reply.Placement.Instances) == 0:
		return placement{}, errors.New("the placement names no node")
	default:
		return reply.Placement, err
	}
}

func (c client) found(ctx context.Context, shards int, instances []instance) error {
	err := c.admin(ctx, http.MethodPost, placementPath+"/init", object{"numShards": shards, "replicationFactor": copies, "instances": instances}, nil)
	if errors.Is(err, status(http.StatusConflict)) {
		return nil
	}
	return err
}

// The calls that follow look first, as the server answers a repeated change with an error like any other.

func (c client) join(ctx context.Context, joiner instance) error {
	p, err := c.placement(ctx)
	if err != nil || p.has(joiner.ID) {
		return err
	}
	return c.admin(ctx, http.MethodPost, placementPath, object{"instances": []instance{joiner}}, nil)
}

func (c client) replace(ctx context.Context, node engine.NodeID, heir instance) error {
	p, err := c.placement(ctx)
	switch lost := p.Instances[node]; {
	case err != nil || p.has(heir.ID):
		return err
	case lost.IsolationGroup != heir.IsolationGroup:
		return fmt.Errorf("the placement has no node %s in the rack %s", node, heir.IsolationGroup)
	default:
		return c.admin(ctx, http.MethodPost, placementPath+"/set", object{"placement": p.replaced(node, heir), "confirm": true}, nil)
	}
}

func (c client) remove(ctx context.Context, node engine.NodeID) error {
	// This also stops an empty id, with which the call would delete the whole placement.
	p, err := c.placement(ctx)
	if err != nil || !p.has(node) || p.Instances[node].phase() == engine.Leaving {
		return err
	}
	return c.admin(ctx, http.MethodDelete, placementPath+"/"+url.PathEscape(string(node)), nil, nil)
}
