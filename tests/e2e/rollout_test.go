//go:build e2e

package e2e

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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

	It("restarts each pod once on request, and loses and fails no write", func() {
		generation := cache.Get().Generation
		expectCleanRoll(cache, cache.RequestRestart)
		Expect(cache.Get().Generation).To(Equal(generation))
	})

	It("does the same for kubectl rollout restart", func() {
		expectCleanRoll(cache, func() { ns.Kubectl("rollout", "restart", "statefulset/cache") })
	})

	It("resumes after a pause without redoing a pod", func() {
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

	It("runs in a namespace that is at its quota of pods", func() {
		pods := strconv.Itoa(len(cache.Pods()) + len(operator.Pods()))
		ns.Kubectl("create", "quota", "full", "--hard=pods="+pods)
		DeferCleanup(func() { ns.Kubectl("delete", "quota", "full") })
		ns.Kubectl("wait", "quota/full", "--for=jsonpath={.status.used.pods}="+pods)

		expectCleanRoll(cache, func() { cache.Edit("podTemplate: null") })
	})

	It("brings one edit of replicas and memory to every pod, though the operator is killed", func(ctx SpecContext) {
		history, writer := cache.Watch(), cache.StartWriter()

		cache.Edit("{replicas: 4, resources: {limits: {memory: 192Mi}}}")
		operator.Kill()

		for _, pod := range cache.AwaitReady().Pods() {
			Expect(pod.Status.ContainerStatuses[0].Resources.Limits[corev1.ResourceMemory]).To(BeComparableTo(resource.MustParse("192Mi")))
			member := cache.ClientOf(pod)
			DeferCleanup(member.Close)
			Expect(member.ConfigGet(ctx, "maxmemory").Result()).To(HaveKeyWithValue("maxmemory", strconv.Itoa(128<<20)))
		}
		Expect(history.Restarts()).To(BeEmpty())
		Expect(writer.Stop()).To(loseAndFailNothing())
	})
})

var _ = DescribeTable("A roll loses and fails no write", Label("rollout"), func(spec string) {
	ns, _ := withOwnOperator("roll")
	c := ns.NewCluster("cache", spec).AwaitReady()
	expectCleanRoll(c, c.RequestRestart)
},
	Entry("on Redis", Label("redis"), "{engine: Redis, image: '"+harness.RedisImage+"'}"),
	Entry("with two members and no volumes", "{replicas: 2, storage: {ephemeral: true}}"),
)
