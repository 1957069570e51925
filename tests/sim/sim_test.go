package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	histories = flag.Uint64("histories", 10_000, "how many random histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

func TestRandomHistoriesKeepEveryPromise(t *testing.T) { runHistories(t, *histories, Random) }

func runHistories(t *testing.T, count uint64, history func(seed uint64) History) {
	t.Helper()
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a history leaves nothing behind
	var (
		run     atomic.Uint64
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := run.Add(1); n <= count && !t.Failed(); n = run.Add(1) {
				if h := history(*firstSeed + n - 1); h.Run() != nil {
					t.Errorf("-seed=%d -histories=1 shrinks to:\n%s", h.Seed, h.Shrink().Trace())
				}
			}
		})
	}
	workers.Wait()
}

// Random histories seldom strike the very member, in the very second, that has half of a slot.
func TestEitherEndOfAMoveMayBeStruckInTheMiddle(t *testing.T) {
	for _, end := range []string{"db-2", "db-0"} {
		for _, kind := range []Kind{Drain, DeletePod, KillServer, CutNode, KillNode, Unreadable, Restart, Stop} {
			for writes := range uint64(4) {
				h := History{Seed: writes, Steady: true, Shards: 3, Replicas: 2, Events: []Event{
					{Kind: Reshard, N: 1}, {Kind: AwaitMove}, {Kind: kind, Group: end}, {Kind: KillOperator, N: int(writes), Then: 15 * time.Second},
				}}
				if h.Run() != nil {
					t.Error(h.Trace())
				}
			}
		}
	}
}
