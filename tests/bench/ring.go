package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/tests/harness"
)

// ring sets a roll of Cassandra against the time that its pods take to stop and start. The rest is the operator's.
func (b *bench) ring(runs uint) {
	// This shortens joins alone. A restart takes the waits that it would anywhere.
	c := b.ns.NewCassandra("ring", "-Dcassandra.ring_delay_ms=5000", "replicas: 1\n"+harness.ThreeRacks).AwaitReady()
	for run := range runs {
		fmt.Fprintf(os.Stderr, "run %d of %d\n", run+1, runs)
		writer, history, start := c.StartWriter(), c.Watch(), time.Now()
		Expect(c.Run("action: Restart").Status).To(Equal(metav1.ConditionTrue))
		took, writes := time.Since(start), writer.Stop()
		Expect(history.Restarts()).To(Equal(harness.OnceEach(c.AwaitReady().Pods()...)))
		history.Stop()

		b.add("Roll of three racks of one", "s", took.Seconds())
		b.add("The pods' own stops and starts", "s", history.Downtime().Seconds())
		b.add("Roll, as a multiple of those", "x", took.Seconds()/history.Downtime().Seconds())
		b.add("QUORUM writes failed", "", float64(writes.Failed))
		b.add("Acknowledged writes lost", "", float64(writes.Lost))
	}
	fmt.Printf("\nCassandra, on %d CPUs; %d runs\n\n", runtime.NumCPU(), runs)
	b.print(os.Stdout)
}
