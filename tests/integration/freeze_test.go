package integration

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// holding returns a running cluster under an operator that would render it differently.
func (ns *namespace) holding(spec string) (*cluster, *v1alpha1.Held) {
	ns.t.Helper()
	c := ns.running(spec)
	ns.upgrade(v2)
	return c, c.awaitHeld()
}

// expectFrozen expects the first release's pods, never restarted, and the same changes held.
func (c *cluster) expectFrozen(held *v1alpha1.Held) {
	c.t.Helper()
	c.settle()
	c.awaitReady()
	c.Expect(c.restarts()).To(BeEmpty())
	c.Expect(c.renderedBy()).To(HaveEach("v1"))
	c.Expect(c.revisions()).To(HaveEach(c.template()))
	c.Expect(c.awaitHeld().Revision).To(Equal(held.Revision))
}

// renderedBy tells, for each pod, which release made its template.
func (c *cluster) renderedBy() []string {
	return each(c.pods(), func(pod *corev1.Pod) string {
		for _, env := range pod.Spec.Containers[0].Env {
			if env.Name == "NEW_IN" {
				return env.Value
			}
		}
		return "v1"
	})
}

func (c *cluster) setting(member, name string) string {
	c.t.Helper()
	settings, err := c.dial(member).ConfigGet(c.ctx, name).Result()
	c.Expect(err).NotTo(HaveOccurred())
	return settings[name]
}

// withDefault is a release that has a default of its own for a setting.
func withDefault(version, setting, value string) release {
	return release{version: version, alter: func(spec engine.Spec, content *engine.Content) {
		if _, chosen := spec.Config[setting]; !chosen {
			content.Config.Settings[setting] = []string{value}
		}
	}}
}

func TestAnUpgradeWritesNothingButWhatItHolds(t *testing.T) {
	ns := setUp(t)
	clusters := []*cluster{ns.newCluster("cache", ""), ns.newCluster("lone", "replicas: 1"), ns.newCluster("diskless", "replicas: 2, storage: {ephemeral: true}")}
	clusters[1].awaitReady().edit("rollout: {progressDeadline: 1h}") // an edit that reaches no pod leaves no opening
	for _, c := range clusters {
		c.awaitReady().settle()
	}
	ns.forget()

	ns.upgrade(release{
		version:     "2.0.0",
		podDefaults: "spec: {initContainers: [{name: helper, image: 'helper:2', securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}",
		alter: func(_ engine.Spec, content *engine.Content) {
			content.Config.Settings["timeout"] = []string{"300"}
			content.Services[0].Spec.SessionAffinity = corev1.ServiceAffinityClientIP
		},
	})

	for _, c := range clusters {
		ns.Expect(c.awaitHeld().Changes).To(ConsistOf("config.timeout: (none) -> 300", ContainSubstring("helper:2"), ContainSubstring("sessionAffinity")))
		c.settle()
		ns.Expect(c.await(v1alpha1.ConditionChangesHeld, "ChangesHeld")).To(ContainSubstring(v1alpha1.ApplyHeldAnnotation + "=" + c.status().Held.Revision))
		ns.Expect(c.condition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionTrue))
	}
	ns.Expect(ns.changes()).To(BeEmpty())
	ns.Expect(ns.events("Normal ChangesHeld")).To(HaveLen(len(clusters)))
	clusters[0].expectRest()

	created := ns.newCluster("created-later", "replicas: 1").awaitReady()
	ns.Expect(created.pods()[0].Spec.InitContainers).To(ConsistOf(HaveField("Image", "helper:2")))
	ns.Expect(created.status().Held).To(BeNil())
}

func TestAnUpgradeThatOnlyAddsUnsetFieldsHoldsNothing(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.settle()
	c.forget()

	c.upgrade(release{version: "2.0.0", alter: func(_ engine.Spec, content *engine.Content) {
		content.Pod.Spec.Tolerations, content.Pod.Spec.NodeSelector = []corev1.Toleration{}, map[string]string{}
	}})

	c.settle()
	c.Expect(c.changes()).To(BeEmpty())
}

func TestHeldChangesStayHeld(t *testing.T) {
	c, held := setUp(t).holding("replicas: 2")

	for _, step := range []struct {
		when string
		do   func()
	}{
		{"the cluster is scaled", func() { c.edit("replicas: 3") }},
		{"its volumes grow", func() { c.edit("storage: {size: 2Gi}") }},
		{"its status is lost", func() {
			c.Expect(api.Status().Patch(c.ctx, c.ref(), client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/status"}]`)))).To(Succeed())
		}},
		{"a server crashes", func() { c.crash(c.replicas()[0]); c.settle() }},
		{"the StatefulSet is edited by hand", func() { c.patch(c.set(), "spec: {minReadySeconds: 7, template: {metadata: {labels: {by: hand}}}}") }},
		{"the StatefulSet is deleted, pods and all", func() {
			c.delete(c.set(), client.PropagationPolicy(metav1.DeletePropagationBackground))
			c.Eventually(func() error { return api.Get(c.ctx, c.key("cache"), &appsv1.StatefulSet{}) }).Should(Succeed())
		}},
		{"an edit is made and taken back during a pause", func() {
			c.edit("rollout: {paused: true}")
			c.retarget(func() { c.edit("config: {databases: 4}") })
			c.retarget(func() { c.edit("config: null") })
			c.edit("rollout: null")
		}},
	} {
		t.Log("when", step.when)
		step.do()
		c.expectFrozen(held)
	}
	c.Expect(c.set().Spec.MinReadySeconds).To(BeZero())
	c.expectWhole()
}

func TestAChangedClientSecretReleasesNothing(t *testing.T) {
	ns := setUp(t)
	ns.newSecretMine("first")
	c, held := ns.holding("replicas: 1, auth: {secretName: mine}")

	c.patch(&corev1.Secret{ObjectMeta: c.meta("mine")}, "stringData: {password: second}")
	c.upgrade(v2) // which reads the Secret again

	c.expectFrozen(held)
}

func TestApplyHeldAppliesExactlyWhatItNames(t *testing.T) {
	c, held := setUp(t).holding("replicas: 2")

	c.annotate(v1alpha1.ApplyHeldAnnotation, "true")
	c.expectFrozen(held)
	c.Expect(c.events("Warning RequestIgnored")).To(ConsistOf(ContainSubstring("the held revision is " + held.Revision)))
	c.Expect(c.condition(v1alpha1.ConditionChangesHeld).Message).To(ContainSubstring("apply-held=true does nothing"))
	c.expectRest()

	c.roll(func() { c.annotate(v1alpha1.ApplyHeldAnnotation, held.Revision) })
	c.Expect(c.status()).To(And(HaveField("Revision", held.Revision), HaveField("Held", BeNil())))

	c.upgrade(v3) // the annotation is still there
	c.awaitHeld()
	c.settle()
	c.Expect(c.renderedBy()).To(HaveEach("v2"))
	c.Expect(c.restarts()).To(Equal(onceEach(2)))
}

func TestHeldChangesThatReachNoPodAreAppliedWithNoRestart(t *testing.T) {
	ns := setUp(t)
	c := ns.running("replicas: 1, rollout: {operatorChanges: Apply}")

	c.roll(func() {
		ns.upgrade(release{version: "2.0.0", alter: func(_ engine.Spec, content *engine.Content) {
			content.Services[0].Spec.SessionAffinity = corev1.ServiceAffinityClientIP
		}})
	})

	c.Expect(fetch(ns, "cache", &corev1.Service{}).Spec.SessionAffinity).To(Equal(corev1.ServiceAffinityClientIP))
	c.Expect(c.restarts()).To(BeEmpty())
	c.expectRest()
}

func TestAnEditOfAServiceReleasesNothing(t *testing.T) {
	c, _ := setUp(t).holding("replicas: 1")

	c.roll(func() { c.edit("serviceTemplate: {metadata: {annotations: {example.com/team: cache}}}") })
	c.Expect(fetch(c.namespace, "cache", &corev1.Service{}).Annotations).To(HaveKey("example.com/team"))
	c.roll(func() { c.edit("serviceTemplate: null") })
	c.Expect(fetch(c.namespace, "cache", &corev1.Service{}).Annotations).NotTo(HaveKey("example.com/team"))

	c.Expect(c.awaitHeld().Changes).To(ConsistOf(ContainSubstring("NEW_IN")))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestChangesHeldThroughTwoUpgradesBringOneWarning(t *testing.T) {
	c, first := setUp(t).holding("replicas: 1")
	c.upgrade(v2) // a restart is no upgrade
	c.settle()
	c.Expect(c.events("Warning")).To(BeEmpty())

	c.upgrade(v3)
	c.Expect(c.awaitHeld()).To(And(HaveField("OperatorUpgrades", int32(2)), HaveField("Since", first.Since)))
	c.settle()

	c.Expect(c.events("Warning")).To(ConsistOf(And(ContainSubstring("ChangesStillHeld"), ContainSubstring(v3.version))))
	c.Eventually(c.storedEvents).Should(ContainElement(And(HaveField("Reason", "ChangesStillHeld"), HaveField("InvolvedObject.Name", "cache"))))
	c.expectRest()
}

func (ns *namespace) storedEvents() []corev1.Event {
	var events corev1.EventList
	ns.Expect(api.List(ns.ctx, &events, client.InNamespace(ns.name))).To(Succeed())
	return events.Items
}

func TestAValueThatTheUserSetsIsNeverHeld(t *testing.T) {
	ns := setUp(t)
	ns.upgrade(withDefault("1.0.0", "timeout", "100"))
	takesNew, keepsOld := ns.newCluster("takes-new", "replicas: 1"), ns.newCluster("keeps-old", "replicas: 1")
	takesNew.awaitReady()
	keepsOld.awaitReady()
	ns.upgrade(withDefault("2.0.0", "timeout", "200"))
	ns.Expect(keepsOld.awaitHeld().Changes).To(ConsistOf("config.timeout: 100 -> 200"))

	keepsOld.edit("config: {timeout: 100}")
	takesNew.roll(func() { takesNew.edit("config: {timeout: 200}") })

	ns.Expect(takesNew.setting("takes-new-0", "timeout")).To(Equal("200"))
	ns.Expect(takesNew.status().Held).To(BeNil())
	ns.Expect(keepsOld.awaitReady().status().Held).To(BeNil())
	ns.Expect(keepsOld.restarts()).To(BeEmpty())
}

func TestARecreatedPodGetsTheConfigThatItsImageCanRead(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.upgrade(withDefault("2.0.0", "setting-of-a-later-server", "yes"))
	c.awaitHeld()

	c.recreate(c.replicas()[0])

	c.awaitReady().expectWhole()
}

func TestALoneMemberFindsItsDataUnderAConfigThatIsMadeAnotherWay(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.upgrade(withDefault("2.0.0", "aof-use-rdb-preamble", "no"))
	c.awaitHeld()

	c.roll(c.askForRestart)

	c.Expect(c.setting("cache-0", "aof-use-rdb-preamble")).To(Equal("no"))
	c.Expect(c.restarts()).To(Equal(onceEach(1)))
	c.expectWhole()
}

func TestARolloutEndsOnTheRevisionThatItBeganWith(t *testing.T) {
	c, _ := setUp(t).holding("")
	second, last := c.replicas()[1], c.primary()

	c.killAt(evictionOf(second), c.askForRestart)
	c.killAt(evictionOf(last), func() { c.operator = c.start(v3) })
	c.operator = c.start(v1)

	c.awaitReady()
	c.Expect(c.renderedBy()).To(HaveEach("v2"))
	c.Expect(c.restarts()).To(Equal(onceEach(3)))
	c.expectWhole()
}

func TestAnOperatorThatOverlapsItsSuccessorTakesNothingBack(t *testing.T) {
	ns := setUp(t)
	c := ns.running("replicas: 1")
	for index, write := range []string{"POST controllerrevisions", "PUT statefulsets/cache"} {
		await, resume := ns.suspendAt(like(write))
		c.edit("config: {databases: %d}", 4+index)
		await()
		stale := ns.operator
		c.edit("config: {databases: %d}", 8+index)
		ns.operator = ns.start(v1)
		c.awaitReady()
		entries, template := c.entries(), c.set().Generation

		resume()

		c.awaitPassOf(stale)
		stale.stop()
		c.Expect(c.entries()).To(Equal(entries), write)
		c.Expect(c.set().Generation).To(Equal(template), write)
		c.Expect(c.setting("cache-0", "databases")).To(Equal(fmt.Sprint(8 + index)))
	}
}

func TestAStaleCopyOfTheResourceTakesNoEditBack(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	catchUp := c.operator.lag("statefulclusters")
	defer catchUp()
	generation := c.get().Generation

	c.edit("config: {databases: 4}")
	c.delete(fetch(c.namespace, "cache-read", &corev1.Service{})) // a repair, for which it reads past its cache
	c.Eventually(c.causes).Should(HaveExactElements(revision.Created, revision.Completed, revision.SpecChanged, revision.Completed))
	c.awaitPassOf(c.operator)

	c.Expect(c.entries()[2:]).To(And(HaveLen(2), HaveEach(HaveField("Generation", generation+1))))
	c.Expect(c.setting("cache-0", "databases")).To(Equal("4"))
	c.Expect(c.restarts()).To(Equal(onceEach(1)))
}
