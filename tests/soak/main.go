// Soak disturbs a cluster on real pods, in a seeded order, under a writer.
// Planned changes must lose nothing. What crashes lose is counted apart.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/tests/harness"
)

func main() {
	duration := flag.Duration("duration", 30*time.Minute, "how long to go on; the last fifth is for crashes")
	seed := flag.Uint64("seed", 0, "the seed of a run whose steps to repeat (default: a new one)")
	flag.Parse()
	if *seed == 0 {
		*seed = rand.Uint64N(1e9) + 1
	}
	fmt.Printf("Soaking for %s with seed %d\n", *duration, *seed)

	harness.Main("soak", func(ns *harness.Namespace) {
		s := soak{ns: ns, random: rand.New(rand.NewPCG(*seed, 0))}
		s.operator = ns.Install(harness.ReadBundle(ns.LoadImages()), harness.OwnNamespace)
		s.cluster = ns.NewCluster("cache", "").AwaitReady()

		planned := s.cluster.StartWriter()
		loseNothing := func() { Expect(planned.Report().Lost).To(BeZero(), "acknowledged writes lost") }
		changes := s.phase(*duration*4/5, s.plannedChanges(), planned, loseNothing)
		plannedWrites := planned.Stop()

		// A crash may lose the newest writes, but none from before this phase.
		s.random = rand.New(rand.NewPCG(*seed, 1))
		exposed := s.cluster.StartWriter()
		crashes := s.phase(*duration/5, s.crashes(), exposed, loseNothing)

		fmt.Printf("\nNo unasked restart.\n%d planned changes: %s\n%d crashes: %s\n", changes, plannedWrites, crashes, exposed.Stop())
	})
}

type soak struct {
	ns       *harness.Namespace
	operator *harness.Operator
	cluster  *harness.Cluster
	random   *rand.Rand
}

// step is one disturbance. It returns a pod for each restart that it calls for.
type step struct {
	name string
	do   func() []corev1.Pod
}

// phase takes steps until the time is up, and returns how many.
func (s *soak) phase(duration time.Duration, steps []step, writer *harness.Writer, check func()) (taken int) {
	for start := time.Now(); time.Since(start) < duration; taken++ {
		step := steps[s.random.IntN(len(steps))]
		fmt.Printf("%6s  %-32s", time.Since(start).Round(time.Second), step.name)
		history := s.cluster.Watch()

		asked := step.do()

		s.cluster.AwaitReady()
		writer.AwaitMore(100)
		fmt.Println(writer.Report())
		check()
		Expect(history.Restarts()).To(Equal(harness.OnceEach(asked...)), "restarts")
		history.Stop()
	}
	return taken
}
