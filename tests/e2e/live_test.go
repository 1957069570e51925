//go:build e2e

package e2e

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

func settingOf(c *harness.Cluster, pod corev1.Pod, name string) string {
	GinkgoHelper()
	member := c.ClientOf(pod)
	defer member.Close()
	values, err := member.ConfigGet(context.Background(), name).Result()
	Expect(err).NotTo(HaveOccurred())
	return values[name]
}

var _ = Describe("A live change", Label("live"), Ordered, func() {
	var cache *harness.Cluster
	BeforeAll(func() {
		ns, _ := withOwnOperator("live")
		cache = ns.NewCluster("cache", "{resources: {limits: {memory: 192Mi}}, config: {appendonly: no}}").AwaitReady()
	})
	inPlace := func(edit string) {
		GinkgoHelper()
		history, writer, primary := cache.Watch(), cache.StartWriter(), cache.Primary().Name
		cache.Roll(func() { cache.Edit("%s", edit) })
		Expect(writer.Stop()).To(loseAndFailNothing())
		Expect(history.Restarts()).To(BeEmpty())
		Expect(history.MostDown()).To(BeZero())
		Expect(cache.Primary().Name).To(Equal(primary))
	}
	expectMemory := func(limit, maxmemory string) {
		GinkgoHelper()
		for _, pod := range cache.Pods() {
			Expect(pod.Status.ContainerStatuses[0].Resources.Limits.Memory().String()).To(Equal(limit))
			Expect(settingOf(cache, pod, "maxmemory")).To(Equal(maxmemory))
		}
	}

	It("resizes memory and CPU up and down", func() {
		inPlace("resources: {limits: {memory: 384Mi}, requests: {cpu: 20m}}")
		expectMemory("384Mi", "268435456")
		inPlace("resources: {limits: {memory: 192Mi}, requests: {cpu: 10m}}")
		expectMemory("192Mi", "134217728")
	})

	It("sets a setting and turns the log on, and both outlast a crash", Label("slow"), func() {
		data := cache.Seed()
		inPlace("config: {maxmemory-policy: allkeys-lru, appendonly: yes}")
		replica := cache.Replicas()[0]

		cache.Crash(replica)

		for _, pod := range cache.AwaitReady().Pods() {
			Expect([]string{settingOf(cache, pod, "maxmemory-policy"), settingOf(cache, pod, "appendonly")}).To(Equal([]string{"allkeys-lru", "yes"}))
		}
		Expect(data.MissingFrom(cache.Pod(replica.Name))).To(BeZero())
	})

	It("is stopped before any key is evicted, where the data does not fit", func(ctx SpecContext) {
		client, history := cache.Client(), cache.Watch()
		DeferCleanup(client.Close)
		Expect(client.Set(ctx, "large", strings.Repeat("x", 16<<20), 0).Err()).To(Succeed())

		cache.Edit("resources: {limits: {memory: 24Mi}}")

		Expect(cache.AwaitCondition(v1alpha1.ConditionStalled).Reason).To(Equal("MemoryTooLow"))
		expectMemory("192Mi", "134217728")
		Expect(client.Del(ctx, "large").Result()).To(BeEquivalentTo(1))
		cache.Edit("resources: {limits: {memory: 192Mi}}")
		cache.AwaitReady()
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("replaces one replica where no node has room, and rolls back", func() {
		history := cache.Watch()

		cache.Edit("resources: {limits: {memory: 100Ti}}")
		Eventually(cache.Status).Should(HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("Insufficient memory")))))
		cache.Edit("resources: {limits: {memory: 192Mi}}")

		cache.AwaitReady()
		expectMemory("192Mi", "134217728")
		Expect(history.Restarts()).To(And(HaveLen(1), Not(HaveKey(cache.Primary().Name))))
	})
})

var _ = Describe("Tasks", Label("tasks"), func() {
	It("switch over, and move a cluster to another storage class, and lose and fail no write", Label("slow"), func() {
		ns, _ := withOwnOperator("tasks")
		cache := ns.NewCluster("cache", "replicas: 2").AwaitReady()
		pods, heir, history, writer := cache.Pods(), cache.Replicas()[0].Name, cache.Watch(), cache.StartWriter()

		Expect(cache.Run("{action: Switchover}").Reason).To(Equal("Succeeded"))
		Expect(cache.Primary().Name).To(Equal(heir))
		Expect(history.Restarts()).To(BeEmpty())

		cache.Edit("storage: {storageClassName: fixed-size}")
		Expect(cache.AwaitCondition(v1alpha1.ConditionStalled).Reason).To(Equal("NeedsReplace"))
		for _, pod := range pods {
			Expect(cache.Run("{action: Replace, member: %s}", pod.Name).Reason).To(Equal("Succeeded"))
			Expect(harness.Fetch(ns, "data-"+pod.Name, &corev1.PersistentVolumeClaim{}).Spec.StorageClassName).To(HaveValue(Equal("fixed-size")))
		}

		cache.AwaitReady()
		Expect(writer.Stop()).To(loseAndFailNothing())
		Expect(history.MostDown()).To(Equal(1))
	})
})
