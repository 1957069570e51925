package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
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

// A replica takes over only the slots that it has heard of, and may have the keys of more.
func TestAPrimaryMayCrashBeforeItsReplicaHasHeardOfItsSlots(t *testing.T) {
	const s = time.Second
	// A member that does not answer holds up the first slots, but not the other shard's replica.
	assigned := func(shard, other string, phase time.Duration) History {
		return History{Young: true, Shards: 2, Events: []Event{
			{Kind: Mend, Then: s}, {Kind: KillOperator, N: 4, Then: s}, {Kind: Unreadable, Group: other, N: 1, Then: 14*s + phase}, {Kind: Mend, Group: shard},
		}}
	}
	moved := func(streams bool, phase time.Duration) History {
		return History{Shards: 1, Streams: streams, Events: []Event{{Kind: Mend, Then: phase}, {Kind: Reshard, N: 1}, {Kind: AwaitMove, Group: "db-1"}}}
	}
	for _, persistence := range []Persistence{Journal, Snapshots, Ephemeral} {
		for phase := time.Duration(0); phase < pingEvery; phase += s {
			for _, h := range []History{assigned("db-0", "db-1", phase), assigned("db-1", "db-0", phase), moved(false, phase), moved(true, phase)} {
				h.Steady, h.Lags, h.Replicas, h.Persistence = true, true, 2, persistence
				gain := h.Events
				for _, crash := range []Event{{Kind: KillServer}, {Kind: KillNode, Then: 15 * s}} {
					for wait := s; wait <= pingEvery; wait += s {
						crash.Group, gain[len(gain)-1].Then = gain[len(gain)-1].Group, wait
						if h.Events = append(slices.Clip(gain), crash); h.Run() != nil {
							t.Error(h.Trace())
						}
					}
				}
			}
		}
	}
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
