//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

var _ = Describe("A bad edit", Label("failed-update"), func() {
	var (
		cache   *harness.Cluster
		history *harness.History
		writer  *harness.Writer
	)
	BeforeEach(func() {
		ns, _ := withOwnOperator("bad-edit")
		cache = ns.NewCluster("cache", "").AwaitReady()
		history, writer = cache.Watch(), cache.StartWriter()
	})

	// Only the bad edit gets a short deadline, so that a slow machine fails no good one.
	stall := func(edit, reason, cause string) {
		GinkgoHelper()
		primary := cache.Primary().Name
		cache.Edit("{rollout: {progressDeadline: 20s}, %s}", edit)
		stalled := cache.AwaitCondition(v1alpha1.ConditionStalled)
		Expect(stalled.Reason).To(Equal(reason), stalled.Message)
		Expect(stalled.Message).To(MatchRegexp(cause))
		Expect(history.Restarts()).To(And(HaveLen(1), Not(HaveKey(primary))), "one replica, and no more, was tried")
	}
	correct := func(edit string) {
		GinkgoHelper()
		cache.Roll(func() { cache.Edit("{rollout: null, %s}", edit) })
		Expect(history.Restarts()).To(HaveLen(3))
		Expect(history.MostDown()).To(Equal(1))
		Expect(writer.Stop()).To(loseAndFailNothing())
	}

	DescribeTable("is rolled back with its cause, and its correction gets through", func(bad, cause, good string) {
		completed := cache.Status().Revision

		stall(bad, "RolledBack", cause)

		Eventually(cache.Pods).Should(And(HaveLen(3), HaveEach(And(
			Satisfy(harness.IsReady), HaveField("Labels", HaveKeyWithValue(v1alpha1.RevisionLabel, completed)),
		))))
		Consistently(history.Deleted).Should(HaveLen(2), "the failed revision is not tried again")
		correct(good)
	},
		Entry("when no node can hold it",
			"resources: {requests: {memory: 100Ti}}", "Insufficient memory", "resources: {requests: {memory: 64Mi}}"),
		Entry("when its image does not exist", Label("slow"),
			"image: 'valkey/valkey:no-such-tag'", "(?i)pull.*no-such-tag", "image: '"+harness.OtherValkeyImage+"'"),
		Entry("when a setting crashes the server", Label("slow"),
			"config: {databases: none}", "couldn't be parsed into an integer", "config: {databases: 4}"),
	)

	It("halts where a new image has opened the data, and its correction gets through", Label("slow"), func() {
		stall("image: '"+harness.OtherValkeyImage+"', config: {databases: none}", "Halted", "couldn't be parsed into an integer")

		Consistently(history.Deleted).Should(HaveLen(1), "the old image is not started on those files")
		correct("config: {databases: 4}")
	})

	It("gives way to its correction before any deadline", Label("slow"), func() {
		cache.Edit("image: valkey/valkey:no-such-tag")
		Eventually(cache.Pods).Should(ContainElement(HaveField("Status.ContainerStatuses", ContainElement(
			HaveField("State.Waiting", And(Not(BeNil()), HaveField("Reason", BeElementOf("ErrImagePull", "ImagePullBackOff")))),
		))))

		correct("image: '" + harness.OtherValkeyImage + "'")
	})
})
