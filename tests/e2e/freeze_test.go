//go:build e2e

package e2e

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

// expectUpgradeHeld upgrades the operator under a writer, and expects it to touch nothing and say what it holds.
func expectUpgradeHeld(ns *harness.Namespace, operator *harness.Operator, c *harness.Cluster) v1alpha1.Held {
	GinkgoHelper()
	// A StatefulSet's status moves its resourceVersion, so there the generation stands for the spec.
	versions := func() string {
		ours := v1alpha1.ClusterLabel + "=" + c.Name
		return ns.Kubectl("get", "statefulsets,pdb", "-l", ours, "-o", "custom-columns=:.metadata.uid,:.metadata.generation") +
			ns.Kubectl("get", "pods,services,networkpolicies", "-l", ours, "-o", "custom-columns=:.metadata.name,:.metadata.resourceVersion")
	}
	history, writer, revision := c.Watch(), c.StartWriter(), c.Status().Revision
	before := versions()

	operator.Upgrade(bundle.Next())

	held := c.AwaitHeld()
	Expect(held.Changes).To(ContainElement(ContainSubstring(harness.NextSetting)))
	Expect(held.IntroducedBy).To(ContainSubstring(bundle.Next().CSV.Spec.Version.String()))
	Consistently(history.Restarts).Should(BeEmpty())
	Expect(versions()).To(Equal(before))
	Expect(c.AwaitReady().Status().Revision).To(Equal(revision))
	Expect(writer.Stop()).To(loseAndFailNothing())
	return held
}

var _ = Describe("An operator that renders pods differently", Label("freeze"), Ordered, func() {
	var (
		ns                    *harness.Namespace
		operator              *harness.Operator
		cache, lone, eager    *harness.Cluster
		held                  v1alpha1.Held
		loneSince, eagerSince *harness.History
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("freeze")
		cache = ns.NewCluster("cache", "")
		lone = ns.NewCluster("lone", "replicas: 1")
		eager = ns.NewCluster("eager", "{replicas: 2, rollout: {operatorChanges: Apply}}")
		cache.AwaitReady()
		loneSince, eagerSince = lone.AwaitReady().Watch(), eager.AwaitReady().Watch()
	})
	expectStillHeld := func() {
		GinkgoHelper()
		Expect(cache.AwaitReady().AwaitHeld().Revision).To(Equal(held.Revision))
		Expect(cache.Pods()).To(HaveEach(Not(haveNextSetting())))
	}

	It("touches no pod, template or Service, and reports what it holds", func() {
		held = expectUpgradeHeld(ns, operator, cache)
		lone.AwaitHeld()
		Expect(loneSince.Restarts()).To(BeEmpty())
	})

	It("rolls a cluster whose operatorChanges is Apply, once", func() {
		Eventually(eager.Pods).Should(HaveEach(haveNextSetting()))
		Expect(eager.AwaitReady().Status().Held).To(BeNil())
		Expect(eagerSince.Restarts()).To(Equal(harness.OnceEach(eager.Pods()...)))
	})

	It("releases nothing when the cluster is scaled", func() {
		history := cache.Watch()
		ns.Kubectl("scale", "stc/cache", "--replicas=4")
		expectStillHeld()
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("brings a deleted pod back as it was", func() {
		history, replica := cache.Watch(), cache.Replicas()[0]
		cache.DeletePod(replica)
		expectStillHeld()
		Expect(history.Restarts()).To(Equal(harness.OnceEach(replica)))
	})

	DescribeTable("rebuilds the StatefulSet from the log, and restarts no pod", func(kubectl ...string) {
		history, writer := cache.Watch(), cache.StartWriter()
		before := harness.Fetch(ns, "cache", &appsv1.StatefulSet{}).Spec

		ns.Kubectl(kubectl...)

		Eventually(func() (appsv1.StatefulSetSpec, error) {
			var set appsv1.StatefulSet
			err := ns.Get(context.Background(), ns.Key("cache"), &set)
			return set.Spec, err
		}).Should(Equal(before))
		Consistently(history.Restarts).Should(BeEmpty())
		expectStillHeld()
		Expect(writer.Stop()).To(loseAndFailNothing())
	},
		Entry("when it is deleted", "delete", "statefulset/cache"),
		Entry("when it is deleted without its pods", "delete", "statefulset/cache", "--cascade=orphan"),
		Entry("when it is edited", "set", "env", "statefulset/cache", "EDITED=by-hand"),
	)

	It("applies held changes when apply-held names them, and only then", func() {
		data := lone.Seed()
		lone.Annotate(v1alpha1.ApplyHeldAnnotation, "0123456789")
		Consistently(loneSince.Restarts).Should(BeEmpty())

		lone.Roll(func() { lone.Annotate(v1alpha1.ApplyHeldAnnotation, lone.AwaitHeld().Revision) })

		Expect(lone.Pods()).To(HaveEach(haveNextSetting()))
		Expect(lone.Status().Held).To(BeNil())
		Expect(loneSince.Restarts()).To(Equal(harness.OnceEach(lone.Pods()...)))
		Expect(data.Report()).To(loseNothing())
	})

	It("takes held changes along with a restart, at one restart a pod", func() {
		expectCleanRoll(cache, cache.RequestRestart)
		Expect(cache.Pods()).To(HaveEach(haveNextSetting()))
		Expect(cache.Status().Held).To(BeNil())
	})
})
