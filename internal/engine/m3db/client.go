package m3db

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	placementPath = "/api/v1/services/m3db/placement"
	namespacePath = "/api/v1/services/m3db/namespace"
	// emptyQueryPath matches no series, and so costs each node one look at its index.
	emptyQueryPath = "/api/v1/query?query=holdfast_no_such_metric"
	// maxReplyBytes is several times the largest placement.
	maxReplyBytes = 16 << 20
)

// transport keeps no connection, as a pod's address passes to other pods. It uses no proxy and follows no redirect.
var transport = &http.Transport{DisableKeepAlives: true}

// object is the JSON of a request.
type object = map[string]any

// status is the code of a reply that is not OK.
type status int

func (s status) Error() string { return fmt.Sprintf("HTTP %d", int(s)) }

// client calls one node and its coordinator.
type client struct {
	address netip.Addr
	// environment keeps the clusters of one etcd apart.
	environment string
}

func clientOf(at engine.Endpoints, id engine.ID) (client, error) {
	endpoint, known := at.Members[id]
	if !known {
		return client{}, fmt.Errorf("%s has no address", id)
	}
	return client{endpoint.Address.Addr(), at.Cluster.String()}, nil
}

// identity is what scripts/start.sh puts in the server's arguments.
type identity struct {
	node engine.NodeID
	// host is the name by which its peers reach it.
	host string
}

func (c client) identity(ctx context.Context) (self identity, err error) {
	arguments, err := c.call(ctx, http.MethodGet, debugPort, "/debug/pprof/cmdline", nil, nil)
	if err != nil {
		return self, err
	}
	for argument := range strings.SplitSeq(string(arguments), "\x00") {
		switch name, value, _ := strings.Cut(argument, "="); name {
		case "id":
			self.node = engine.NodeID(value)
		case "host":
			self.host = value
		}
	}
	if self.node == "" || self.host == "" {
		return self, errors.New("the server does not tell its id")
	}
	return self, nil
}

func (c client) bootstrapped(ctx context.Context) (bool, error) {
	var health struct{ Bootstrapped bool }
	body, err := c.call(ctx, http.MethodGet, healthPort, "/health", nil, nil)
	if err == nil {
		err = json.Unmarshal(body, &health)
	}
	return health.Bootstrapped, err
}

// reachesAll reports whether the coordinator gets an answer from every copy of every shard.
func (c client) reachesAll(ctx context.Context) bool {
	_, err := c.call(ctx, http.MethodGet, coordinatorPort, emptyQueryPath, http.Header{"M3-Read-Consistency-Level": {"all"}}, nil)
	return err == nil
}

// admin calls the coordinator's admin API. Request and reply may each be nil.
func (c client) admin(ctx context.Context, method, path string, request object, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	header := http.Header{"Cluster-Environment-Name": {c.environment}, "Content-Type": {"application/json"}}
	if body, err = c.call(ctx, method, coordinatorPort, path, header, body); err == nil && reply != nil {
		err = json.Unmarshal(body, reply)
	}
	return err
}

func (c client) call(ctx context.Context, method string, port uint16, path string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+netip.AddrPortFrom(c.address, port).String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	response, err := transport.RoundTrip(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err // without the local port, which would change status at every attempt
	}
	if err == nil && response.StatusCode != http.StatusOK {
		var reply struct{ Error string }
		_ = json.Unmarshal(body, &reply) // the code says enough
		err = fmt.Errorf("%w %.300s", status(response.StatusCode), reply.Error)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return body, nil
}
