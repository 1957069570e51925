package integration

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

func TestAtRestItWritesNothingAndReadsOnlyItsCacheAndTheServers(t *testing.T) {
	c := setUp(t).running("")

	c.expectRest()

	c.forget()
	c.settle()
	c.Expect(c.calls(func(call) bool { return true })).To(HaveEach(HavePrefix("GET servers/")))
}

func TestAStoppedClusterRests(t *testing.T) {
	c := setUp(t).running("replicas: 1")

	c.edit("stopped: true")

	c.await(v1alpha1.ConditionReady, "Stopped")
	c.expectRest()
}

func TestItServesOnlyTheNamespacesThatItWatches(t *testing.T) {
	t.Parallel()
	first, second, other := newNamespace(t), newNamespace(t), newNamespace(t)
	ignored := other.newCluster("ignored", "replicas: 1")

	first.operator = first.start(release{version: v1.version, watches: &[]string{first.name, second.name}})

	first.newCluster("cache", "replicas: 1").awaitReady()
	second.newCluster("cache", "replicas: 1").awaitReady()
	first.Expect(first.operator.passesOver("ignored")).To(BeEmpty())
	first.Expect(ignored.status().Conditions).To(BeEmpty())
}

func TestItsCacheHoldsNothingUnrelated(t *testing.T) {
	ns := setUp(t)
	c := ns.running("replicas: 1")
	template := c.pod("cache-0")
	for n := range 10 {
		name := ns.meta(fmt.Sprint("unrelated-", n))
		ns.create(&corev1.Pod{ObjectMeta: name, Spec: template.Spec})
		ns.create(&corev1.Service{ObjectMeta: name, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	}

	ns.upgrade(v1)
	c.settle()

	var (
		pods     corev1.PodList
		services corev1.ServiceList
		history  appsv1.ControllerRevisionList
	)
	for _, list := range []client.ObjectList{&pods, &services, &history} {
		ns.Expect(ns.operator.cache.List(ns.ctx, list)).To(Succeed())
	}
	ns.Expect(pods.Items).To(ConsistOf(HaveField("Name", "cache-0")))
	ns.Expect(services.Items).To(HaveEach(HaveField("Name", HavePrefix("cache"))))
	ns.Expect(history.Items).To(HaveEach(HaveField("Name", HavePrefix("cache-log-"))), "not even the StatefulSet's own revisions")
	ns.Expect(ns.calls(like("WATCH *"))).NotTo(ContainElement(BeElementOf("WATCH secrets", "WATCH configmaps")))
}

func TestAClusterOutlivesItsOperatorAndIsManagedByTheNext(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.operator.stop()
	member, claims := c.replicas()[0], identities(c.claims())
	c.Expect(c.get().Finalizers).To(BeEmpty())

	c.replaceAtOnce(member)
	c.operator = c.start(v1)
	c.settle()

	c.awaitReady().expectWhole()
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.Expect(c.restarts()).To(Equal(map[string]int{member: 1}))
}

func TestWhatIsDeletedOrEditedAroundThePodsIsPutBack(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	for _, object := range c.surroundings() {
		c.delete(object)
		c.Eventually(func() error { return api.Get(c.ctx, client.ObjectKeyFromObject(object), object) }).Should(Succeed())
	}
	c.Eventually(c.primary).Should(Equal("cache-0"))

	service := fetch(c.namespace, "cache-read", &corev1.Service{})
	selector := service.Spec.Selector
	c.patch(service.DeepCopy(), "{metadata: {annotations: {example.com/balancer: assigned}}, spec: {selector: {by: hand}}}")

	c.Eventually(func() *corev1.Service { return fetch(c.namespace, "cache-read", &corev1.Service{}) }).
		Should(And(HaveField("Spec.Selector", selector), HaveField("Annotations", HaveKey("example.com/balancer"))))
	c.settle()
	c.awaitReady().expectRest()
}

func (ns *namespace) awaitGone(object client.Object) {
	ns.t.Helper()
	ns.Eventually(func() error { return api.Get(ns.ctx, client.ObjectKeyFromObject(object), object) }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func TestAViewOfADeletedClusterHarmsNothingOfItsSuccessor(t *testing.T) {
	ns := setUp(t)
	c := ns.running("replicas: 2")
	claims, stale := identities(c.claims()), ns.operator
	defer stale.lag("statefulclusters")()
	c.delete(c.ref(), client.PropagationPolicy(metav1.DeletePropagationForeground))
	ns.awaitGone(c.ref())
	c.Eventually(c.pods).Should(BeEmpty())

	c = ns.newCluster("cache", "replicas: 2")
	c.awaitPassOf(stale) // no word of the new cluster reaches it
	c.Eventually(c.causes).Should(HaveExactElements(revision.Created, revision.Completed))
	pods := identities(c.pods())
	c.awaitPassOf(stale)

	c.Expect(identities(c.pods())).To(Equal(pods))
	c.Expect(identities(c.claims())).To(Equal(claims))
	ns.upgrade(v1)
	c.awaitReady().expectWhole()
}

func TestAClusterThatIsCreatedAgainAtOnceFindsItsData(t *testing.T) {
	ns := setUp(t)
	c := ns.running("replicas: 2")
	claims := identities(c.claims())

	c.delete(c.ref())
	c = ns.newCluster("cache", "replicas: 2") // while the garbage collector is still at work

	c.awaitReady().settle()
	c.awaitReady().expectWhole()
	c.Expect(identities(c.claims())).To(Equal(claims))
}

func TestARestoredClusterIsAdoptedAndItsChangesStayHeld(t *testing.T) {
	t.Parallel()
	for name, withLog := range map[string]bool{"with its log": true, "without its log": false} {
		t.Run(name, func(t *testing.T) {
			ns := setUp(t)
			c, held := ns.holding("replicas: 2")
			ns.operator.stop()
			for _, owner := range []client.Object{c.ref(), c.set()} {
				ns.delete(owner, client.PropagationPolicy(metav1.DeletePropagationOrphan))
				ns.awaitGone(owner)
			}
			for _, entry := range c.logObjects() {
				if !withLog {
					ns.delete(&entry)
				}
			}

			c = ns.newCluster("cache", "replicas: 2")
			ns.operator = ns.start(v2)

			c.expectFrozen(held)
			c.expectWhole()
			for _, entry := range c.logObjects() {
				c.Expect(entry.OwnerReferences).To(ConsistOf(HaveField("UID", c.get().UID)))
			}
			for _, object := range append(c.surroundings(), c.set()) {
				c.Expect(metav1.IsControlledBy(object, c.get())).To(BeTrue(), object.GetName())
			}
			c.expectRest()
		})
	}
}

func TestMembersDroppedWhileThereAreNoPodsComeUpBeforeTheyLeave(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct{ down, up func(*cluster) }{
		"while it is stopped": {
			down: func(c *cluster) { c.edit("stopped: true") },
			up: func(c *cluster) {
				c.edit("replicas: 1")
				c.await(v1alpha1.ConditionReady, "Stopped")
				c.edit("stopped: false")
			},
		},
		"between deleting it and creating it again": {
			down: func(c *cluster) { c.delete(c.ref()) },
			up:   func(c *cluster) { c.newCluster("cache", "replicas: 1") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := setUp(t).running("replicas: 2")
			c.failOver()
			c.awaitReady().settle()
			c.Expect(c.primary()).To(Equal("cache-1"))
			// The member that stays misses the last write.
			resume := c.neglect("cache-0")
			c.crash("cache-0")
			c.Expect(c.dial("cache-1").Set(c.ctx, "key-1", "newest", 0).Err()).To(Succeed())
			c.replaceAtOnce("cache-0")
			way.down(c)
			c.Eventually(c.pods).Should(BeEmpty())
			resume()

			way.up(c)

			c.awaitReady().expectWhole()
			c.Expect(c.dial("cache-0").Get(c.ctx, "key-1").Result()).To(Equal("newest"))
		})
	}
}

func TestTheSuccessorOfACutOffPrimaryWinsAColdStart(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	old := c.primary()
	toOld, resume := c.dial(old), c.neglect(old)
	// The replica loses its link and cannot make another, and the old primary goes on writing alone.
	c.operator.stop()
	c.Expect(c.dial(c.replicas()[0]).ConfigSet(c.ctx, "masteruser", "nobody").Err()).To(Succeed())
	c.Expect(toOld.ClientKillByFilter(c.ctx, "TYPE", "replica").Err()).To(Succeed())
	for n := range 2 * keyCount {
		c.Expect(toOld.Set(c.ctx, fmt.Sprint("unreplicated-", n), "value", 0).Err()).To(Succeed())
	}
	c.Expect(toOld.Save(c.ctx).Err()).To(Succeed())
	c.crash(old)
	c.operator = c.start(v1)
	c.Eventually(c.primary).ShouldNot(Equal(old))
	c.Expect(c.dial(c.primary()).Set(c.ctx, "key-1", "the successor's", 0).Err()).To(Succeed())

	c.edit("stopped: true")
	c.Eventually(c.restarts).Should(HaveKey(old))
	resume()
	c.await(v1alpha1.ConditionReady, "Stopped")
	c.edit("stopped: false")

	c.awaitReady().expectWhole()
	c.Expect(c.dial(old).Get(c.ctx, "key-1").Result()).To(Equal("the successor's"))
}

func TestAMemberThatHasJustLeftCanBeAskedBack(t *testing.T) {
	c := setUp(t).running("")
	c.killAt(like("PUT statefulsets/cache"), func() { c.edit("replicas: 2") })
	c.Expect(fetch(c.namespace, "data-cache-2", &corev1.PersistentVolumeClaim{}).Annotations).To(ContainElement("Left"))

	c.edit("replicas: 3")
	c.operator = c.start(v1)

	c.awaitReady().expectWhole()
	c.Expect(fetch(c.namespace, "data-cache-2", &corev1.PersistentVolumeClaim{}).Annotations).NotTo(ContainElement("Left"))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestAMemberStaysWhileThoseThatRemainCannotBeAsked(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.failCalls(like("GET servers/cache-0"))

	c.edit("replicas: 1")
	c.await(v1alpha1.ConditionReconciling, "Scaling")
	c.settle()

	c.Expect(c.restarts()).To(BeEmpty())
	c.intercept(nil)
	c.awaitReady().expectWhole()
}
