package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	histories = flag.Uint64("histories", 10_000, "how many random histories to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

func TestRandomHistoriesKeepEveryPromise(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a history leaves nothing behind
	var (
		run     atomic.Uint64
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := run.Add(1); n <= *histories && !t.Failed(); n = run.Add(1) {
				if h := Random(*firstSeed + n - 1); h.Run() != nil {
					t.Errorf("-seed=%d -histories=1 shrinks to:\n%s", h.Seed, h.Shrink().Trace())
				}
			}
		})
	}
	workers.Wait()
}
