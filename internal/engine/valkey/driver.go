package valkey

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// Driver implements engine.Driver for Valkey and Redis.
type Driver struct{}

// Observe implements engine.Driver.
func (Driver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	return resp.Observe(ctx, at, func(id engine.ID, c *resp.Conn) (engine.Server, error) {
		return (&conn{c}).observe(ctx, at.Members[id], at)
	})
}

func (c *conn) observe(ctx context.Context, endpoint engine.Endpoint, at engine.Endpoints) (engine.Server, error) {
	fields, err := c.info(ctx)
	if err != nil {
		return engine.Server{}, err
	}
	server := fields.server(at)
	if server.Uptake, err = c.uptake(ctx, endpoint.Mounted); err != nil {
		return engine.Server{}, err
	}
	server.Adjusting = fields.switchingLog(endpoint.Config)
	if server.Tap, err = c.tap(ctx, fields, at.Origin); err != nil {
		return engine.Server{}, err
	}
	if fields["aof_last_write_status"] == "err" || fields["rdb_last_bgsave_status"] == "err" {
		// Whether that stops writes depends on the config. PING is refused exactly when they are.
		if err := c.Do(ctx, []any{"PING"}); redis.HasErrorPrefix(err, "MISCONF") {
			server.DiskError = err.Error()
		}
	}
	return server, nil
}

// Do implements engine.Driver.
func (Driver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	with := func(id engine.ID, use func(*conn) error) error {
		return resp.With(ctx, at, id, func(c *resp.Conn) error { return use(&conn{c}) })
	}
	switch op := op.(type) {
	case engine.Promote:
		return with(op.Member, func(c *conn) error { return c.promote(ctx, at.Members[op.Member], op.Process) })
	case engine.Follow:
		return with(op.Member, func(c *conn) error { return c.follow(ctx, at.Members[op.Member], at.Members[op.Primary]) })
	case engine.Handover:
		return with(op.From, func(from *conn) error {
			return with(op.To, func(to *conn) error { return handOver(ctx, at, op, from, to) })
		})
	case engine.CancelHandover:
		return with(op.Member, func(c *conn) error { return c.cancelHandover(ctx) })
	case engine.Disconnect:
		return with(op.Member, func(c *conn) error { return c.disconnect(ctx, 0) })
	case engine.Fence:
		return with(op.Member, func(c *conn) error { return c.fence(ctx, op.On) })
	case engine.Configure:
		return with(op.Member, func(c *conn) error { return c.configure(ctx, op) })
	case engine.OpenTap:
		return with(op.Member, func(c *conn) error { return c.openTap(ctx, at.Members[op.Member], at.Origin) })
	case engine.LatchTap:
		return with(op.Member, func(c *conn) error { return c.latchTap(ctx) })
	default:
		return fmt.Errorf("a Valkey or Redis server cannot %s", op)
	}
}

func (c *conn) promote(ctx context.Context, self engine.Endpoint, process string) error {
	fields, err := c.infoOf(ctx, process)
	if err != nil {
		return err
	}
	return c.replicaOf(ctx, fields, self, []any{"REPLICAOF", "NO", "ONE"})
}

// follow parks the server if primary is the zero Endpoint.
func (c *conn) follow(ctx context.Context, self, primary engine.Endpoint) error {
	fields, err := c.info(ctx)
	if err != nil {
		return err
	}
	replicaOf := []any{"REPLICAOF", "127.0.0.1", 0}
	if primary.Address.IsValid() {
		replicaOf = []any{"REPLICAOF", primary.Address.Addr().String(), primary.Address.Port()}
	}
	if err := c.Do(ctx, announce(self)); err != nil {
		return err
	}
	if err := c.replicaOf(ctx, fields, self, replicaOf); err != nil || !fields.primary() {
		return err
	}
	return c.disconnect(ctx, 0)
}

// announce has a replica tell its primary its address, which a mesh or NAT would otherwise hide.
func announce(self engine.Endpoint) []any {
	return []any{"CONFIG", "SET", "replica-announce-ip", self.Address.Addr().String()}
}

// disconnect closes the clients' connections, and keeps new ones waiting for a while.
// It ends any longer pause, under which a replica shows its link as up and applies nothing.
func (c *conn) disconnect(ctx context.Context, hold time.Duration) error {
	commands := [][]any{{"CLIENT", "KILL", "TYPE", "normal"}, {"CLIENT", "KILL", "TYPE", "pubsub"}, {"CLIENT", "UNPAUSE"}}
	if hold >= time.Millisecond {
		commands = append(commands, []any{"CLIENT", "PAUSE", hold.Milliseconds(), "ALL"})
	}
	return c.Pipe(ctx, commands...)
}

func (c *conn) fence(ctx context.Context, on bool) error {
	replicas := 0
	if on {
		replicas = 1
	}
	return c.Do(ctx, []any{"CONFIG", "SET", "min-replicas-to-write", replicas})
}
