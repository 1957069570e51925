//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

var _ = Describe("A user who follows the manual", Label("moving-in"), func() {
	It("moves in from a Helm release under a writer, with no restart and no lost write", func(ctx SpecContext) {
		const page, oldKeys = "moving-in.md", 10000
		ns, _ := withOwnOperator("moving-in")
		ns.Kubectl("apply", "-f", harness.InProject("tests/e2e/testdata/helm-release.yaml"))
		ns.Kubectl("rollout", "status", "statefulset/old", "--timeout=2m")
		ns.Kubectl("exec", "old-0", "--", "sh", "-c",
			`REDISCLI_AUTH=$REDIS_PASSWORD redis-cli -e EVAL "for n = 1, 10000 do redis.call('SET', 'old:' .. n, n) end" 0`)

		ns.Follow(page, "1. Copy")

		cache := ns.Cluster("cache")
		Expect(cache.AwaitCondition(v1alpha1.ConditionReady)).To(And(HaveField("Reason", "Following"), HaveField("Message", ContainSubstring("has caught up"))))
		history, writer, primary := cache.Watch(), cache.StartWriterThrough("old"), cache.ClientOf(cache.Primary())
		DeferCleanup(primary.Close)
		fullSyncs := func() string { return primary.InfoMap(ctx, "stats").Item("Stats", "sync_full") }
		Expect(fullSyncs()).To(Equal("2"), "each replica has copied the first member")
		writer.AwaitMore(200)

		ns.Follow(page, "2. Cut over")

		writer.AwaitMore(200)
		writes := writer.Stop()
		AddReportEntry("writes", writes.String())
		Expect(writes).To(loseNothing())
		cache.AwaitReady()
		Expect(primary.Keys(ctx, "old:*").Val()).To(HaveLen(oldKeys))
		Expect(fullSyncs()).To(Equal("2"))
		Expect(history.Restarts()).To(BeEmpty())
	})
})
