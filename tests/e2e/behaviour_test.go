//go:build e2e

package e2e

import (
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

// profile is all that the specs of behaviour may know of an engine.
type profile struct {
	name  v1alpha1.Engine
	image string
	// maxmemoryOf480Mi is what it takes of that limit.
	maxmemoryOf480Mi int
	// parkedReply begins its answer to a write while it has no role.
	parkedReply string
	// journaled is true where a write is on disk without a SAVE.
	journaled bool
}

var (
	onValkey    = profile{v1alpha1.Valkey, harness.ValkeyImage, 320 << 20, "READONLY", true}
	onRedis     = profile{v1alpha1.Redis, harness.RedisImage, 320 << 20, "READONLY", true}
	onDragonfly = profile{v1alpha1.Dragonfly, harness.DragonflyImage, 384 << 20, "WRONGPASS", false}

	// engines leaves out Redis, which has Valkey's renderer and driver.
	engines = []TableEntry{Entry("on Valkey", Label("valkey"), onValkey), Entry("on Dragonfly", Label("dragonfly"), onDragonfly)}
)

// create takes more fields of the spec, as lines of YAML.
func (e profile) create(ns *harness.Namespace, more string) *harness.Cluster {
	return ns.NewCluster("cache", fmt.Sprintf("engine: %s\nimage: %s\n%s", e.name, e.image, more))
}

var _ = DescribeTableSubtree("A cluster", func(e profile) {
	Describe("under a writer", Ordered, func() {
		var (
			operator *harness.Operator
			cache    *harness.Cluster
			data     *harness.Writer
		)
		BeforeAll(func() {
			var ns *harness.Namespace
			ns, operator = withOwnOperator("behaviour")
			cache = e.create(ns, "resources: {limits: {memory: 384Mi}}").AwaitReady()
			data = cache.Seed()
		})
		AfterEach(func() { Expect(data.Report()).To(loseNothing()) })

		It("restarts each pod once on request, and loses and fails no write", Label("rollout"), func() {
			generation := cache.Get().Generation
			expectCleanRoll(cache, cache.RequestRestart)
			Expect(cache.Get().Generation).To(Equal(generation))
		})

		It("hands over before its primary is deleted", Label("failover"), func() {
			primary, history, writer := cache.Primary(), cache.Watch(), cache.StartWriter()

			cache.DeletePod(primary)

			Expect(cache.AwaitReady().Primary().Name).NotTo(Equal(primary.Name))
			Expect(writer.Stop()).To(loseAndFailNothing())
			Expect(history.Restarts()).To(Equal(harness.OnceEach(primary)))
		})

		It("is stopped and started, and loses no write", Label("lifecycle"), func() {
			writer := cache.StartWriter()
			cache.Edit("stopped: true")
			Eventually(cache.Pods).Should(BeEmpty())

			cache.Edit("stopped: false")
			cache.AwaitReady()
			Expect(writer.Stop()).To(loseNothing())
		})

		It("brings one edit of replicas and memory to every pod, though the operator is killed", Label("live"), func() {
			history, writer := cache.Watch(), cache.StartWriter()

			cache.Edit("{replicas: 4, resources: {limits: {memory: 480Mi}}}")
			operator.Kill()

			for _, pod := range cache.AwaitReady().Pods() {
				Expect(pod.Status.ContainerStatuses[0].Resources.Limits.Memory().String()).To(Equal("480Mi"))
				Expect(settingOf(cache, pod, "maxmemory")).To(Equal(strconv.Itoa(e.maxmemoryOf480Mi)))
			}
			Expect(history.Restarts()).To(BeEmpty())
			Expect(writer.Stop()).To(loseAndFailNothing())
		})

		It("takes a setting with no restart, and keeps it through a crash", Label("live"), func() {
			history, writer := cache.Watch(), cache.StartWriter()
			cache.Roll(func() { cache.Edit("config: {maxclients: 5000}") })
			Expect(history.Restarts()).To(BeEmpty())

			cache.Crash(cache.Replicas()[0])

			for _, pod := range cache.AwaitReady().Pods() {
				Expect(settingOf(cache, pod, "maxclients")).To(Equal("5000"))
			}
			Expect(writer.Stop()).To(loseAndFailNothing())
		})
	})

	It("whose primary comes back empty while the operator is paused takes no write there, and copies nothing from it",
		Label("failover"), func(ctx SpecContext) {
			ns, operator := withOwnOperator("empty")
			c := e.create(ns, "storage: {ephemeral: true}").AwaitReady()
			data, primary, replicas := c.Seed(), c.Primary(), c.Replicas()
			client := c.ClientOf(primary)
			DeferCleanup(client.Close)

			resume := operator.Pause()
			c.Crash(primary)
			Eventually(func() error { return client.Set(ctx, "stray", 1, 0).Err() }).Should(MatchError(HavePrefix(e.parkedReply)))
			Consistently(func(g Gomega) {
				for _, replica := range replicas {
					g.Expect(data.MissingFrom(replica)).To(BeZero(), replica.Name)
				}
			}).Should(Succeed())
			resume()

			c.AwaitReady()
			Expect(data.Report()).To(loseNothing())
		})

	It("of one member comes back by itself, with no operator", Label("failover"), func(ctx SpecContext) {
		ns, operator := withOwnOperator("lone")
		c := e.create(ns, "replicas: 1").AwaitReady()
		data := c.Seed()
		operator.Stop()

		By("losing its pod")
		c.DeletePod(c.Pod("cache-0"))
		c.AwaitWritable()
		Expect(data.Report()).To(loseNothing())

		By("losing its process")
		data = c.Seed()
		if !e.journaled {
			client := c.Client()
			DeferCleanup(client.Close)
			Expect(client.Save(ctx).Err()).To(Succeed())
		}
		c.Crash(c.Pod("cache-0"))
		c.AwaitWritable()
		Expect(data.Report()).To(loseNothing())
	})
}, engines)

var _ = DescribeTable("A primary whose process is killed is replaced, and returns as a replica", Label("failover"), func(e profile) {
	ns, _ := withOwnOperator("killed")
	c := e.create(ns, "").AwaitReady()
	data, primary, history, writer := c.Seed(), c.Primary(), c.Watch(), c.StartWriter()

	c.Crash(primary)

	writer.AwaitMore(100)
	Expect(c.AwaitReady().Primary().Name).NotTo(Equal(primary.Name))
	Expect(data.Report()).To(loseNothing())
	Expect(data.MissingFrom(primary)).To(BeZero())
	Expect(history.Restarts()).To(Equal(harness.OnceEach(primary)))
	GinkgoWriter.Println("writes:", writer.Stop())
}, engines, Entry("on Redis", Label("redis"), onRedis))
