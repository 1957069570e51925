// Demo upgrades the operator under a live Valkey, gives that more memory, and then rolls it. It fails if any of it does harm.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

func main() {
	image := flag.String("image", "", "an image of the operator that the nodes have (default: load bin/manager into the lab)")
	flag.Parse()
	harness.Main("demo", func(ns *harness.Namespace) { demo(ns, *image) })
}

func demo(ns *harness.Namespace, image string) {
	if image == "" {
		image = ns.LoadImages()
	}
	bundle := harness.ReadBundle(image)
	next := bundle.Next()

	step("Install %s, as its ClusterServiceVersion describes", bundle.CSV.Name)
	operator := ns.Install(bundle, harness.OwnNamespace)

	step("Create a Valkey cluster, and keep writing to it with a stock go-redis client")
	cache := ns.NewCluster("cache", "resources: {limits: {memory: 256Mi}}").AwaitReady()
	pods, history, writer := cache.Pods(), cache.Watch(), cache.StartWriter()
	holdfast(ns, 0, "status")

	step("Upgrade to %s, which renders pods differently", next.CSV.Name)
	operator.Upgrade(next)
	held := cache.AwaitHeld()
	holdfast(ns, 1, "diff", "cache")
	expectNoRestart(history)

	step("Double the memory limit")
	before, start := maxmemory(cache), time.Now()
	cache.Roll(func() { cache.Edit("resources: {limits: {memory: 512Mi}}") })
	show(fmt.Sprintf("maxmemory: %s -> %s, in %.1f s", before, maxmemory(cache), time.Since(start).Seconds()))
	expectNoRestart(history)
	Expect(maxmemory(cache)).NotTo(Equal(before), "maxmemory should follow the limit")
	Expect(cache.AwaitHeld().Changes).To(Equal(held.Changes), "the edit should release nothing")

	step("Apply what is held")
	start = time.Now()
	cache.Roll(func() { holdfast(ns, 0, "apply-held", "cache", "--wait", "--timeout=5m") })
	took, writes := time.Since(start), writer.Stop()

	step("Result")
	show(fmt.Sprintf("roll time:          %.1f s", took.Seconds()))
	show(fmt.Sprintf("longest write gap:  %d ms", writes.LongestGap.Milliseconds()))
	show(fmt.Sprintf("writes:             %d acknowledged, %d failed, %d lost", writes.Acknowledged, writes.Failed, writes.Lost))
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)), "each pod should restart once")
	Expect(cache.Status().Held).To(BeNil(), "nothing should be held any more")
	Expect(writes).To(And(HaveField("Lost", 0), HaveField("Failed", 0)))
}

// maxmemory asks the primary itself.
func maxmemory(cluster *harness.Cluster) string {
	client := cluster.Client()
	defer client.Close()
	info, err := client.InfoMap(context.Background(), "memory").Result()
	Expect(err).NotTo(HaveOccurred())
	return info["Memory"]["maxmemory_human"]
}

func expectNoRestart(history *harness.History) {
	show(fmt.Sprintf("pods restarted: %d", len(history.Restarts())))
	Expect(history.Restarts()).To(BeEmpty(), "no pod should restart")
}

// holdfast runs the plugin through kubectl, and shows its lines as they come.
func holdfast(ns *harness.Namespace, exitCode int, args ...string) {
	show("$ kubectl holdfast " + strings.Join(args, " "))
	cmd := ns.Plugin(args...)
	output, err := cmd.StdoutPipe()
	Expect(err).NotTo(HaveOccurred())
	cmd.Stderr = cmd.Stdout
	Expect(cmd.Start()).To(Succeed())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		show(lines.Text())
	}
	_ = cmd.Wait() // the exit code says more
	Expect(cmd.ProcessState.ExitCode()).To(Equal(exitCode))
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func show(text string) { fmt.Println("    " + strings.ReplaceAll(text, "\n", "\n    ")) }
