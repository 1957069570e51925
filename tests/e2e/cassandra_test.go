//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
	"holdfast.dev/holdfast/tests/secrets"
)

const (
	// cassandraPatience bounds a wait for something that takes a JVM's start or a stream.
	cassandraPatience = 10 * time.Minute
	oneInEachZone     = "replicas: 1\n" + harness.ThreeRacks
)

// withLogSidecar is a release that changes a default and adds a container.
func withLogSidecar() harness.Bundle {
	return bundle.NextWith(`spec: {containers: [{name: db, env: [{name: ` + harness.NextSetting + `, value: UTC}]}, {
  name: log, image: ` + harness.ValkeyImage + `, command: [sh, -c, "trap exit TERM; tail -F /logs/system.log & wait"],
  volumeMounts: [{name: logs, mountPath: /logs}], securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}`)
}

func succeed() OmegaMatcher { return HaveField("Status", metav1.ConditionTrue) }

func expectStockSuperuserShutOut(c *harness.Cluster) {
	GinkgoHelper()
	c.Admin().Close() // the Service works
	Expect(c.LogIn("cassandra", "cassandra")).Error().To(MatchError(ContainSubstring("not permitted to log in")))
}

// blind makes the operator's reads of the ring fail, on every member, until what it returns is called.
func blind(c *harness.Cluster) (restore func()) {
	c.CQL("ALTER ROLE 'holdfast-dc1' WITH SUPERUSER = false")
	Eventually(func() []v1alpha1.Member { return c.Get().Status.Members }).Should(ContainElement(HaveField("WaitingFor", "Server")))
	return func() { c.CQL("ALTER ROLE 'holdfast-dc1' WITH SUPERUSER = true") }
}

func conditionsOf(c *harness.Cluster) func() []metav1.Condition {
	return func() []metav1.Condition { return c.Get().Status.Conditions }
}

func say(pattern string) OmegaMatcher {
	return ContainElement(And(HaveField("Type", v1alpha1.ConditionReady), HaveField("Message", MatchRegexp(pattern))))
}

var _ = Describe("Cassandra in three racks", Label("cassandra"), Ordered, Serial, func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
		orders   *harness.Cluster
		writer   *harness.Writer
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("cassandra")
		orders = ns.NewCassandra("orders", harness.HastyCassandra, oneInEachZone).AwaitReady()
		writer = orders.StartWriter()
	})
	expectOneRoll := func(roll func()) {
		GinkgoHelper()
		pods, history := orders.Pods(), orders.Watch()
		roll()
		Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
		Expect(history.MostRacksDown()).To(Equal(1))
		writer.AwaitMore(1)
		writes := writer.Report()
		GinkgoWriter.Println("writes:", writes)
		Expect(writes).To(loseNothing())
	}

	It("shuts the stock superuser out", Label("quick"), func() { expectStockSuperuserShutOut(orders) })

	It("holds a new default and a sidecar, and cleans up meanwhile", Label("quick"), func() {
		history := orders.Watch()
		operator.Upgrade(withLogSidecar())

		Expect(orders.AwaitHeld().Changes).To(ContainElements(ContainSubstring(harness.NextSetting), ContainSubstring("log")))
		Expect(orders.Run("action: Cleanup")).To(succeed())
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("applies them with a Restart task, one rack at a time, and loses no write", Label("quick"), func() {
		expectOneRoll(func() { Expect(orders.Run("action: Restart")).To(succeed()) })

		Expect(orders.AwaitReady().Pods()).To(HaveEach(And(haveNextSetting(), HaveField("Spec.Containers", HaveLen(2)))))
		Expect(orders.Status().Held).To(BeNil())
	})

	It("restarts no pod while it cannot read the ring, and names the member", Label("slow"), func() {
		expectOneRoll(func() {
			history, restore := orders.Watch(), blind(orders)
			orders.Roll(func() {
				orders.RequestRestart()
				Eventually(conditionsOf(orders)).Should(say(`orders-[abc]-0.*gossip_info`))
				Consistently(history.Restarts, 10*time.Second).Should(BeEmpty())
				restore()
			})
		})
	})

	It("redoes no pod when a roll is paused and the operator is killed", Label("slow"), func() {
		expectOneRoll(func() {
			history := orders.Watch()
			orders.Roll(func() {
				orders.RequestRestart()
				Eventually(history.Deleted).Should(HaveLen(1))
				orders.Edit("rollout: {paused: true}")
				Eventually(orders.Pods, cassandraPatience).Should(And(HaveLen(3), HaveEach(Satisfy(harness.IsReady))))
				Consistently(history.Deleted, 10*time.Second).Should(HaveLen(1))
				orders.Edit("rollout: {paused: false}")
				Eventually(history.Deleted).Should(HaveLen(2))
				operator.Kill()
			})
		})
	})

	It("makes a drain of another zone wait for the rack that is rolling", Label("slow"), func() {
		history := orders.Watch()
		orders.Roll(func() {
			orders.RequestRestart()
			Eventually(history.Deleted).Should(HaveLen(1))
			other := orders.Pods()[slices.IndexFunc(orders.Pods(), harness.IsReady)]
			// A drain is a cordon and this, which leaves the node to other specs.
			Eventually(func() error { return ns.Evict(other) }, cassandraPatience).Should(Succeed())
		})
		Expect(history.MostRacksDown()).To(Equal(1))
		Expect(writer.Report()).To(loseNothing())
	})

	DescribeTable("runs maintenance with no restart", Label("slow"), func(task string) {
		history := orders.Watch()
		Expect(orders.Run("%s", task)).To(succeed())
		Expect(history.Restarts()).To(BeEmpty())
	},
		Entry("Flush", "{action: Flush, args: {keyspace: shop, tables: orders}}"),
		Entry("Compact", "{action: Compact, args: {keyspace: shop}}"),
		Entry("UpgradeSSTables", "{action: UpgradeSSTables, args: {keyspace: shop, all: 'true'}}"),
		Entry("Repair", "{action: Repair, args: {keyspace: shop}}"),
	)

	It("takes each snapshot once though the operator is killed, and overwrites none", Label("slow"), func() {
		const snapshot = "{action: Snapshot, args: {keyspace: shop, tables: orders, tag: nightly}}"
		task := orders.StartTask(snapshot)
		Eventually(func() string {
			return ns.Kubectl("exec", "orders-a-0", "-c", "db", "--", "ls", "/var/lib/cassandra/holdfast")
		}).Should(ContainSubstring("snapshot"))
		operator.Kill()

		Expect(orders.AwaitTask(task)).To(succeed())
		Expect(orders.Run(snapshot)).To(And(Not(succeed()), HaveField("Message", ContainSubstring("already"))))
		for _, pod := range orders.Pods() {
			Expect(orders.Nodetool(pod.Name, "listsnapshots")).To(MatchRegexp(`nightly +shop +orders`))
		}
	})

	It("fails a task with the server's own words", Label("slow"), func() {
		Expect(orders.Run("{action: Compact, args: {keyspace: nothing}}")).To(And(Not(succeed()), HaveField("Message", ContainSubstring("nothing"))))
	})

	It("comes back with every address changed", Label("slow"), func() {
		writer.Stop()
		before := orders.Pods()
		orders.Edit("stopped: true")
		Eventually(orders.Pods, cassandraPatience).Should(BeEmpty())
		orders.Edit("stopped: false")

		for i, pod := range orders.AwaitReady().Pods() {
			Expect(pod.Status.PodIP).NotTo(Equal(before[i].Status.PodIP))
		}
		Expect(writer.Report()).To(loseNothing())
		expectStockSuperuserShutOut(orders)
	})
})

var _ = Describe("Cassandra, while an operator change is held", Label("cassandra", "slow"), Ordered, Serial, func() {
	var (
		ns       *harness.Namespace
		orders   *harness.Cluster
		writer   *harness.Writer
		original *harness.History
	)
	BeforeAll(func() {
		var operator *harness.Operator
		ns, operator = withOwnOperator("cassandra-size")
		orders = ns.NewCassandra("orders", harness.HastyCassandra, "replicas: 3").AwaitReady()
		writer, original = orders.StartWriter(), orders.Watch()
		operator.Upgrade(withLogSidecar())
		orders.AwaitHeld()
	})
	claimOf := func(pod string) *corev1.PersistentVolumeClaim {
		return harness.Fetch(ns, "data-"+pod, &corev1.PersistentVolumeClaim{})
	}
	expectUndisturbed := func() {
		GinkgoHelper()
		Expect(orders.AwaitReady().Pods()).To(HaveEach(Not(haveNextSetting())))
		Expect(original.Restarts()).NotTo(Or(HaveKey("orders-1"), HaveKey("orders-2")))
		writer.AwaitMore(1)
		Expect(writer.Report()).To(loseNothing())
	}

	It("refuses to shrink below the replication factor", func() {
		orders.Edit("replicas: 2")
		Expect(orders.AwaitCondition(v1alpha1.ConditionStalled)).To(And(HaveField("Reason", "ReplicationFactor"), HaveField("Message", ContainSubstring("3 copies"))))
		orders.Edit("replicas: 3")
		expectUndisturbed()
	})

	It("grows, and then drops what the new member has taken", func() {
		orders.Edit("replicas: 4")
		expectUndisturbed()
		newcomer := claimOf("orders-3").Annotations["holdfast.dev/node"]
		Expect(newcomer).NotTo(BeEmpty())
		for _, pod := range orders.Pods()[:3] {
			Eventually(func() string {
				return ns.Kubectl("exec", pod.Name, "--", "cat", "/var/lib/cassandra/holdfast/cleaned-for")
			}, cassandraPatience).Should(ContainSubstring(newcomer))
		}
		expectUndisturbed()
	})

	It("keeps a volume until it sees that its member has left, and takes a member that is wanted again in afresh", func() {
		pod, claim := orders.Pod("orders-3"), claimOf("orders-3")
		orders.Edit("replicas: 3")
		Eventually(func() string { return ns.Kubectl("exec", pod.Name, "--", "ls", "/var/lib/cassandra/holdfast") }).Should(ContainSubstring("leaving"))
		restore := blind(orders)
		Eventually(func() string { return orders.Nodetool(pod.Name, "netstats") }, cassandraPatience, 3*time.Second).Should(ContainSubstring("DECOMMISSIONED"))
		Consistently(func(g Gomega) {
			g.Expect(orders.Pod(pod.Name)).To(And(HaveField("UID", pod.UID), HaveField("DeletionTimestamp", BeNil())))
			g.Expect(claimOf(pod.Name)).To(And(HaveField("UID", claim.UID), HaveField("DeletionTimestamp", BeNil())))
		}, 10*time.Second).Should(Succeed())

		orders.Edit("replicas: 4")
		restore()
		expectUndisturbed()
		Expect(claimOf(pod.Name).UID).NotTo(Equal(claim.UID))
	})

	It("shrinks", func() {
		orders.Edit("replicas: 3")
		expectUndisturbed()
		Eventually(func() string { return ns.Kubectl("get", "pvc", "-o", "name") }).ShouldNot(ContainSubstring("orders-3"))
	})

	It("replaces the founder when its volume is lost", func() {
		claim := claimOf("orders-0")
		Expect(ns.Delete(context.Background(), claim)).To(Succeed())
		ns.Signal(orders.Pod("orders-0"), harness.SIGKILL)
		orders.DeletePod(orders.Pod("orders-0"))

		expectUndisturbed()
		Expect(claimOf("orders-0").UID).NotTo(Equal(claim.UID))
		expectStockSuperuserShutOut(orders)
	})

	It("replaces a member on request", func() {
		claim := claimOf("orders-0")
		Expect(orders.Run("{action: Replace, member: orders-0}")).To(succeed())
		expectUndisturbed()
		Expect(claimOf("orders-0").UID).NotTo(Equal(claim.UID))
	})
})

var _ = Describe("Cassandra with TLS, in two datacenters", Label("cassandra", "slow"), Ordered, Serial, func() {
	const both = `
replicas: 1
tls: {secretName: %[1]s-cert}
auth: {secretName: admin}
networkPolicy: {peersFrom: [{podSelector: {}}]}
cassandra: {clusterName: shop, datacenter: %[1]s, additionalSeeds: [%[2]s]}`
	var (
		ns         *harness.Namespace
		east, west *harness.Cluster
		ca         = secrets.NewCA()
	)
	BeforeAll(func() {
		ns, _ = withOwnOperator("cassandra-tls")
		ns.PutSecret("admin", keys{"password": `it's a "first" $one`})
		ns.PutSecret("east-cert", ca.IssueRSA("east"))
		ns.PutSecret("west-cert", ca.Issue("west"))
		east = ns.NewCassandra("east", harness.HastyCassandra, fmt.Sprintf(both, "east", "")).AwaitReady()
		east.CQL("CREATE KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 1}",
			"CREATE TABLE shop.stock (item text PRIMARY KEY)", "INSERT INTO shop.stock (item) VALUES ('anchor')")
	})
	portOf := func(c *harness.Cluster, port string) string { return net.JoinHostPort(c.Pods()[0].Status.PodIP, port) }

	It("admits no client in plain text, and no peer without a certificate", func() {
		plain := gocql.NewCluster(portOf(east, "9042"))
		plain.ProtoVersion = 4
		Expect(plain.CreateSession()).Error().To(MatchError(Not(ContainSubstring("authentication required"))))

		anonymous := secrets.ClientConfig("east", ca.PEM)
		anonymous.MaxVersion = tls.VersionTLS12 // which tells of a refusal within the handshake
		Expect(secrets.Served(portOf(east, "9042"), anonymous)).Error().NotTo(HaveOccurred())
		Expect(secrets.Served(portOf(east, "7000"), anonymous)).Error().To(MatchError(ContainSubstring("remote error")))
	})

	It("takes a second datacenter in, which Rebuild fills", func() {
		history := east.Watch()
		west = ns.NewCassandra("west", harness.HastyCassandra, fmt.Sprintf(both, "west", "east-members")).AwaitReady()
		east.AwaitReady().CQL("ALTER KEYSPACE shop WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 1, 'west': 1}")
		session := west.Admin()
		defer session.Close()
		stock := func() (count int) {
			Expect(session.Query("SELECT count(*) FROM shop.stock").Consistency(gocql.LocalOne).Scan(&count)).To(Succeed())
			return count
		}
		Expect(stock()).To(BeZero())

		Expect(west.Run("{action: Rebuild, args: {sourceDatacenter: east}}")).To(succeed())

		Expect(stock()).To(Equal(1))
		Expect(history.Restarts()).To(BeEmpty())
		var open bool
		Expect(session.Query("SELECT can_login FROM system_auth.roles WHERE role = 'cassandra'").Consistency(gocql.LocalOne).Scan(&open)).To(Succeed())
		Expect(open).To(BeFalse(), "west has its own copy of the roles")
	})

	It("takes a new password and a new certificate with no restart", func() {
		history, issued := east.Watch(), ca.Issue("east")
		ns.PutSecret("admin", keys{"password": "second"})
		version := ns.PutSecret("east-cert", issued)
		east.Edit("rollout: {progressDeadline: 11m}") // any edit has the operator read the Secrets now

		Eventually(func() []v1alpha1.SecretVersion { return east.Get().Status.Secrets }, cassandraPatience).Should(ContainElement(version))
		Expect(secrets.Served(portOf(east, "9042"), secrets.ClientConfig("east", ca.PEM))).To(Equal(issued["tls.crt"]))
		west.Admin().Close()
		Expect(history.Restarts()).To(BeEmpty())
	})
})
