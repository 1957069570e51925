package integration

import (
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

const morePodsAndMemory = "replicas: 3, resources: {limits: {memory: 384Mi}}"

func (c *cluster) expectMorePodsAndMemory() {
	c.t.Helper()
	c.awaitReady().expectWhole()
	for _, pod := range c.pods() {
		c.Expect(pod.Spec.Containers[0].Resources.Limits.Memory().String()).To(Equal("384Mi"), pod.Name)
		c.Expect(c.setting(pod.Name, "maxmemory")).To(Equal("268435456"), pod.Name)
	}
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestOneEditOfReplicasAndMemoryReachesEveryPod(t *testing.T) {
	t.Parallel()
	const before = "replicas: 2, resources: {limits: {memory: 192Mi}}"

	t.Run("though the operator is killed right after it", func(t *testing.T) {
		c := setUp(t).running(before)

		c.killAt(like("POST controllerrevisions"), func() { c.edit(morePodsAndMemory) })
		c.killAt(like("PUT statefulsets/cache"), func() { c.operator = c.start(v1) })
		c.killAt(like("PATCH pods/*/resize"), func() { c.operator = c.start(v1) })
		c.operator = c.start(v1)

		c.expectMorePodsAndMemory()
	})

	t.Run("though the cache shows none of the new pods", func(t *testing.T) {
		c := setUp(t).running(before)
		catchUp := c.operator.lag("pods", "persistentvolumeclaims")

		c.edit(morePodsAndMemory)
		c.Eventually(c.pods).Should(HaveLen(3))
		c.settle()
		catchUp()

		c.expectMorePodsAndMemory()
	})

	for _, resource := range []string{"statefulsets", "controllerrevisions"} {
		t.Run("though the cache shows the old "+resource+" throughout", func(t *testing.T) {
			c := setUp(t).running(before)
			catchUp := c.operator.lag(resource)

			c.edit(morePodsAndMemory)
			c.Eventually(c.causes).WithPolling(time.Second).Should(HaveExactElements(revision.Created, revision.Completed, revision.SpecChanged, revision.Completed))
			catchUp()

			c.expectMorePodsAndMemory()
		})
	}
}

// The servers look healthy, and the cache shows the pods as they were. Only the API server knows that one is on its way out.
func TestNothingIsDisruptedOnTheWordOfTheCache(t *testing.T) {
	c := setUp(t).running("rollout: {paused: true}")
	c.retarget(c.askForRestart)
	leaving := c.replicas()[1]
	resume := c.neglect(leaving)
	catchUp := c.operator.lag("pods")
	c.delete(c.pod(leaving))
	c.forget()

	c.edit("rollout: null")
	c.awaitTemplate()

	c.Expect(c.calls(call.removesPod)).To(BeEmpty())
	catchUp()
	resume()
	c.awaitReady().expectWhole()
	c.Expect(c.restarts()).To(Equal(onceEach(3)))
}

func TestAnEvictionSparesThePodThatHasTakenTheName(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	first := c.replicas()[0]
	await, resume := c.suspendAt(evictionOf(first))
	c.askForRestart()
	await()

	resumeNode := c.neglect(first) // no budget protects a pod that is Pending
	successor := c.replaceAtOnce(first)
	resume()
	c.settle()

	c.Expect(c.pod(first)).To(And(HaveField("UID", successor.UID), HaveField("DeletionTimestamp", BeNil())))
	c.Expect(c.log()).To(ContainElement(And(ContainSubstring("evict "+first), MatchRegexp("Precondition|UID"))))
	resumeNode()
	c.awaitReady().expectWhole()
	c.Expect(c.restarts()).To(Equal(onceEach(2)))
}

func TestADeleteSparesThePodThatHasTakenTheName(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	first := c.replicas()[0]
	c.edit(tooMuchMemory)
	c.awaitCause("Insufficient memory")
	await, resume := c.suspendAt(like("DELETE pods/" + first))
	c.edit("resources: null")
	await()

	successor := c.replaceAtOnce(first)
	resume()

	c.awaitReady().expectWhole()
	c.Expect(c.pod(first).UID).To(Equal(successor.UID))
}

func TestATemplateWhosePodsWouldBeRefusedIsNeverInstalled(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	template := c.template()

	// A StatefulSet accepts this. Pod Security refuses only its pods.
	c.edit("podTemplate: {spec: {hostPID: true}}")

	c.Eventually(func() bool {
		return c.condition(v1alpha1.ConditionStalled).Reason == "PodRefused" || c.template() != template
	}).Should(BeTrue())
	c.settle()
	c.Expect(c.template()).To(Equal(template))
	c.Expect(c.awaitStalled("PodRefused")).To(ContainSubstring("hostPID"))
	c.Expect(c.restarts()).To(BeEmpty())

	c.edit("podTemplate: null")
	c.awaitReady()
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestARolloutGoesOnByItselfOnceItsPodsAreAdmitted(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	var admitted atomic.Bool
	webhook(c.namespace, "pods", func(*corev1.Pod) error {
		if admitted.Load() {
			return nil
		}
		return errors.New("the image is not signed")
	})

	c.edit("image: %s", otherImage)
	c.Expect(c.awaitStalled("PodRefused")).To(ContainSubstring("the image is not signed"))
	c.Expect(c.restarts()).To(BeEmpty())

	admitted.Store(true)
	c.awaitReady().expectWhole()
	c.Expect(c.restarts()).To(Equal(onceEach(1)))
}

func TestAFailedReadOfKubernetesIsNotAnEmptyOne(t *testing.T) {
	c, held := setUp(t).holding("replicas: 2")

	for _, target := range []string{"statefulsets", "pods", "persistentvolumeclaims", "controllerrevisions", "services/cache"} {
		c.settle()
		c.forget()
		failed := c.failCalls(like("GET " + target))
		c.delete(fetch(c.namespace, "cache-read", &corev1.Service{})) // a repair, for which it reads past its cache
		c.Eventually(failed).Should(BeNumerically(">=", 3))
		c.Expect(c.changes()).To(BeEmpty(), target)

		c.intercept(nil)
		c.expectFrozen(held)
	}
}

func TestASecretThatCannotBeReadChangesNothing(t *testing.T) {
	ns := setUp(t)
	ns.newSecretMine("a password")
	c := ns.running("replicas: 2, auth: {secretName: mine}")
	c.settle()
	c.forget()

	failed := c.failCalls(like("GET secrets/*"))
	c.upgrade(v1)
	c.Expect(c.await(v1alpha1.ConditionReconciling, "Retrying")).To(ContainSubstring(errOffline.Error()))
	c.settle()
	c.Expect(failed()).To(BeNumerically(">=", 3))

	c.intercept(nil)
	c.awaitReady().settle()
	c.Expect(c.changes()).To(BeEmpty())
}

func TestARolloutWaitsForAServerThatItCannotAsk(t *testing.T) {
	c := setUp(t).running("")
	unseen := c.replicas()[1]
	c.failCalls(func(call call) bool { return call.verb == http.MethodGet && call.target == "servers/"+unseen })

	c.retarget(c.askForRestart).awaitTemplate()

	c.Expect(c.restarts()).To(BeEmpty())
	c.Expect(c.status().Members).To(ContainElement(And(HaveField("Name", unseen), HaveField("Role", v1alpha1.Unknown))))
	c.intercept(nil)
	c.awaitReady()
	c.Expect(c.restarts()).To(Equal(onceEach(3)))
}

func TestARolloutAndADrainShareOneBudget(t *testing.T) {
	c := setUp(t).running("")
	first, drained := c.replicas()[0], c.replicas()[1]
	resumeNode := c.neglect(drained)
	c.awaitBudget()
	await, resume := c.suspendAt(evictionOf(first))
	c.askForRestart()
	await()

	c.Expect(api.SubResource("eviction").Create(c.ctx, c.pod(drained), &policyv1.Eviction{})).To(Succeed())
	resume()
	c.settle()

	c.Expect(c.restarts()).To(Equal(map[string]int{drained: 1}))
	resumeNode()
	c.awaitReady().expectWhole()
	c.Expect(c.restarts()).To(Equal(onceEach(3)))
}

func TestAPodThatHangsOnItsWayOutStallsTheRolloutAndIsNeverForced(t *testing.T) {
	c := setUp(t).running("")
	first := c.replicas()[0]
	resume := c.neglect(first)
	hung := c.pod(first)
	c.askForRestart()
	c.Eventually(c.restarts).Should(HaveKey(first))

	c.edit("rollout: {progressDeadline: 1s}")

	c.Expect(c.awaitStalled("ProgressDeadlineExceeded")).To(ContainSubstring(first + " is terminating on node " + nodeName))
	c.settle()
	c.Expect(c.pod(first).UID).To(Equal(hung.UID))
	c.Expect(c.calls(like("DELETE pods/*"))).To(BeEmpty())
	resume()
	c.awaitReady()
	c.Expect(c.restarts()).To(Equal(onceEach(3)))
}

func TestABudgetThatAlwaysRefusesStallsTheRolloutAndIsNamed(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.create(&policyv1.PodDisruptionBudget{ObjectMeta: c.meta("second-budget"), Spec: policyv1.PodDisruptionBudgetSpec{
		MaxUnavailable: new(intstr.FromInt32(0)), Selector: &metav1.LabelSelector{},
	}})
	c.edit("config: {databases: 4}")
	c.awaitCause("more than one PodDisruptionBudget")

	c.edit("rollout: {progressDeadline: 1s}")

	c.Expect(c.awaitStalled("RolledBack")).To(ContainSubstring("PodDisruptionBudget"))
	c.awaitHealthy()
	c.Expect(c.restarts()).To(BeEmpty())
	c.Expect(c.template()).To(Equal(c.status().Revision))
}

func TestAReplicaThatLoopsOnFullSyncStallsTheRolloutAndIsNamed(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	replica := c.replicas()[0]
	// The primary takes so long over each key that the replica times out, and asks again.
	c.Expect(c.dial(c.primary()).ConfigSet(c.ctx, "rdb-key-save-delay", "2000000000").Err()).To(Succeed())
	c.edit("config: {repl-timeout: 2, databases: 4}, rollout: {progressDeadline: 1h}")
	c.awaitCause(replica + " is not in sync")

	c.edit("rollout: {progressDeadline: 3s}")

	c.Expect(c.awaitStalled("RolledBack")).To(ContainSubstring(replica + " is not in sync"))
	c.Expect(c.restarts()).NotTo(HaveKey(c.primary()))
}

func TestThePasswordCanBeTurnedOffAndOnWithOneRollEach(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	anyoneGetsIn := func() error {
		client := connect(c.pod(c.primary()).Status.PodIP, "", "")
		defer client.Close()
		return client.Ping(c.ctx).Err()
	}

	c.roll(func() { c.edit("auth: {disabled: true}") })
	c.Expect(anyoneGetsIn()).To(Succeed())

	c.roll(func() { c.edit("auth: {disabled: false}") })
	c.Expect(anyoneGetsIn()).To(MatchError(ContainSubstring("NOAUTH")))
	c.expectWhole()
	c.Expect(c.restarts()).To(HaveEach(2))
}

func TestAHandoverToAReplicaThatCannotCatchUpIsCalledOff(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	primary, heir := c.primary(), c.replicas()[0]
	await, resume := c.suspendAt(like("DO hand over*"))
	c.edit("image: %s", otherImage)
	await()

	// A paused replica answers, and applies nothing.
	toPrimary, toHeir := c.dial(primary), c.dial(heir)
	c.Expect(toHeir.Do(c.ctx, "CLIENT", "PAUSE", patience.Milliseconds(), "WRITE").Err()).To(Succeed())
	c.Expect(toPrimary.Set(c.ctx, "key-1", "last before the handover", 0).Err()).To(Succeed())
	resume()

	c.Eventually(c.log).Should(ContainElement(ContainSubstring("did not take over")))
	c.Eventually(c.primary).Should(Equal(primary))
	c.Expect(toPrimary.Set(c.ctx, "key-2", "first after it", 0).Err()).To(Succeed())
	c.Expect(c.restarts()).NotTo(HaveKey(primary))

	c.Expect(toHeir.ClientUnpause(c.ctx).Err()).To(Succeed())
	c.awaitReady().expectWhole()
	c.Expect(c.dial(c.primary()).MGet(c.ctx, "key-1", "key-2").Result()).To(HaveExactElements("last before the handover", "first after it"))
}

func TestWhatAWebhookDoesToPodsIsNoReasonToRestartThem(t *testing.T) {
	c := setUp(t).running("replicas: 2, podTemplate: {spec: {hostAliases: [{ip: 127.0.0.1, hostnames: [self]}]}}")
	identity := corev1.EnvVar{Name: "CLOUD_IDENTITY", Value: "injected"}
	webhook(c.namespace, "pods", func(pod *corev1.Pod) error {
		db := &pod.Spec.Containers[0]
		db.Env, db.Resources.Requests, pod.Spec.HostAliases = append(db.Env, identity), corev1.ResourceList{corev1.ResourceMemory: nodeMemory}, nil
		return nil
	})
	member := c.replicas()[0]

	c.recreate(member)

	c.Expect(c.pod(member).Spec.Containers[0].Env).To(ContainElement(identity))
	c.awaitReady().expectRest()
	c.Expect(c.restarts()).To(Equal(map[string]int{member: 1}))
}

// The webhook plays an older API server, which drops a field and rewrites a claim template. Then that server is upgraded.
func TestWhatAServerDoesToAStatefulSetIsNoReasonToRestartItsPods(t *testing.T) {
	ns := setUp(t)
	var upgraded atomic.Bool
	webhook(ns, "statefulsets", func(set *appsv1.StatefulSet) error {
		if !upgraded.Load() {
			set.Spec.Template.Spec.SecurityContext.FSGroupChangePolicy = nil
			set.Spec.VolumeClaimTemplates[0].Annotations = map[string]string{"example.com/rewritten": "yes"}
		}
		return nil
	}, admissionv1.Update)
	c := ns.running("replicas: 2")
	set := c.set()
	c.Expect(set.Spec.Template.Spec.SecurityContext.FSGroupChangePolicy).To(BeNil())
	c.expectRest()

	upgraded.Store(true)
	c.expectRest()
	c.Expect(c.set()).To(And(HaveField("UID", set.UID), HaveField("Generation", set.Generation)))

	// Once the server keeps the field, the same template is a new revision to the StatefulSet's controller.
	c.patch(set, "spec: {minReadySeconds: 1}")
	c.Eventually(c.set).Should(And(HaveField("Spec.MinReadySeconds", BeZero()), WithTransform(isObserved, BeTrue())))
	c.Expect(c.set().Status.UpdateRevision).NotTo(Equal(c.pod("cache-0").Labels[appsv1.StatefulSetRevisionLabel]))
	c.awaitReady().expectRest()
	c.Expect(c.restarts()).To(BeEmpty())
}

func isObserved(set *appsv1.StatefulSet) bool { return set.Status.ObservedGeneration == set.Generation }

// awaitTemplate returns once the operator has seen that the StatefulSet makes pods of the target, and has had its chance to act on that.
func (c *cluster) awaitTemplate() {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		set := &appsv1.StatefulSet{}
		g.Expect(c.operator.cache.Get(c.ctx, c.key(c.name), set)).To(Succeed())
		g.Expect(set.Labels).To(HaveKeyWithValue(v1alpha1.RevisionLabel, c.status().Revision))
		g.Expect(isObserved(set)).To(BeTrue())
	}).Should(Succeed())
	c.settle()
}

func (c *cluster) awaitBudget() {
	c.t.Helper()
	c.Eventually(func() int32 {
		return fetch(c.namespace, c.name, &policyv1.PodDisruptionBudget{}).Status.DisruptionsAllowed
	}).Should(BeEquivalentTo(1))
}

// replaceAtOnce deletes a member's pod with no grace, and returns its successor.
func (c *cluster) replaceAtOnce(member string) corev1.Pod {
	c.t.Helper()
	old, pods := c.pod(member), []corev1.Pod{}
	c.delete(old, client.GracePeriodSeconds(0))
	c.Eventually(func() []corev1.Pod {
		pods = slices.DeleteFunc(c.pods(), func(pod corev1.Pod) bool { return pod.Name != member || pod.UID == old.UID })
		return pods
	}).ShouldNot(BeEmpty())
	return pods[0]
}
