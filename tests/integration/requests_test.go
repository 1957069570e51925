package integration

import (
	"testing"

	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// sync applies a manifest as a GitOps tool does.
func (ns *namespace) sync(spec string, labels, annotations map[string]string) *cluster {
	ns.t.Helper()
	object := ns.manifest("cache", spec)
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	ns.Expect(api.Apply(ns.ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("gitops"))).To(Succeed())
	return &cluster{ns, "cache"}
}

func TestARestartRequestInGitRunsOnce(t *testing.T) {
	ns := setUp(t)
	request := func(value string) map[string]string { return map[string]string{v1alpha1.RestartAnnotation: value} }
	c := ns.sync("replicas: 1", nil, request("at-creation")).awaitReady()
	c.settle()
	c.Expect(c.restarts()).To(BeEmpty())

	c.roll(func() { ns.sync("replicas: 1", nil, request("monday")) })
	for _, annotations := range []map[string]string{request("monday"), request("at-creation"), nil, request("monday")} {
		ns.sync("replicas: 1", nil, annotations).settle()
	}

	c.Expect(c.restarts()).To(Equal(onceEach(1)))
	c.Expect(c.get().Generation).To(BeEquivalentTo(1))
	c.Expect(c.calls(func(call call) bool { return call.writes() && call.is("* statefulclusters/cache") })).To(BeEmpty())
}

func TestTheLogIsTrimmedAndForgetsNothingThatMatters(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.roll(func() { c.annotate(v1alpha1.RestartAnnotation, "long-ago") })
	c.annotate(v1alpha1.RestartAnnotation, "")
	running := c.status().Revision

	c.edit("rollout: {paused: true}")
	for databases := 2; databases < 14; databases++ {
		c.retarget(func() { c.edit("config: {databases: %d}", databases) })
	}
	c.settle()
	c.Expect(c.entries()).To(HaveLen(11), "the last ten, and that of the pod")
	c.Expect(c.entries()[0].Revision.ID).To(BeEquivalentTo(running))

	c.edit("config: null, rollout: null")
	c.annotate(v1alpha1.RestartAnnotation, "long-ago")
	c.awaitReady().settle()
	c.Expect(c.entries()).To(HaveLen(10))
	c.Expect(c.restarts()).To(Equal(onceEach(1)))
}

func TestRequestsThatComeTogetherShareOneRestart(t *testing.T) {
	c := setUp(t).running("replicas: 2")

	c.edit("rollout: {paused: true}")
	c.retarget(c.askForRestart).retarget(c.askForRestart)
	c.roll(func() {
		c.patch(c.ref(), "{metadata: {annotations: {%s: third}}, spec: {config: {databases: 4}, rollout: null}}", v1alpha1.RestartAnnotation)
	})

	c.Expect(c.restarts()).To(Equal(onceEach(2)))
	c.expectWhole()
}

func TestARequestDuringARolloutRedoesOnlyThePodsThatHadGone(t *testing.T) {
	c := setUp(t).running("")
	first, second := c.replicas()[0], c.replicas()[1]
	c.killAt(evictionOf(second), c.askForRestart)

	c.roll(func() {
		c.askForRestart()
		c.operator = c.start(v1)
	})

	want := onceEach(3)
	want[first] = 2
	c.Expect(c.restarts()).To(Equal(want))
	c.expectWhole()
}

func TestTheResourcesOwnLabelsStayOnIt(t *testing.T) {
	const tracking = "app.kubernetes.io/instance"
	ns := setUp(t)
	c := ns.sync("replicas: 1", map[string]string{tracking: "shop"}, nil).awaitReady()
	set := c.set()

	for _, labels := range []map[string]string{{tracking: "shop", "team": "a"}, {tracking: "shop", "team": "b"}, {tracking: "shop"}} {
		ns.sync("replicas: 1", labels, nil).settle()
	}
	c.Expect(c.set()).To(And(HaveField("UID", set.UID), HaveField("Generation", set.Generation)))

	claims := identities(c.claims())
	ns.sync("replicas: 1, storage: {size: 2Gi}", map[string]string{tracking: "shop"}, nil).awaitReady()
	c.Expect(c.claims()[0].Status.Capacity.Storage().String()).To(Equal("2Gi"))
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.Expect(c.restarts()).To(BeEmpty())
	for _, object := range append(c.surroundings(), c.set(), &c.pods()[0], &c.claims()[0], &c.logObjects()[0], fetch(ns, "cache-auth", &corev1.Secret{})) {
		c.Expect(object.GetLabels()).To(And(HaveKeyWithValue(v1alpha1.ClusterLabel, "cache"), Not(HaveKey(tracking))), object.GetName())
	}
}

// surroundings returns the Services, the budget and the policy.
func (c *cluster) surroundings() []client.Object {
	return []client.Object{
		fetch(c.namespace, c.name, &corev1.Service{}), fetch(c.namespace, c.name+"-read", &corev1.Service{}), fetch(c.namespace, c.name+"-members", &corev1.Service{}),
		fetch(c.namespace, c.name, &policyv1.PodDisruptionBudget{}), fetch(c.namespace, c.name, &networkingv1.NetworkPolicy{}),
	}
}

func (c *cluster) scale(replicas int32) {
	c.t.Helper()
	scale := &autoscalingv1.Scale{ObjectMeta: c.meta(c.name), Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	c.Expect(api.SubResource("scale").Update(c.ctx, c.ref(), client.WithSubResourceBody(scale))).To(Succeed())
}

func TestAnAutoscalerCanUseTheScaleSubresource(t *testing.T) {
	c := setUp(t).running("")

	c.scale(5)

	c.awaitReady().expectWhole()
	scale := &autoscalingv1.Scale{}
	c.Expect(api.SubResource("scale").Get(c.ctx, c.ref(), scale)).To(Succeed())
	c.Expect(scale.Status).To(Equal(autoscalingv1.ScaleStatus{Replicas: 5, Selector: v1alpha1.ClusterLabel + "=cache"}))
	c.Expect(c.restarts()).To(BeEmpty())
}

// kstatus calls a resource current once its generation is observed, unless Reconciling or Stalled is true.
func TestKstatusNeverCallsUnfinishedWorkCurrent(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	c := ns.newCluster("cache", "replicas: 2")
	c.Expect(c.status().ObservedGeneration).NotTo(Equal(c.get().Generation), "before any operator has seen it")
	watcher, err := api.Watch(ns.ctx, &v1alpha1.StatefulClusterList{}, client.InNamespace(ns.name),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: c.get().ResourceVersion}})
	c.Expect(err).NotTo(HaveOccurred())
	defer watcher.Stop()

	ns.operator = ns.start(v1)
	first := c.awaitReady().status().Revision
	c.roll(func() { c.edit("config: {databases: 4}") })
	c.edit("config: {port: 1}")
	c.awaitStalled("InvalidSpec")

	last, verdicts := c.get(), map[int64][]string{}
	for event := range watcher.ResultChan() {
		object, is := event.Object.(*v1alpha1.StatefulCluster)
		c.Expect(is).To(BeTrue(), "%v", event)
		if status := object.Status; status.ObservedGeneration == object.Generation {
			c.Expect(status.Conditions).To(And(HaveLen(5), HaveEach(HaveField("ObservedGeneration", object.Generation))))
			var verdict string
			for _, condition := range status.Conditions {
				if kind := condition.Type; condition.Status == metav1.ConditionTrue && kind != v1alpha1.ConditionAvailable {
					verdict += kind
				}
			}
			if verdict == v1alpha1.ConditionReady {
				c.Expect(status.Members).To(And(HaveLen(2), HaveEach(And(HaveField("Ready", true), HaveField("Revision", status.Revision)))))
				unmoved := status.Revision == first
				c.Expect(unmoved).To(Equal(object.Generation == 1))
			}
			verdicts[object.Generation] = append(verdicts[object.Generation], verdict)
		}
		if object.ResourceVersion == last.ResourceVersion {
			break
		}
	}
	for generation := int64(1); generation <= 2; generation++ {
		c.Expect(verdicts[generation]).To(And(HaveEach(BeElementOf("Reconciling", "Ready")), ContainElements("Reconciling", "Ready")))
	}
	c.Expect(verdicts[3]).To(HaveEach("Stalled"))
}
