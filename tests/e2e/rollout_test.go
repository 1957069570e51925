//go:build e2e

package e2e

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

var _ = Describe("A rollout", Label("rollout"), Ordered, func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
		cache    *harness.Cluster
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("rollout")
		cache = ns.NewCluster("cache", "resources: {limits: {memory: 128Mi}}").AwaitReady()
	})

	It("restarts each pod once for kubectl rollout restart", Label("slow"), func() {
		expectCleanRoll(cache, func() { ns.Kubectl("rollout", "restart", "statefulset/cache") })
	})

	It("resumes after a pause without redoing a pod", Label("slow"), func() {
		pods, history := cache.Pods(), cache.Watch()
		// The delay keeps the first new pod unready until the pause has arrived.
		cache.Edit("podTemplate: {spec: {containers: [{name: db, readinessProbe: {initialDelaySeconds: 4}}]}}")
		Eventually(history.Deleted).Should(HaveLen(1))

		cache.Edit("rollout: {paused: true}")
		Eventually(cache.Pods).Should(And(HaveLen(len(pods)), HaveEach(Satisfy(harness.IsReady))))
		Consistently(history.Deleted).Should(HaveLen(1))

		cache.Edit("rollout: {paused: false}")
		cache.AwaitReady()
		Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	})

	It("runs in a namespace that is at its quota of pods", Label("slow"), func() {
		pods := strconv.Itoa(len(cache.Pods()) + len(operator.Pods()))
		ns.Kubectl("create", "quota", "full", "--hard=pods="+pods)
		DeferCleanup(func() { ns.Kubectl("delete", "quota", "full") })
		ns.Kubectl("wait", "quota/full", "--for=jsonpath={.status.used.pods}="+pods)

		expectCleanRoll(cache, func() { cache.Edit("podTemplate: null") })
	})
})

var _ = DescribeTable("A roll loses and fails no write", Label("rollout"), func(spec string) {
	ns, _ := withOwnOperator("roll")
	c := ns.NewCluster("cache", spec).AwaitReady()
	expectCleanRoll(c, c.RequestRestart)
},
	Entry("on Redis", Label("redis"), "{engine: Redis, image: '"+harness.RedisImage+"'}"),
	Entry("with two members and no volumes", Label("slow"), "{replicas: 2, storage: {ephemeral: true}}"),
)
