//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"holdfast.dev/holdfast/tests/harness"
)

// An operator for all namespaces would compete with every other, and a node's fault reaches every pod on it.
var _ = Describe("An operator for all namespaces", Label("all-namespaces"), Serial, Ordered, func() {
	var (
		home, ns *harness.Namespace
		operator *harness.Operator
	)
	BeforeAll(func() {
		home = newNamespace("operators")
		operator = home.Install(bundle, harness.AllNamespaces)
	})
	BeforeEach(func() { ns = newNamespace("databases") })

	It("holds its changes through an upgrade, and applies them with a restart", Label("freeze"), func() {
		c := ns.NewCluster("cache", "").AwaitReady()
		expectUpgradeHeld(ns, operator, c)
		expectCleanRoll(c, c.RequestRestart)
		Expect(c.Pods()).To(HaveEach(haveNextSetting()))
	})

	DescribeTable("lets the primary's node be drained, its own leader included", Label("nodes", "drain"), func(e profile) {
		c := e.create(ns, "").AwaitReady()
		primary := c.Primary()
		node := primary.Spec.NodeName
		operator.LeadFrom(node, kube.NodesBut(node)[0])
		history, writer := c.Watch(), c.StartWriter()

		uncordon := kube.Cordon(node)
		DeferCleanup(uncordon)
		kube.Drain(node)

		Expect(c.Primary().Name).NotTo(Equal(primary.Name))
		uncordon() // its volume is on that node
		c.AwaitReady()
		Expect(writer.Stop()).To(loseAndFailNothing())
		Expect(history.Restarts()).To(Equal(harness.OnceEach(primary)))
	}, engines)

	It("keeps the only copy of ephemeral data from a drain until there is another", Label("slow"), Label("nodes", "drain"), func(ctx SpecContext) {
		c := ns.NewCluster("cache", "{replicas: 2, storage: {ephemeral: true}}").AwaitReady()
		data, primary, replica := c.Seed(), c.Primary(), c.Replicas()[0]
		Expect(primary.Spec.NodeName).NotTo(Equal(replica.Spec.NodeName))
		server := c.ClientOf(primary)
		DeferCleanup(server.Close)
		DeferCleanup(kube.Cordon(primary.Spec.NodeName))
		DeferCleanup(kube.Cordon(replica.Spec.NodeName))

		By("draining the replica's node, while the primary holds up the next copy")
		Expect(server.ConfigSet(ctx, "repl-diskless-sync-delay", "3600").Err()).To(Succeed())
		kube.Drain(replica.Spec.NodeName)
		Eventually(c.Replication).WithArguments(primary).Should(HaveKeyWithValue("slave0", ContainSubstring("state=wait_bgsave")))
		Consistently(func() error {
			return kube.SubResource("eviction").Create(ctx, primary.DeepCopy(), &policyv1.Eviction{})
		}).Should(Satisfy(apierrors.IsTooManyRequests))

		By("letting the copy through, and draining the primary's node")
		Expect(server.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err()).To(Succeed())
		kube.Drain(primary.Spec.NodeName)

		c.AwaitReady()
		Expect(data.Report()).To(loseNothing())
	})

	It("does not fail over a primary that it alone cannot reach", Label("nodes", "failover"), func() {
		c := ns.NewCluster("cache", "").AwaitReady()
		primary, replicas := c.Primary(), c.Replicas()
		others := kube.NodesBut(primary.Spec.NodeName)
		operator.LeadFrom(others[0], others[1])
		writer := c.StartWriter()

		for _, pod := range operator.Pods() {
			route := func(verb string) {
				kube.OnNode(primary.Spec.NodeName, "ip", "route", verb, "blackhole", pod.Status.PodIP)
			}
			route("add")
			DeferCleanup(route, "delete")
		}

		expectToStayReplicas(c, replicas)
		Expect(c.Status().Members).To(ContainElement(And(HaveField("Name", primary.Name), HaveField("Ready", false))), "it did lose sight")
		Expect(writer.Stop()).To(loseAndFailNothing())
	})

	It("replaces a primary that is cut off with its node and the leader, and fences it", Label("nodes", "failover"), func(ctx SpecContext) {
		c := ns.NewCluster("cache", "auth: {disabled: true}").AwaitReady()
		data, old := c.Seed(), c.Primary()
		node := old.Spec.NodeName
		operator.LeadFrom(node, kube.NodesBut(node)[0])
		history := c.Watch()
		writeToOld := func() string { return kube.OnNode(node, "valkey-cli", "-h", old.Status.PodIP, "SET", "stranded", "1") }

		reconnect := kube.CutOff(node)
		DeferCleanup(reconnect)
		writeToOld()

		c.AwaitWritable()
		Expect(writeToOld()).To(HavePrefix("NOREPLICAS"))
		successor, later := c.Primary(), c.StartWriter()
		Expect(successor.Name).NotTo(Equal(old.Name))

		reconnect()

		Expect(c.AwaitReady().Primary().Name).To(Equal(successor.Name))
		Expect(later.Stop()).To(loseAndFailNothing())
		Expect(data.Report()).To(loseNothing())
		deposed := c.ClientOf(old)
		DeferCleanup(deposed.Close)
		Expect(deposed.Exists(ctx, "stranded").Result()).To(BeZero(), "the successor's data wins")
		Expect(history.Restarts()).To(BeEmpty())
	})
})
