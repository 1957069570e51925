package valkey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const (
	// proxyDelay is how long kube-proxy may put off a change to a Service, on top of the time that it takes.
	proxyDelay = time.Second
	// maxRouteLag bounds waits for a proxy. It is under the time after which clients give up on a reply.
	maxRouteLag = 2500 * time.Millisecond
	// routeSkew is how far apart the proxies of a quiet cluster follow it. Nothing reports when they have.
	routeSkew = 100 * time.Millisecond
	// catchUpTimeout is how long writes may pause for an heir that then fails to take over.
	catchUpTimeout = 500 * time.Millisecond
	// swapTimeout bounds the swap, and the pause if the operator dies during it.
	swapTimeout = 2 * catchUpTimeout
)

// handOver swaps roles so that a client which retries sees a wait and no error.
//
// Clients go on writing over their open connections until the Service leads to the heir. Only then are writes
// paused. They stay blocked through the swap, are never applied, and are cut off at the end, so that the client
// sends them again and reaches the heir.
func handOver(ctx context.Context, at engine.Endpoints, op engine.Handover, from, to *conn) error {
	heir, err := to.info(ctx)
	if err != nil || heir.primary() {
		return err
	}
	var laggards time.Duration
	if start := time.Now(); at.Service.IsValid() {
		service := at.Members[op.To]
		service.Address = at.Service
		awaitRoute(ctx, service, heir["run_id"])
		time.Sleep(routeSkew)
		laggards = min(proxyDelay+time.Since(start), maxRouteLag) // the slower this node's proxy, the slower the rest
	}

	// An operator that is asked to stop sees the swap through.
	ctx = context.WithoutCancel(ctx)
	address := at.Members[op.To].Address
	err = from.Do(ctx, announce(at.Members[op.From]),
		[]any{"CLIENT", "PAUSE", swapTimeout.Milliseconds(), "WRITE"},
		[]any{"FAILOVER", "TO", address.Addr().String(), address.Port(), "TIMEOUT", catchUpTimeout.Milliseconds()})
	if err == nil {
		err = awaitPromotion(ctx, from, to)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s did not take over: %w", op.To, err), from.Do(ctx, []any{"CLIENT", "UNPAUSE"}))
	}
	// A client whose node lags comes straight back here. Refused, it would spend its retries in a tenth of a second.
	_ = from.disconnect(ctx, laggards) // a primary that was being deleted may be gone already
	return nil
}

// awaitRoute returns once the Service leads to the process, or it is clear that the operator will not see that.
func awaitRoute(ctx context.Context, service engine.Endpoint, process string) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, maxRouteLag, true, func(ctx context.Context) (bool, error) {
		c, err := resp.Dial(ctx, service)
		if err != nil {
			return false, err
		}
		defer c.Close()
		fields, err := (&conn{c}).info(ctx)
		return fields["run_id"] == process, err
	})
}

func awaitPromotion(ctx context.Context, from, to *conn) error {
	// The poll's own context stays off the connections: a command that it cut short would close them.
	return wait.PollUntilContextTimeout(ctx, time.Millisecond, swapTimeout, true, func(context.Context) (bool, error) {
		// The heir is nudged and never awaited: if it has frozen, the primary must still be released in time.
		if err := to.requestAck(); err != nil {
			return false, err
		}
		old, err := from.info(ctx)
		if err == nil && !old.handingOver() && old.primary() {
			err = errors.New("it did not catch up in time")
		}
		return err == nil && !old.handingOver(), err
	})
}

func (c *conn) cancelHandover(ctx context.Context) error {
	fields, err := c.info(ctx)
	if err != nil || !fields.handingOver() {
		return err
	}
	return c.Do(ctx, []any{"FAILOVER", "ABORT"}, []any{"CLIENT", "UNPAUSE"})
}
