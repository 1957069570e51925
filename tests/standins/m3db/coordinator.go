package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// reconnectTime is how long a coordinator does without a peer that it failed to reach, though that may be back sooner.
const reconnectTime = 2 * time.Second

// The consistency levels of a read. Any other settles for one copy.
const (
	majority = "majority"
	all      = "all"
)

var errNoNamespace = errors.New("unaggregated namespace is not yet initialized")

func (n *node) coordinatorAPI() http.Handler {
	mux := http.NewServeMux()
	n.handleAdmin(mux)
	mux.Handle("GET /health", serve(func(*http.Request, none) (none, error) { return none{}, nil }))
	mux.Handle("POST /api/v1/json/write", serve(n.serveWrite))
	mux.Handle("GET /api/v1/query", serve(n.serveQuery))
	return mux
}

// name is that of a sample's metric. A series is its name and the value of the tag k, the only other that is kept.
func (s sample) name() string { name, _, _ := strings.Cut(s.Series, " "); return name }

func (n *node) serving() bool {
	state := n.seen()
	return state.Placement != nil && slices.ContainsFunc(slices.Collect(maps.Values(state.Namespaces)), namespace.ready)
}

func (n *node) serveWrite(_ *http.Request, request struct {
	Tags      map[string]string
	Timestamp int64 `json:",string"`
	Value     float64
}) (none, error) {
	if !n.serving() {
		return none{}, errNoNamespace
	}
	p, s := n.seen().Placement, sample{request.Tags["__name__"] + " " + request.Tags["k"], request.Timestamp, request.Value}
	id := s.shard(p.NumShards)
	owners := p.owners(id)
	results := make(chan error, len(owners))
	for _, owner := range owners {
		go func() {
			err := n.ask(owner, "write", s, &none{})
			if state := owner.state(id); err == nil && state != available {
				err = fmt.Errorf("shard %d in host %s not available (%s)", id, owner.ID, strings.ToLower(state))
			}
			results <- err
		}()
	}
	var failures []error
	for asked := range owners {
		if err := <-results; err != nil {
			failures = append(failures, err)
		}
		if asked+1-len(failures) > p.ReplicaFactor/2 {
			return none{}, nil
		}
	}
	return none{}, fmt.Errorf("failed to meet consistency level majority with %d/%d success, errors: %v", len(owners)-len(failures), len(owners), failures)
}

type matrix struct {
	Status string `json:"status"`
	Data   struct {
		Result []series `json:"result"`
	} `json:"data"`
}

type series struct {
	Metric map[string]string `json:"metric"`
	Values [][2]any          `json:"values"`
}

// serveQuery takes the name of a metric, and gives all of its samples whatever range follows.
func (n *node) serveQuery(r *http.Request, _ none) (matrix, error) {
	reply := matrix{Status: "success"}
	if !n.serving() {
		return reply, errNoNamespace
	}
	name, _, _ := strings.Cut(r.FormValue("query"), "[")
	samples, err := n.query(name, cmp.Or(r.Header.Get("M3-Read-Consistency-Level"), n.readLevel))
	values := map[string][][2]any{}
	for s := range samples {
		values[s.Series] = append(values[s.Series], [2]any{s.Time, strconv.FormatFloat(s.Value, 'f', -1, 64)})
	}
	for id, values := range values {
		reply.Data.Result = append(reply.Data.Result, series{map[string]string{"__name__": name, "k": id[len(name)+1:]}, values})
	}
	return reply, err
}

// query asks every instance, and returns as soon as enough available copies of each shard have answered.
func (n *node) query(name, level string) (map[sample]bool, error) {
	p := n.seen().Placement
	if p == nil {
		return nil, errNotInitialized
	}
	type answer struct {
		from    *instance
		samples []sample
		err     error
	}
	answers := make(chan answer, len(p.Instances))
	for _, peer := range p.Instances {
		go func() {
			a := answer{from: peer}
			a.err = n.ask(peer, "query", name, &a.samples)
			answers <- a
		}()
	}
	needed := cmp.Or(map[string]int{majority: p.ReplicaFactor/2 + 1, all: p.ReplicaFactor}[level], 1)
	merged, copies := map[sample]bool{}, make([]int, p.NumShards)
	var failures []error
	for range len(p.Instances) {
		a := <-answers
		if a.err != nil {
			failures = append(failures, fmt.Errorf("error fetching tagged from host %s: %w", a.from.ID, a.err))
			continue
		}
		for _, s := range a.samples {
			merged[s] = true
		}
		for _, s := range a.from.Shards {
			if s.State == available {
				copies[s.ID]++
			}
		}
		if slices.Min(copies) >= needed {
			return merged, nil
		}
	}
	return nil, fmt.Errorf("unable to satisfy consistency requirements: %v", failures)
}

func (n *node) ask(peer *instance, method string, request, reply any) error {
	start := time.Now()
	if until, lost := n.lost.Load(peer.ID); lost && start.Before(until.(time.Time)) {
		return errors.New("no connections to host")
	}
	err := post("http://"+peer.Endpoint+"/"+method, request, reply)
	if err != nil && !errors.As(err, &refusal{}) {
		n.lost.Store(peer.ID, start.Add(reconnectTime))
	}
	return err
}
