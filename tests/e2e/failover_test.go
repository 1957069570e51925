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
	It("that is slow keeps its role", func() {
		ns, _ := withOwnOperator("failover")
		c := ns.NewCluster("cache", "").AwaitReady()
		primary, replicas, history, writer := c.Primary(), c.Replicas(), c.Watch(), c.StartWriter()

		ns.Signal(primary, harness.SIGSTOP)
		expectToStayReplicas(c, replicas)
		ns.Signal(primary, harness.SIGCONT)

		Expect(c.AwaitReady().Primary().Name).To(Equal(primary.Name))
		Expect(writer.Stop()).To(loseNothing())
		Expect(history.Restarts()).To(BeEmpty())
	})
})
