//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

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
})
