//go:build e2e

package e2e

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

func claimsIn(ns *harness.Namespace) string {
	return ns.Kubectl("get", "pvc", "--selector", v1alpha1.ClusterLabel, "--output=jsonpath={.items[*].metadata.uid}")
}

var _ = Describe("An M3DB of two members a rack", Label("m3db", "slow"), Ordered, func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
		metrics  *harness.Cluster
		data     *harness.Writer
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("m3db-racks")
		// With this, shards take long enough to move for a spec to step in.
		metrics = ns.NewM3DB("metrics", "config: {db.tick.minimumInterval: 10s}").AwaitReady()
		data = metrics.StartWriter()
		data.AwaitMore(200)
		data.Stop()
	})
	AfterEach(func() { Expect(data.Report()).To(loseNothing()) })
	afterFirstPod := func(history *harness.History) { Eventually(history.Deleted).ShouldNot(BeEmpty()) }
	awaitLeaver := func() {
		Eventually(m3Nodes(metrics)).Should(ContainElement(HaveField("Shards", HaveEach(HaveField("State", "LEAVING")))))
	}

	It("grows to that, and restarts nobody", Label("scaling"), func() {
		Expect(underWrites(metrics, func() { metrics.Edit("replicas: 2") }).Restarts()).To(BeEmpty())
	})

	It("finishes one rack before the next, though the operator is killed", Label("rollout"), func() {
		history := expectRackByRack(metrics, metrics.RequestRestart, afterFirstPod, func(*harness.History) { operator.Kill() })

		Expect(history.MostDown()).To(Equal(1))
		Expect(slices.CompactFunc(history.Deleted(), func(a, b string) bool { return a[:len("metrics-a")] == b[:len("metrics-a")] })).To(HaveLen(3))
	})

	It("resumes a paused roll without redoing a pod", Label("rollout"), func() {
		expectRackByRack(metrics, metrics.RequestRestart, afterFirstPod, func(history *harness.History) {
			metrics.Edit("rollout: {paused: true}")
			metrics.Status()
			Eventually(metrics.Pods).Should(And(HaveLen(6), HaveEach(Satisfy(harness.IsReady))))
			done := history.Deleted()
			Expect(len(done)).To(BeNumerically("<", 6))
			Consistently(history.Deleted, 5*time.Second).Should(Equal(done))
			metrics.Edit("rollout: {paused: false}")
		})
	})

	It("restarts a whole rack at once with step: Rack", Label("rollout"), func() {
		metrics.Edit("rollout: {step: Rack}")
		Expect(expectRackByRack(metrics, metrics.RequestRestart).MostDown()).To(Equal(2))
	})

	It("stops no pod while a member cannot be asked, and names that member", Label("rollout"), func() {
		hung := metrics.Pod("metrics-c-1")
		pods, history := metrics.Pods(), metrics.Watch()
		ns.Signal(hung, harness.SIGSTOP)

		metrics.Roll(func() {
			metrics.RequestRestart()
			Eventually(func() string { return metrics.AwaitCondition(v1alpha1.ConditionReconciling).Message }).Should(ContainSubstring(hung.Name + " does not answer"))
			Consistently(history.Deleted, 10*time.Second).Should(BeEmpty())
			ns.Signal(hung, harness.SIGCONT)
		})

		Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	})

	It("ends with every member in the ring if one is wanted back just after it has left", Label("scaling"), func() {
		underWrites(metrics, func() {
			metrics.Edit("replicas: 1")
			awaitLeaver()
			operator.Stop()
			Eventually(m3Nodes(metrics)).Should(HaveLen(5))
			metrics.Edit("replicas: 2")
			operator.Start()
		})
	})

	It("shrinks, and keeps each volume until the placement can be read without its member", Label("scaling"), func() {
		etcd, claims := metrics.Pod("etcd"), claimsIn(ns)
		stayers := slices.DeleteFunc(metrics.Pods(), func(pod corev1.Pod) bool { return pod.Name[len(pod.Name)-1] != '0' })

		underWrites(metrics, func() {
			metrics.Edit("replicas: 1")
			awaitLeaver()
			ns.Signal(etcd, harness.SIGSTOP)
			Consistently(claimsIn, 15*time.Second, time.Second).WithArguments(ns).Should(Equal(claims))
			Expect(metrics.Pods()).To(HaveLen(6))
			ns.Signal(etcd, harness.SIGCONT)
		})

		Expect(metrics.Pods()).To(HaveExactElements(HaveField("UID", stayers[0].UID), HaveField("UID", stayers[1].UID), HaveField("UID", stayers[2].UID)))
		Eventually(claimsIn).WithArguments(ns).Should(MatchRegexp(`^\S+ \S+ \S+$`))
	})
})
