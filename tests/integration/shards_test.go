package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine/valkey"
)

const shardedKeys = 2000

// sharded returns a cluster named cache, which is ready and holds keys in every shard and on every replica.
func (ns *namespace) sharded(spec string) *cluster {
	ns.t.Helper()
	c := ns.newCluster("cache", spec).awaitReady()
	_, err := c.dialShards().Pipelined(c.ctx, func(commands redis.Pipeliner) error {
		for n := range shardedKeys {
			commands.Set(c.ctx, fmt.Sprint("key-", n), n, 0)
		}
		return nil
	})
	c.Expect(err).NotTo(HaveOccurred())
	c.Eventually(c.keysOfAllMembers).Should(Equal(shardedKeys * int(c.get().Spec.Replicas)))
	return c
}

func (c *cluster) dialShards() *redis.ClusterClient {
	options := &redis.ClusterOptions{Password: c.dial(c.pods()[0].Name).Options().Password, DisableIdentity: true}
	for _, pod := range c.pods() {
		options.Addrs = append(options.Addrs, fmt.Sprintf("%s:%d", pod.Status.PodIP, valkey.Port))
	}
	connection := redis.NewClusterClient(options)
	c.t.Cleanup(func() { _ = connection.Close() })
	return connection
}

func (c *cluster) keysOfAllMembers() (keys int) {
	for _, pod := range c.pods() {
		keys += int(c.dial(pod.Name).DBSize(c.ctx).Val())
	}
	return keys
}

func (c *cluster) membersIn(role v1alpha1.Role) (names []string) {
	for _, m := range c.status().Members {
		if m.Role == role {
			names = append(names, m.Name)
		}
	}
	return names
}

// expectShardsWhole asks the servers themselves: every key is there once a copy, and each knows exactly the members, with an even spread.
func (c *cluster) expectShardsWhole() {
	c.t.Helper()
	spec := c.awaitReady().get().Spec
	c.Expect(c.pods()).To(HaveLen(spec.Members()))
	for _, pod := range c.pods() {
		nodes, err := c.dial(pod.Name).ClusterNodes(c.ctx).Result()
		c.Expect(err).NotTo(HaveOccurred())
		nodes = strings.Join(slices.DeleteFunc(strings.Split(strings.TrimSpace(nodes), "\n"), func(line string) bool { return strings.Contains(line, "handshake") }), "\n")
		c.Expect(strings.Split(nodes, "\n")).To(HaveLen(spec.Members()), nodes)
		c.Expect(nodes).NotTo(MatchRegexp(`fail|noaddr|\[`))
		c.Expect(strings.Count(nodes, "master")).To(BeEquivalentTo(spec.Shards), nodes)
	}
	connection := c.dialShards()
	c.Expect(connection.ForEachMaster(c.ctx, func(ctx context.Context, primary *redis.Client) error {
		if share := int(primary.DBSize(ctx).Val()) * int(spec.Shards); share < shardedKeys*3/4 {
			return errors.New("the keys are not spread evenly")
		}
		return nil
	})).To(Succeed())
	for n := range shardedKeys {
		c.Expect(connection.Get(c.ctx, fmt.Sprint("key-", n)).Int()).To(Equal(n))
	}
	c.Eventually(c.keysOfAllMembers).Should(Equal(shardedKeys * int(spec.Replicas)))
}

func TestShardsFormAndRollThoughTheOperatorIsKilledBeforeEachWrite(t *testing.T) {
	ns := setUp(t)
	var c *cluster

	deaths := ns.killBeforeEachWrite(func() {
		c = ns.sharded("shards: 2, replicas: 2")
		c.roll(c.askForRestart)
	})

	c.Expect(deaths).To(ContainElements(HavePrefix("DO assign"), ContainSubstring(" meet "), ContainSubstring(" replicate "), HavePrefix("DO hand over")))
	c.expectShardsWhole()
	c.Expect(c.lives()).To(And(HaveLen(4), HaveEach(2)))
	c.expectRest()
}

// lives counts the pods that each member has had.
func (c *cluster) lives() (lives []int) {
	for _, uids := range nodes.seenIn(c.namespace.name) {
		lives = append(lives, len(uids))
	}
	return lives
}

func TestShardsAreAddedAndRemovedAndAddedAgain(t *testing.T) {
	c := setUp(t).sharded("shards: 1, replicas: 2")
	c.Expect(c.dialShards().FunctionLoad(c.ctx, "#!lua name=lib\nredis.register_function('one', function() return 1 end)").Err()).To(Succeed())

	for _, edit := range []string{"shards: 2", "shards: 1, replicas: 1", "shards: 2, replicas: 2"} {
		c.edit("%s", edit)
		c.expectShardsWhole()
		var sets appsv1.StatefulSetList
		var budgets policyv1.PodDisruptionBudgetList
		c.list(&sets)
		c.list(&budgets)
		c.Expect([]int{len(sets.Items), len(budgets.Items)}).To(HaveEach(BeEquivalentTo(c.get().Spec.Shards)))
	}

	for _, primary := range c.membersIn(v1alpha1.Primary) {
		c.Expect(c.dial(primary).FCall(c.ctx, "one", nil).Int()).To(Equal(1))
	}
	c.Expect(c.calls(call.removesPod)).To(BeEmpty())
}

func TestShardsHealWhenEveryAddressHasChanged(t *testing.T) {
	c := setUp(t).sharded("shards: 3, replicas: 2")

	c.edit("stopped: true")
	c.await(v1alpha1.ConditionReady, "Stopped")
	c.edit("stopped: null, shards: 2")

	c.expectShardsWhole()
}

func TestAShardsPrimaryThatComesBackEmptyIsASourceForNobody(t *testing.T) {
	c := setUp(t).sharded("shards: 1, replicas: 2, storage: {ephemeral: true}")
	primary, replica := c.membersIn(v1alpha1.Primary)[0], c.membersIn(v1alpha1.Replica)[0]
	c.operator.stop()

	c.crash(primary)
	refusals := func() string { return c.dial(primary).Do(c.ctx, "ACL", "LOG").String() }
	c.Eventually(refusals).Should(ContainSubstring("holdfast-cache-0"), "the replica should try to copy it")
	c.Expect(c.dial(primary).Set(c.ctx, "key-0", "lost", 0).Err()).To(HaveOccurred())
	c.Expect(c.dial(replica).DBSize(c.ctx).Result()).To(BeEquivalentTo(shardedKeys))

	c.operator = c.start(v1)
	c.Eventually(c.membersIn).WithArguments(v1alpha1.Primary).Should(ConsistOf(replica))
	c.expectShardsWhole()
}

func TestShardsWithNoVolumesRollAndForgetTheNodesThatAreGone(t *testing.T) {
	c := setUp(t).sharded("shards: 2, replicas: 2, storage: {ephemeral: true}")

	c.roll(c.askForRestart)

	c.expectShardsWhole()
}

func TestWhatCannotBeDoneWithShardsIsRefused(t *testing.T) {
	ns := setUp(t)
	c, long := ns.running("replicas: 1"), ns.newCluster(strings.Repeat("x", 52), "shards: 3")
	c.Expect(long.awaitStalled("InvalidSpec")).To(ContainSubstring("shorten metadata.name"))

	c.edit("shards: 3")
	c.Expect(c.awaitStalled("InvalidSpec")).To(ContainSubstring("spec.shards: Forbidden: cannot be added or removed"))

	c.delete(c.ref())
	c.Eventually(c.pods).Should(BeEmpty())
	c.Expect(ns.newCluster("cache", "shards: 3").awaitStalled("InvalidSpec")).To(ContainSubstring("the volume of cache-0"))
	c.Expect(each(c.claims(), (*corev1.PersistentVolumeClaim).GetName)).To(ConsistOf("data-cache-0"))
}
