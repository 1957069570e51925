//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

func nodesOf(c *harness.Cluster, pod corev1.Pod) ([]string, error) {
	member := c.ClientOf(pod)
	defer member.Close()
	nodes, err := member.ClusterNodes(context.Background()).Result()
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(nodes), "\n"), func(line string) bool { return strings.Contains(line, "handshake") }), err
}

func expectNoStaleNode(c *harness.Cluster) {
	GinkgoHelper()
	pods := c.Pods()
	for _, pod := range pods {
		Expect(nodesOf(c, pod)).To(And(HaveLen(len(pods)), HaveEach(Not(MatchRegexp(`fail|noaddr|\[`)))))
	}
}

func expectCleanRollOfShards(c *harness.Cluster) {
	GinkgoHelper()
	pods, primaries, history, writer := c.Pods(), c.Primaries(), c.Watch(), c.StartWriter()

	c.Roll(c.RequestRestart)

	writes := writer.Stop()
	GinkgoWriter.Println("writes:", writes)
	Expect(writes).To(loseAndFailNothing())
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	for _, primary := range primaries {
		shard := slices.DeleteFunc(history.Deleted(), func(name string) bool { return name[:len(name)-1] != primary[:len(primary)-1] })
		Expect(shard[len(shard)-1]).To(Equal(primary), "each shard's primary goes last")
	}
	expectNoStaleNode(c)
}

var _ = Describe("Three shards of two", Label("shards"), Ordered, func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
		cache    *harness.Cluster
		founders []string
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("shards")
		cache = ns.NewCluster("cache", "{shards: 3, replicas: 2}").AwaitReady()
		founders = cache.Primaries()
	})

	It("keep a shard's members on different nodes", func() {
		for pods := range slices.Chunk(cache.Pods(), 2) {
			Expect(pods[0].Spec.NodeName).NotTo(Equal(pods[1].Spec.NodeName))
		}
	})

	It("roll under a stock cluster client, and lose and fail no write", func() { expectCleanRollOfShards(cache) })

	It("roll back an edit that leaves a pod Pending, with their roles swapped, and serve every slot throughout", func() {
		Expect(cache.Primaries()).NotTo(Equal(founders), "the roll before this has swapped them")
		history, writer := cache.Watch(), cache.StartWriter()

		cache.Edit("resources: {requests: {memory: 100Ti}}")
		Eventually(cache.Status).Should(HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("Insufficient memory")))))
		cache.Edit("rollout: {progressDeadline: 1s}")
		Eventually(func() string { return cache.AwaitCondition(v1alpha1.ConditionStalled).Reason }).Should(Equal("RolledBack"))
		Eventually(cache.Status).Should(HaveField("HealthyMembers", BeEquivalentTo(6)))

		Expect(writer.Stop()).To(loseAndFailNothing())
		Expect(history.Restarts()).To(HaveLen(1))
		cache.Edit("{resources: null, rollout: null}")
		expectNoStaleNode(cache.AwaitReady())
	})

	It("replace a primary whose process is killed, with a replica that has its keys", func() {
		writer, old := cache.StartWriter(), cache.Primaries()[0]
		writer.AwaitMore(200)
		writer.Stop()

		cache.Crash(cache.Pod(old))

		Eventually(cache.Primaries).Should(And(HaveLen(3), Not(ContainElement(old))))
		cache.AwaitReady()
		Expect(writer.Report()).To(loseNothing())
	})

	It("fail over with no operator", func() {
		old := cache.Pod(cache.Primaries()[1])
		operator.Stop()
		ns.Signal(old, harness.SIGSTOP)

		Eventually(func() (roles []string) {
			for _, pod := range cache.Pods() {
				if pod.Labels[v1alpha1.GroupLabel] == old.Labels[v1alpha1.GroupLabel] && pod.Name != old.Name {
					info, _ := cache.Replication(pod)
					roles = append(roles, info["role"])
				}
			}
			return roles
		}).Should(ConsistOf("master"))

		ns.Signal(old, harness.SIGCONT)
		operator.Start()
		Eventually(cache.Primaries).Should(And(HaveLen(3), Not(ContainElement(old.Name))))
		cache.AwaitReady()
	})

	It("hand over before a primary's pod is deleted", func() {
		writer := cache.StartWriter()
		cache.DeletePod(cache.Pod(cache.Primaries()[2]))
		cache.AwaitReady()
		Expect(writer.Stop()).To(loseAndFailNothing())
	})

	It("grow to five and back under writes, though the operator is killed during a move, and lose no key", func(ctx SpecContext) {
		const keys = 20_000
		each := func(command func(commands redis.Pipeliner, key string)) []redis.Cmder {
			client := cache.Client()
			defer client.Close()
			replies, err := client.Pipelined(ctx, func(commands redis.Pipeliner) error {
				for n := range keys {
					command(commands, fmt.Sprint("key-", n))
				}
				return nil
			})
			Expect(err).NotTo(HaveOccurred())
			return replies
		}
		each(func(commands redis.Pipeliner, key string) { commands.Set(ctx, key, key, 0) })
		writer, first := cache.StartWriter(), cache.Pod(cache.Primaries()[0])
		slots := func() string {
			nodes, _ := nodesOf(cache, first)
			own := strings.Join(slices.DeleteFunc(nodes, func(line string) bool { return !strings.Contains(line, "myself") }), "")
			return own[strings.LastIndex(own, "connected")+1:]
		}

		for _, shards := range []int{5, 3} {
			before := slots()
			cache.Edit("shards: %d", shards)
			Eventually(slots).WithPolling(20 * time.Millisecond).ShouldNot(Equal(before))
			operator.Kill()
			Expect(cache.AwaitReady().Primaries()).To(HaveLen(shards))
			expectNoStaleNode(cache)
			Expect(each(func(commands redis.Pipeliner, key string) { commands.Get(ctx, key) })).To(HaveLen(keys))
		}

		writes := writer.Stop()
		GinkgoWriter.Println("writes:", writes)
		Expect(writes).To(loseNothing())
	})
})

var _ = Describe("Shards of Redis with no volumes", Label("shards", "redis", "slow"), func() {
	It("roll and lose and fail no write, and gain a shard", func() {
		ns, _ := withOwnOperator("redis-shards")
		cache := ns.NewCluster("cache", "{engine: Redis, image: '"+harness.RedisImage+"', shards: 2, replicas: 2, storage: {ephemeral: true}}").AwaitReady()
		expectCleanRollOfShards(cache)

		writer := cache.StartWriter()
		cache.Edit("shards: 3")
		cache.AwaitReady()
		Expect(writer.Stop()).To(loseAndFailNothing())
	})
})
