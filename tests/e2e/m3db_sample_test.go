//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

var _ = Describe("The M3DB sample", Label("m3db", "slow"), Ordered, func() {
	var (
		ns      *harness.Namespace
		metrics *harness.Cluster
		data    *harness.Writer
	)
	BeforeAll(func() {
		ns, _ = withOwnOperator("m3db-sample")
		metrics = ns.NewSampleM3DB().AwaitReady()
		data = metrics.StartWriter()
		data.AwaitMore(200)
		data.Stop()
	})
	AfterEach(func() { Expect(data.Report()).To(loseNothing()) })

	// In the end, every copy of the data has come from other nodes.
	It("fills each volume again that turns up empty", func() {
		for _, pod := range metrics.Pods() {
			ns.Kubectl("exec", pod.Name, "--", "sh", "-c", "mkdir /var/lib/m3db/.gone && mv /var/lib/m3db/* /var/lib/m3db/.gone")
			metrics.Crash(pod)
			Eventually(func() string { return ns.Kubectl("events") }).Should(ContainSubstring(pod.Name + " takes the place of"))
			metrics.AwaitReady()
		}
	})

	It("comes back from a stop, with every address changed", func() {
		metrics.Edit("stopped: true")
		Eventually(metrics.Pods).Should(BeEmpty())
		metrics.Edit("stopped: false")
		metrics.AwaitReady()
	})

	It("adds a namespace, and restarts nobody", func() {
		history := underWrites(metrics, func() {
			metrics.Edit("m3db: {namespaces: [{name: default, retention: 2d}, {name: month, retention: 30d, resolution: 5m}]}")
		})

		Expect(history.Restarts()).To(BeEmpty())
		Expect(ns.Kubectl("exec", "metrics-a-0", "--", "curl", "-s", "http://127.0.0.1:7201/api/v1/services/m3db/namespace")).
			To(MatchRegexp(`"month":.*"READY"`))
	})

	It("refuses to go below three racks", Label("scaling"), func() {
		history, claims := metrics.Watch(), claimsIn(ns)

		metrics.Edit("racks: [{name: a, zone: zone-a}, {name: b, zone: zone-b}]")

		Expect(metrics.AwaitCondition(v1alpha1.ConditionStalled).Message).To(And(ContainSubstring("spec.racks"), ContainSubstring("three copies")))
		Consistently(history.Deleted).Should(BeEmpty())
		Expect(claimsIn(ns)).To(Equal(claims))
	})

	It("moves to another rack", Label("scaling"), func() {
		history := underWrites(metrics, func() {
			metrics.Edit("racks: [{name: a, zone: zone-a}, {name: b, zone: zone-b}, {name: d, zone: zone-c}]")
		})
		Expect(history.Deleted()).To(ConsistOf("metrics-c-0"))
	})
})
