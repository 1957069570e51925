package sim

import (
	"testing"
	"time"
)

// A ring's history takes about as long as several of the others.
func TestRandomRingHistoriesKeepEveryPromise(t *testing.T) {
	runHistories(t, max(*histories/50, 1), RandomRing)
}

// Random histories seldom strike in the very second that a rack's turn ends.
func TestARingRollMayBeStruckAtAnyMoment(t *testing.T) {
	for _, step := range []Kind{Mend, RackStep} {
		for _, strike := range [][]Event{
			{{Kind: Drain, Group: "db-c"}},
			{{Kind: StalePlan, Then: time.Second}, {Kind: Drain, Group: "db-c"}},
			{{Kind: KillOperator, N: 1}},
			{{Kind: Pause, Then: 9 * time.Second}},
		} {
			for second := range 12 {
				h := History{Seed: uint64(second), Ring: Gossiping, Racks: 3, Replicas: 2}
				h.Events = append([]Event{{Kind: step}, {Kind: Edit, Then: time.Duration(second) * time.Second}}, strike...)
				if h.Run() != nil {
					t.Fatal(h.Trace())
				}
			}
		}
	}
}
