// Bench times resizes, rolls, creation and failovers on real pods, and prints a table in Markdown.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/tests/harness"
)

func main() {
	runs := flag.Uint("runs", 5, "how often to take each measurement")
	crashes := flag.Bool("crashes", true, "time failovers too")
	cassandra := flag.Bool("cassandra", false, "time a roll of Cassandra, and nothing else")
	flag.Parse()
	harness.Main("bench", func(ns *harness.Namespace) {
		b := bench{ns: ns, crashes: *crashes, operator: ns.Install(harness.ReadBundle(ns.LoadImages()), harness.OwnNamespace)}
		if *cassandra {
			b.ring(*runs)
			return
		}
		for run := range *runs {
			fmt.Fprintf(os.Stderr, "run %d of %d\n", run+1, *runs)
			b.run(fmt.Sprintf("cache-%d", run))
		}
		fmt.Printf("\nValkey with volumes, on %d CPUs; %d runs\n\n", runtime.NumCPU(), *runs)
		b.print(os.Stdout)
	})
}

type bench struct {
	table
	ns       *harness.Namespace
	operator *harness.Operator
	crashes  bool
}

// Each run has a new cluster, so that no crash meets the kubelet's back-off from an earlier one.
func (b *bench) run(name string) {
	floor := floor(b.ns)
	b.add("Floor: three replicas of a bare StatefulSet replaced in turn", "s", floor.Seconds())

	start := time.Now()
	c := b.ns.NewCluster(name, "resources: {limits: {memory: 256Mi}}").AwaitReady()
	b.add("Creation, until healthy", "s", time.Since(start).Seconds())

	b.resize(c, floor, "More", "384Mi")
	b.resize(c, floor, "Less", "256Mi")
	b.roll(c, c.StartWriter(), floor, "Roll of three pods")
	if b.crashes {
		b.crash(c, "Primary's process killed", func(primary corev1.Pod) func() {
			b.ns.Signal(primary, harness.SIGKILL)
			return func() {} // the kubelet mends it
		})
		b.cutOff(c, "Primary's node cut off", false)
		b.cutOff(c, "Primary's node cut off, with the operator's leader on it", true)
	}

	b.ns.Kubectl("delete", "stc", name, "--cascade=foreground")
	b.shards(name+"-shards", floor)
}

func (b *bench) shards(name string, floor time.Duration) {
	start := time.Now()
	c := b.ns.NewCluster(name, "{shards: 3, replicas: 2}").AwaitReady()
	b.add("Creation of three shards of two", "s", time.Since(start).Seconds())
	b.roll(c, c.StartValkeyGoWriter(), floor, "Roll of three shards of two, under valkey-go")
	b.roll(c, c.StartWriter(), floor, "The same under go-redis")
	b.ns.Kubectl("delete", "stc", name, "--cascade=foreground")
}

func (b *bench) resize(c *harness.Cluster, floor time.Duration, label, limit string) {
	history, start := c.Watch(), time.Now()
	defer history.Stop()
	c.Roll(func() { c.Edit("resources: {limits: {memory: %s}}", limit) })
	took := time.Since(start)
	b.add(label+" memory for three pods", "s", took.Seconds())
	b.add(label+" memory, as a multiple of the floor", "x", took.Seconds()/floor.Seconds())
	b.add(label+" memory: pods restarted", "", float64(len(history.Restarts())))
}

func (b *bench) roll(c *harness.Cluster, writer *harness.Writer, floor time.Duration, label string) {
	start := time.Now()
	c.Roll(c.RequestRestart)
	took, writes := time.Since(start), writer.Stop()
	b.add(label, "s", took.Seconds())
	b.add(label+", as a multiple of the floor", "x", took.Seconds()/floor.Seconds())
	b.add(label+": longest write gap", "ms", float64(writes.LongestGap.Milliseconds()))
	b.add(label+": writes failed", "", float64(writes.Failed))
	b.add(label+": acknowledged writes lost", "", float64(writes.Lost))
}

func (b *bench) cutOff(c *harness.Cluster, label string, withLeader bool) {
	node := c.Primary().Spec.NodeName
	others := b.ns.NodesBut(node)
	if withLeader {
		b.operator.LeadFrom(node, others[0])
	} else {
		b.operator.LeadFrom(others[0], others[1])
	}
	b.crash(c, label, func(corev1.Pod) func() { return b.ns.CutOff(node) })
}

// crash times a fault from just before it is caused, so the figures err on the long side.
func (b *bench) crash(c *harness.Cluster, label string, cause func(primary corev1.Pod) (mend func())) {
	old, writer := c.Primary(), c.StartWriter()
	writer.AwaitMore(200)

	start := time.Now()
	mend := cause(old)
	defer mend()
	c.AwaitWritable()
	took, writes := time.Since(start), writer.Stop()
	mend()
	Expect(c.AwaitReady().Primary().Name).NotTo(Equal(old.Name), "there should have been a failover")

	b.add(label+": until a new connection can write", "s", took.Seconds())
	b.add(label+": a stock client's write gap", "s", writes.LongestGap.Seconds())
	b.add(label+": acknowledged writes lost", "", float64(writes.Lost))
}
