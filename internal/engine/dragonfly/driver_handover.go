package dragonfly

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

const (
	// proxyDelay is how long kube-proxy may put off a change to a Service. Nothing reports when every node has it.
	proxyDelay = time.Second
	// maxRouteLag bounds the wait for the proxies. With the takeover, it is the time after which clients give up on a reply.
	maxRouteLag = 2 * time.Second
	// takeoverSeconds is how long the primary may stay locked for an heir that lags. The server counts nothing finer.
	takeoverSeconds = 1
)

// handOver has the heir take over, which ends the old primary's process.
//
// Clients go on writing over their open connections until every proxy leads to the heir, where new connections wait.
// The takeover then locks the old primary, which answers LOADING and applies nothing. Its clients are cut off at once,
// so that their next try reaches the heir.
func handOver(ctx context.Context, at engine.Endpoints, op engine.Handover, from, to conn) error {
	heir, err := to.report(ctx)
	if err != nil || heir.primary() {
		return err
	}
	// REPLTAKEOVER would also say OK to a server that has restarted, and is empty.
	if server := heir.server(at); server.Upstream != op.From || !server.Linked {
		return fmt.Errorf("%s no longer streams from %s", op.To, op.From)
	}
	// Its first command logs in, which a locked server refuses.
	if err := from.Do(ctx, []any{"PING"}); err != nil {
		return err
	}
	hold := maxRouteLag + takeoverSeconds*time.Second
	if err := to.Do(ctx, []any{"CLIENT", "PAUSE", hold.Milliseconds(), "WRITE"}); err != nil {
		return err
	}
	if at.Service.IsValid() {
		awaitProxies(ctx, at, op.To)
	}

	// An operator that is asked to stop sees the takeover through.
	ctx = context.WithoutCancel(ctx)
	if err := takeOver(ctx, from, to); err != nil {
		return errors.Join(fmt.Errorf("%s did not take over: %w", op.To, err), to.Do(ctx, []any{"CLIENT", "UNPAUSE"}))
	}
	return to.Do(ctx, []any{"CLIENT", "UNPAUSE"})
}

// awaitProxies waits until this node's proxy leads to a replica, which can only be the heir, and then for the slowest other.
func awaitProxies(ctx context.Context, at engine.Endpoints, heir engine.ID) {
	service, start := at.Members[heir], time.Now()
	service.Address = at.Service
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, maxRouteLag, true, func(ctx context.Context) (bool, error) {
		c, err := resp.Dial(ctx, service)
		if err != nil {
			return false, err
		}
		defer c.Close()
		r, err := conn{c}.report(ctx)
		return r.connected(), err
	})
	time.Sleep(min(proxyDelay, maxRouteLag-time.Since(start)))
}

func takeOver(ctx context.Context, from, to conn) error {
	done := make(chan error, 1)
	go func() { done <- to.slowly(ctx, "REPLTAKEOVER", takeoverSeconds) }()
	for {
		ended := len(done) > 0
		// DBSIZE stands for any client's command. A primary that has exited has closed its connections itself.
		switch err := from.Do(ctx, []any{"DBSIZE"}); {
		case redis.HasErrorPrefix(err, "LOADING"):
			_ = from.disconnect(ctx)
			return <-done
		case err != nil, ended:
			return <-done
		}
	}
}
