package valkey

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/wait"

	"holdfast.dev/holdfast/internal/engine"
)

// Valkey 9 and Redis 8.4 can move slots in the background, each with commands of its own.
var (
	valkeyStreams = []any{"CLUSTER", "GETSLOTMIGRATIONS"}
	redisStreams  = []any{"CLUSTER", "MIGRATION", "STATUS", "ALL"}
)

// job holds the fields of one such move.
type job map[string]string

func (j job) failed() bool {
	return slices.Contains([]string{"failed", "cancelled", "canceled"}, j["state"])
}
func (j job) ended() bool { return j.failed() || j["state"] == "success" || j["state"] == "completed" }

// jobs returns the moves that a server remembers, the newest first, and whether it knows the command at all.
func (c *conn) jobs(ctx context.Context, command []any) (jobs []job, known bool, err error) {
	replies, err := c.Client.Do(ctx, command...).Slice()
	if redis.HasErrorPrefix(err, "unknown subcommand") {
		return nil, false, nil
	}
	for _, reply := range replies {
		fields, _ := reply.([]any)
		j := job{}
		for pair := range slices.Chunk(fields[:len(fields)/2*2], 2) {
			j[fmt.Sprint(pair[0])] = fmt.Sprint(pair[1])
		}
		jobs = append(jobs, j)
	}
	return jobs, err == nil, err
}

// streams asks in the words of the server's own flavour.
func (c *conn) streams(ctx context.Context) (jobs []job, known, valkey bool, err error) {
	text, err := c.Client.Info(ctx, "server").Result()
	if err != nil {
		return nil, false, false, err
	}
	command := redisStreams
	if valkey = parseInfo(text)["valkey_version"] != ""; valkey {
		command = valkeyStreams
	}
	jobs, known, err = c.jobs(ctx, command)
	return jobs, known, valkey, err
}

func (c *conn) observeStreams(ctx context.Context, gossip *engine.Gossip) error {
	jobs, known, _, err := c.streams(ctx)
	gossip.Streams, gossip.Streaming = known, slices.ContainsFunc(jobs, func(j job) bool { return !j.ended() })
	return err
}

// stream starts a move, and waits a moment for it, so that one which fails at once says why.
func stream(ctx context.Context, target engine.Endpoint, slots engine.Slots, from, to *conn) error {
	_, _, valkey, err := from.streams(ctx)
	runner := to
	switch {
	case err != nil:
	case valkey:
		runner, err = from, export(ctx, target, slots, from, to)
	default:
		err = to.Do(ctx, withSpans(slots, "CLUSTER", "MIGRATION", "IMPORT"))
	}
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, moveTime, false, func(context.Context) (bool, error) {
		jobs, _, _, err := runner.streams(ctx)
		if slices.ContainsFunc(jobs, func(j job) bool { return !j.ended() }) {
			return false, err
		}
		if len(jobs) > 0 && jobs[0].failed() {
			err = fmt.Errorf("the servers gave up: %s%s", jobs[0]["message"], jobs[0]["last_error"])
		}
		return true, err
	})
	if wait.Interrupted(err) {
		return nil
	}
	return err
}

// export first lets the sender log in as its shard's user. That user can send slots there, and cannot copy the receiver.
func export(ctx context.Context, target engine.Endpoint, slots engine.Slots, from, to *conn) error {
	settings, err := from.Client.ConfigGet(ctx, "masteruser").Result()
	if err != nil {
		return err
	}
	receiver, err := to.Client.ClusterMyID(ctx).Result()
	if err != nil {
		return err
	}
	err = to.Do(ctx, []any{"ACL", "SETUSER", settings["masteruser"], "reset", "on", ">" + string(target.Password), "~*", "&*", "+@all", "-psync", "-sync"})
	if err != nil {
		return err
	}
	return from.Do(ctx, append(withSpans(slots, "CLUSTER", "MIGRATESLOTS", "SLOTSRANGE"), "NODE", receiver))
}

func withSpans(slots engine.Slots, command ...any) []any {
	for _, span := range slots {
		command = append(command, span.First, span.Last)
	}
	return command
}
