package valkey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/wait"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// electionTimeout is how long the operator waits for an election. The servers see one through, or give it up, by themselves.
const electionTimeout = 2 * time.Second

// ClusterDriver implements engine.Driver for Valkey and Redis in cluster mode.
type ClusterDriver struct{}

// Observe implements engine.Driver.
func (ClusterDriver) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	book := addressBookOf(at)
	return resp.Observe(ctx, at, func(id engine.ID, connection *resp.Conn) (engine.Server, error) {
		c := &conn{connection}
		server, err := c.observe(ctx, at.Members[id], at)
		if err == nil && !server.Loading {
			server.Gossip, err = c.gossip(ctx, book)
		}
		if server.Gossip != nil && server.Primary {
			err = c.observeStreams(ctx, server.Gossip)
		}
		return server, err
	})
}

// Do implements engine.Driver.
func (ClusterDriver) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	with := func(id engine.ID, use func(*conn) error) error {
		return resp.With(ctx, at, id, func(c *resp.Conn) error { return use(&conn{c}) })
	}
	send := func(id engine.ID, commands ...[]any) error {
		return with(id, func(c *conn) error { return c.Pipe(ctx, commands...) })
	}
	switch op := op.(type) {
	case engine.Meet:
		var commands [][]any
		for _, other := range op.Others {
			address := at.Members[other].Address
			commands = append(commands, []any{"CLUSTER", "MEET", address.Addr().String(), address.Port()})
		}
		return send(op.Member, commands...)
	case engine.Forget:
		if err := send(op.Member, []any{"CLUSTER", "FORGET", string(op.Node)}); !redis.HasErrorPrefix(err, "Unknown node") {
			return err
		}
		return nil // gossip was quicker
	case engine.Reset:
		return send(op.Member, []any{"CLUSTER", "RESET", "HARD"})
	case engine.Flush:
		return with(op.Member, func(c *conn) error { return c.flush(ctx, op.Process) })
	case engine.Replicate:
		return send(op.Member, []any{"CLUSTER", "REPLICATE", string(op.Primary)})
	case engine.Unpark:
		return with(op.Member, func(c *conn) error { return c.unpark(ctx, op.Process) })
	case engine.Handover:
		return with(op.From, func(from *conn) error {
			return with(op.To, func(to *conn) error { return elect(ctx, from, to) })
		})
	case engine.TakeOver:
		return with(op.Member, func(c *conn) error { return c.takeOver(ctx, op) })
	case engine.Assign:
		// A higher epoch wins over any member that remembers who had them before.
		return send(op.Member, withSpans(op.Slots, "CLUSTER", "ADDSLOTSRANGE"), []any{"CLUSTER", "BUMPEPOCH"})
	case engine.Move:
		return with(op.From, func(from *conn) error {
			return with(op.To, func(to *conn) error { return move(ctx, at.Members[op.To], op, from, to) })
		})
	case engine.Concede:
		return send(op.Member, setSlots(op.Slots, "NODE", string(op.Owner))...)
	case engine.Configure:
		return Driver{}.Do(ctx, at, op)
	default:
		return fmt.Errorf("a server in cluster mode cannot %s", op)
	}
}

// unpark undoes what scripts/shard_role.sh has done.
func (c *conn) unpark(ctx context.Context, process string) error {
	if _, err := c.infoOf(ctx, process); err != nil {
		return err
	}
	settings, err := c.Client.ConfigGet(ctx, "masteruser").Result()
	if err != nil {
		return err
	}
	return c.Do(ctx, []any{"ACL", "SETUSER", settings["masteruser"], "on"}, []any{"CONFIG", "SET", "min-replicas-to-write", 0})
}

// flush unparks the server first, as a parked one refuses every write.
func (c *conn) flush(ctx context.Context, process string) error {
	gossip, err := c.gossip(ctx, nil)
	if err != nil {
		return err
	}
	if self := gossip.Nodes[gossip.Self]; len(self.Slots) > 0 || self.Follows != "" {
		return errors.New("it has slots, or is a replica")
	}
	if err := c.unpark(ctx, process); err != nil {
		return err
	}
	return c.Do(ctx, []any{"FLUSHALL", "ASYNC"})
}

// elect has a replica take its primary's place. The primary pauses writes until the replica has them all,
// and afterwards sends its clients there.
func elect(ctx context.Context, from, to *conn) error {
	if heir, err := to.info(ctx); err != nil || heir.primary() {
		return err
	}
	if err := to.Do(ctx, []any{"CLUSTER", "FAILOVER"}); err != nil {
		return err
	}
	if err := to.awaitRole(ctx, true); err != nil {
		return err
	}
	return from.awaitRole(ctx, false)
}

func (c *conn) takeOver(ctx context.Context, op engine.TakeOver) error {
	if _, err := c.infoOf(ctx, op.Process); err != nil {
		return err
	}
	how := "FORCE"
	if op.Unelected {
		how = "TAKEOVER"
	}
	if err := c.Do(ctx, []any{"CLUSTER", "FAILOVER", how}); err != nil {
		return err
	}
	return c.awaitRole(ctx, true)
}

func (c *conn) awaitRole(ctx context.Context, primary bool) error {
	// The poll's own context stays off the connection: a command that it cut short would close that.
	err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, electionTimeout, true, func(context.Context) (bool, error) {
		fields, err := c.info(ctx)
		return fields.primary() == primary, err
	})
	if wait.Interrupted(err) {
		return errors.New("the election has not ended in time")
	}
	return err
}
