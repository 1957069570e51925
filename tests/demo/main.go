// Demo upgrades the operator under a live Valkey, and then rolls it. It fails if either does any harm.
package main

import (
	"flag"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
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
	show(ns.Kubectl("get", "stc"))

	step("Upgrade to %s, which renders pods differently", next.CSV.Name)
	operator.Upgrade(next)
	held := cache.AwaitHeld()
	show(ns.Kubectl("get", "stc"))
	show("held: " + strings.Join(held.Changes, "\nheld: "))
	show(fmt.Sprintf("pods restarted: %d", len(history.Restarts())))
	Expect(history.Restarts()).To(BeEmpty(), "the upgrade should restart nothing")

	step("Ask for a restart: kubectl annotate stc cache %s=1", v1alpha1.RestartAnnotation)
	start := time.Now()
	cache.Roll(func() {
		ns.Kubectl("annotate", "stc", "cache", v1alpha1.RestartAnnotation+"=1")
		for i := range pods {
			Eventually(func() int { return len(history.Deleted()) }).Should(BeNumerically(">", i))
			show(fmt.Sprintf("%4.1fs  restarting %s; the primary is %s",
				time.Since(start).Seconds(), history.Deleted()[i], cache.Primary().Name))
		}
	})
	took, writes := time.Since(start), writer.Stop()
	show(ns.Kubectl("get", "stc"))

	step("Result")
	show(fmt.Sprintf("roll time:          %.1f s", took.Seconds()))
	show(fmt.Sprintf("longest write gap:  %d ms", writes.LongestGap.Milliseconds()))
	show(fmt.Sprintf("writes:             %d acknowledged, %d failed, %d lost", writes.Acknowledged, writes.Failed, writes.Lost))
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)), "each pod should restart once")
	Expect(cache.Status().Held).To(BeNil(), "the restart should take the held changes along")
	Expect(writes).To(And(HaveField("Lost", 0), HaveField("Failed", 0)))
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func show(text string) { fmt.Println("    " + strings.ReplaceAll(text, "\n", "\n    ")) }
