package dragonfly

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// Driver implements engine.Driver.
type Driver struct{}

// conn is a connection to a Dragonfly server.
type conn struct{ *resp.Conn }

// Observe implements engine.Driver.
func (Driver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	var (
		reports = map[engine.ID]report{}
		lock    sync.Mutex
	)
	servers := resp.Observe(ctx, at, func(id engine.ID, c *resp.Conn) (engine.Server, error) {
		r, err := conn{c}.report(ctx)
		if err != nil {
			return engine.Server{}, err
		}
		lock.Lock()
		defer lock.Unlock()
		reports[id] = r
		server := r.server(at)
		server.Uptake = uptake(r, c.Socket, at.Members[id].Mounted)
		return server, nil
	})
	for id, server := range servers {
		if upstream := reports[server.Upstream]; upstream.primary() {
			servers[id] = upstream.correct(server, at.Members[id])
		}
	}
	return servers
}

// Do implements engine.Driver.
func (Driver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	with := func(id engine.ID, use func(conn) error) error {
		return resp.With(ctx, at, id, func(c *resp.Conn) error { return use(conn{c}) })
	}
	switch op := op.(type) {
	case engine.Promote:
		return with(op.Member, func(c conn) error { return c.promote(ctx, op.Process) })
	case engine.Follow:
		return with(op.Member, func(c conn) error { return c.follow(ctx, at, op.Primary) })
	case engine.Handover:
		return with(op.From, func(from conn) error {
			return with(op.To, func(to conn) error { return handOver(ctx, at, op, from, to) })
		})
	case engine.Disconnect:
		return with(op.Member, func(c conn) error { return c.disconnect(ctx) })
	case engine.Configure:
		return with(op.Member, func(c conn) error { return c.configure(ctx, op) })
	default:
		return fmt.Errorf("a Dragonfly server cannot %s", op)
	}
}

func (c conn) promote(ctx context.Context, process string) error {
	r, err := c.report(ctx)
	switch {
	case err != nil:
		return err
	// A promoted replica shows another id, so only this tells that the op is a repeat.
	case r.primary():
		return nil
	case r.process() != process:
		return errors.New("it has restarted since it was chosen")
	}
	if err := c.Do(ctx, []any{"REPLICAOF", "NO", "ONE"}); err != nil {
		return err
	}
	return c.open(ctx)
}

// follow parks the server if primary is empty.
func (c conn) follow(ctx context.Context, at engine.Endpoints, primary engine.ID) error {
	r, err := c.report(ctx)
	if err != nil {
		return err
	}
	// A REPLICAOF that fails leaves a primary writable, so it is parked first.
	if r.primary() || primary == "" {
		if err := c.park(ctx); err != nil {
			return err
		}
	}
	if primary == "" {
		return c.Do(ctx, []any{"REPLICAOF", "NO", "ONE"})
	}
	target, known := at.Members[primary]
	if !known {
		return fmt.Errorf("%s has no address", primary)
	}
	// Repeating it would break the link.
	if r.upstream(at) != primary || !r.connected() {
		if err := c.slowly(ctx, "REPLICAOF", target.Address.Addr().String(), target.Address.Port()); err != nil {
			return err
		}
	}
	return c.open(ctx)
}

// open lets clients and replicas log in. The replicas' user tells whether it has been done, so that comes last.
// A replica is open too: it serves reads, and a takeover must leave nothing more to do.
func (c conn) open(ctx context.Context) error {
	return c.setUsers(ctx, []any{clientUser, "on", "allchannels"}, []any{replicaUser, "on"})
}

// park shuts clients and replicas out. Taking a user's channels away is the one command that closes all its connections.
func (c conn) park(ctx context.Context) error {
	return c.setUsers(ctx,
		[]any{clientUser, "off", "resetchannels"}, []any{replicaUser, "off", "resetchannels"}, []any{replicaUser, "allchannels"})
}

// disconnect closes the clients' connections, and leaves the server as open or parked as it was.
func (c conn) disconnect(ctx context.Context) error {
	return c.setUsers(ctx, []any{clientUser, "resetchannels"}, []any{clientUser, "allchannels"})
}

// setUsers sends its changes in one write, so that the operator cannot die between them.
func (c conn) setUsers(ctx context.Context, changes ...[]any) error {
	var commands [][]any
	for _, change := range changes {
		commands = append(commands, slices.Concat([]any{"ACL", "SETUSER"}, change))
	}
	return c.Pipe(ctx, commands...)
}

// slowly sends a command that may itself wait a second for another server.
func (c conn) slowly(ctx context.Context, command ...any) error {
	return c.Client.WithTimeout(2*resp.ReplyTimeout).Do(ctx, command...).Err()
}
