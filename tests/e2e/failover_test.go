//go:build e2e

package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/tests/harness"
)

// longerThanFailover is more than the silence after which a primary that is cut off is replaced.
const longerThanFailover = 12 * time.Second

func expectToStayReplicas(c *harness.Cluster, replicas []corev1.Pod) {
	GinkgoHelper()
	Consistently(func(g Gomega) {
		for _, replica := range replicas {
			g.Expect(c.Replication(replica)).To(HaveKeyWithValue("role", "slave"), replica.Name)
		}
	}, longerThanFailover).Should(Succeed())
}

var _ = Describe("A primary", Label("failover"), func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
	)
	BeforeEach(func() { ns, operator = withOwnOperator("failover") })

	DescribeTable("whose process is killed is replaced, and returns as a replica", func(spec string) {
		c := ns.NewCluster("cache", spec).AwaitReady()
		data, primary, history, writer := c.Seed(), c.Primary(), c.Watch(), c.StartWriter()

		c.Crash(primary)

		writer.AwaitMore(100)
		Expect(c.AwaitReady().Primary().Name).NotTo(Equal(primary.Name))
		Expect(data.Report()).To(loseNothing())
		Expect(data.MissingFrom(primary)).To(BeZero())
		Expect(history.Restarts()).To(Equal(harness.OnceEach(primary)))
		GinkgoWriter.Println("writes:", writer.Stop())
	},
		Entry("on Valkey", ""),
		Entry("on Redis", Label("redis"), "{engine: Redis, image: '"+harness.RedisImage+"'}"),
	)

	It("that is slow keeps its role", func() {
		c := ns.NewCluster("cache", "").AwaitReady()
		primary, replicas, history, writer := c.Primary(), c.Replicas(), c.Watch(), c.StartWriter()

		ns.Signal(primary, harness.SIGSTOP)
		expectToStayReplicas(c, replicas)
		ns.Signal(primary, harness.SIGCONT)

		Expect(c.AwaitReady().Primary().Name).To(Equal(primary.Name))
		Expect(writer.Stop()).To(loseNothing())
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("that is deleted hands over first", func() {
		c := ns.NewCluster("cache", "").AwaitReady()
		primary, history, writer := c.Primary(), c.Watch(), c.StartWriter()

		c.DeletePod(primary)

		Expect(c.AwaitReady().Primary().Name).NotTo(Equal(primary.Name))
		Expect(writer.Stop()).To(loseAndFailNothing())
		Expect(history.Restarts()).To(Equal(harness.OnceEach(primary)))
	})

	It("that comes back empty while the operator is paused is a source for nobody", func() {
		c := ns.NewCluster("cache", "storage: {ephemeral: true}").AwaitReady()
		data, primary, replicas := c.Seed(), c.Primary(), c.Replicas()

		resume := operator.Pause()
		c.Crash(primary)
		Eventually(data.MissingFrom).WithArguments(primary).Should(BeNumerically(">", 0), "it is back, with no data")
		Consistently(func(g Gomega) {
			for _, replica := range replicas {
				g.Expect(data.MissingFrom(replica)).To(BeZero(), replica.Name)
			}
		}).Should(Succeed())
		resume()

		c.AwaitReady()
		Expect(data.Report()).To(loseNothing())
	})

	It("with no replicas comes back by itself, with no operator", func() {
		c := ns.NewCluster("cache", "replicas: 1").AwaitReady()
		data := c.Seed()
		operator.Stop()

		By("losing its pod")
		c.DeletePod(c.Pod("cache-0"))
		c.AwaitWritable()
		Expect(data.Report()).To(loseNothing())

		By("losing its process")
		c.Crash(c.Pod("cache-0"))
		c.AwaitWritable()
		Expect(data.Report()).To(loseNothing())
	})
})
