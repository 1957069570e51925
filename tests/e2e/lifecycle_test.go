//go:build e2e

package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

func volumeSizes(ns *harness.Namespace, c *harness.Cluster) (sizes []string) {
	for _, pod := range c.Pods() {
		sizes = append(sizes, harness.Fetch(ns, "data-"+pod.Name, &corev1.PersistentVolumeClaim{}).Status.Capacity.Storage().String())
	}
	return sizes
}

var _ = Describe("A cluster keeps its data", Label("lifecycle"), Ordered, func() {
	var (
		ns       *harness.Namespace
		operator *harness.Operator
		cache    *harness.Cluster
		data     *harness.Writer
	)
	BeforeAll(func() {
		ns, operator = withOwnOperator("lifecycle")
		cache = ns.NewCluster("cache", "").AwaitReady()
		data = cache.Seed()
	})
	AfterEach(func() { Expect(data.Report()).To(loseNothing()) })

	It("when it is scaled out, which restarts no pod", func() {
		history, writer := cache.Watch(), cache.StartWriter()
		cache.Edit("replicas: 5")
		cache.AwaitReady()
		Expect(history.Restarts()).To(BeEmpty())
		Expect(writer.Stop()).To(loseAndFailNothing())
	})

	It("when it is scaled in past its primary, which hands over first", func() {
		cache.DeletePod(cache.Pod("cache-0"))
		Expect(cache.AwaitReady().Primary().Name).NotTo(Equal("cache-0"))
		history, writer := cache.Watch(), cache.StartWriter()

		cache.Edit("replicas: 1")

		cache.AwaitReady()
		Expect(history.Deleted()).To(HaveExactElements("cache-4", "cache-3", "cache-2", "cache-1"))
		Expect(writer.Stop()).To(loseAndFailNothing())
	})

	It("when members that left come back", func() {
		data = cache.Seed() // which their volumes lack
		history := cache.Watch()
		cache.Edit("replicas: 3")
		for _, pod := range cache.AwaitReady().Pods() {
			Expect(data.MissingFrom(pod)).To(BeZero(), pod.Name)
		}
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("and its password when it is deleted and created again", func() {
		password := harness.Fetch(ns, "cache-auth", &corev1.Secret{}).Data
		ns.Kubectl("delete", "stc/cache")
		Eventually(cache.Pods).Should(BeEmpty())

		cache = ns.NewCluster("cache", "").AwaitReady()
		Expect(harness.Fetch(ns, "cache-auth", &corev1.Secret{}).Data).To(Equal(password))
	})

	// A restore makes the resource anew, and brings the rest back with no owners.
	It("and its pods when it is restored, and then follows an edit", func() {
		history := cache.Watch()
		operator.Stop()
		ns.Kubectl("delete", "stc/cache", "--cascade=orphan", "--timeout=2m")
		ns.Kubectl("delete", "statefulset/cache", "--cascade=orphan", "--timeout=2m")
		cache = ns.NewCluster("cache", "")
		operator.Start()

		cache.AwaitReady()
		Expect(metav1.IsControlledBy(harness.Fetch(ns, "cache", &corev1.Service{}), cache.Get())).To(BeTrue())
		Expect(metav1.IsControlledBy(harness.Fetch(ns, "cache", &appsv1.StatefulSet{}), cache.Get())).To(BeTrue())
		Consistently(history.Restarts).Should(BeEmpty())

		expectCleanRoll(cache, func() { cache.Edit("image: %s", harness.OtherValkeyImage) })
		Expect(cache.Pods()).To(HaveEach(WithTransform(database, HaveField("Image", harness.OtherValkeyImage))))
	})
})

// The lab's stand-in for a storage driver does the growing.
var _ = Describe("Volumes", Label("lifecycle", "volumes"), Ordered, func() {
	var ns *harness.Namespace
	BeforeAll(func() { ns, _ = withOwnOperator("volumes") })

	It("grow with no restart, and later members get the new size", func() {
		c := ns.NewCluster("growing", "replicas: 2").AwaitReady()
		history, writer := c.Watch(), c.StartWriter()

		c.Edit("storage: {size: 2Gi}")
		Expect(volumeSizes(ns, c.AwaitReady())).To(HaveExactElements("2Gi", "2Gi"))

		c.Edit("replicas: 3")
		Expect(volumeSizes(ns, c.AwaitReady())).To(HaveExactElements("2Gi", "2Gi", "2Gi"))
		Expect(history.Restarts()).To(BeEmpty())
		Expect(writer.Stop()).To(loseAndFailNothing())
	})

	It("whose class cannot grow them stall the cluster, until the edit is taken back", func() {
		c := ns.NewCluster("fixed", "{replicas: 1, storage: {storageClassName: fixed-size}}").AwaitReady()
		history := c.Watch()

		c.Edit("storage: {size: 2Gi}")
		Expect(c.AwaitCondition(v1alpha1.ConditionStalled).Message).To(ContainSubstring("must support resize"))
		c.AwaitWritable()

		c.Edit("storage: {size: 1Gi}")
		Expect(volumeSizes(ns, c.AwaitReady())).To(HaveExactElements("1Gi"))
		Expect(history.Restarts()).To(BeEmpty())
	})
})
