//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

var _ = DescribeTable("An image that cannot read the data stops at the first replica, and every key survives", Label("unreadable", "slow"),
	func(storage, reason, cause string) {
		ns, _ := withOwnOperator("unreadable")
		cache := ns.NewCluster("cache", "{engine: Redis, image: '"+harness.RedisImage+"', storage: "+storage+"}").AwaitReady()
		seed, primary := cache.Seed(), cache.Primary().Name
		history, writer := cache.Watch(), cache.StartWriter()

		cache.Edit("{image: '%s', rollout: {progressDeadline: 20s}}", harness.OldRedisImage)

		stalled := cache.AwaitCondition(v1alpha1.ConditionStalled)
		AddReportEntry("stalled", stalled.Message)
		Expect(stalled).To(And(HaveField("Reason", reason), HaveField("Message", MatchRegexp(cause))))
		Expect(history.Restarts()).To(And(HaveLen(1), Not(HaveKey(primary))))

		cache.Edit("{image: '%s', rollout: null}", harness.RedisImage)

		cache.AwaitReady()
		Expect(history.Restarts()).To(HaveLen(1))
		Expect(writer.Stop()).To(loseAndFailNothing())
		for _, pod := range cache.Pods() {
			Expect(seed.MissingFrom(pod)).To(BeZero(), pod.Name)
		}
	},
	Entry("with volumes", "{size: 1Gi}", "Halted", "Can't handle RDB format version"),
	Entry("with ephemeral storage", "{ephemeral: true}", "RolledBack", "a Redis 7.2, has yet to load a snapshot from .*, a Redis 8.8"),
)
