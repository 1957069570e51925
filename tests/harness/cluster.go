package harness

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Cluster is a StatefulCluster and what it runs.
type Cluster struct {
	ns   *Namespace
	Name string
	// ConnectionLifetime makes clients log in again that often. By default they keep their connections.
	ConnectionLifetime time.Duration
	// ring is nil for an engine that speaks RESP.
	ring ring
}

// NewCluster creates a three-member Valkey with volumes, but for what spec, in YAML, says. It does not wait.
func (ns *Namespace) NewCluster(name, spec string) *Cluster {
	object := &v1alpha1.StatefulCluster{ObjectMeta: ns.meta(name)}
	object.Spec = v1alpha1.StatefulClusterSpec{Engine: v1alpha1.Valkey, Image: ValkeyImage}
	Expect(yaml.UnmarshalStrict([]byte(spec), &object.Spec)).To(Succeed())
	if storage := &object.Spec.Storage; storage.Size == "" && !storage.Ephemeral {
		storage.Size = "1Gi"
	}
	Expect(ns.Create(ns.ctx, object)).To(Succeed())
	return &Cluster{ns: ns, Name: name}
}

// Get reads the resource.
func (c *Cluster) Get() *v1alpha1.StatefulCluster {
	return Fetch(c.ns, c.Name, &v1alpha1.StatefulCluster{})
}

// Status waits until the operator has seen the present spec, and returns what it reports.
func (c *Cluster) Status() (status v1alpha1.StatefulClusterStatus) {
	c.ns.eventually(func(g Gomega) {
		object := c.Get()
		status = object.Status
		g.Expect(status.ObservedGeneration).To(Equal(object.Generation))
	}).Should(Succeed(), "the operator should observe %s", c.Name)
	return status
}

// Edit changes the spec by a merge patch in YAML, formatted as by fmt.Sprintf.
func (c *Cluster) Edit(patch string, args ...any) {
	c.patch(`{"spec": %s}`, fmt.Sprintf(patch, args...))
}

// Annotate sets an annotation.
func (c *Cluster) Annotate(key, value string) {
	c.patch(`{"metadata": {"annotations": %s}}`, fmt.Sprintf("%q: %q", key, value))
}

// RequestRestart asks for one rolling restart.
func (c *Cluster) RequestRestart() { c.Annotate(v1alpha1.RestartAnnotation, rand.String(8)) }

func (c *Cluster) patch(envelope, content string) {
	converted, err := yaml.YAMLToJSON([]byte(content))
	Expect(err).NotTo(HaveOccurred())
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, envelope, converted))
	Expect(c.ns.Patch(c.ns.ctx, &v1alpha1.StatefulCluster{ObjectMeta: c.ns.meta(c.Name)}, patch)).To(Succeed())
}

// Roll makes a change that calls for a new revision, and waits until the cluster is Ready on one.
func (c *Cluster) Roll(change func()) {
	before := c.Status().Revision
	change()
	c.ns.eventually(func(g Gomega) {
		g.Expect(c.Get().Status.Revision).NotTo(Equal(before))
	}).Should(Succeed(), "%s should get a new revision", c.Name)
	c.AwaitReady()
}

// AwaitReady waits until the cluster is Ready, and its pods and servers bear that out.
func (c *Cluster) AwaitReady() *Cluster {
	c.ns.eventually(func(g Gomega) {
		object := c.Get()
		g.Expect(object.Status.ObservedGeneration).To(Equal(object.Generation))
		g.Expect(meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionReady)).To(HaveField("Status", metav1.ConditionTrue))
		pods := c.Pods()
		g.Expect(names(pods)).To(HaveLen(object.Spec.Members()))
		for _, pod := range pods {
			g.Expect(IsReady(pod)).To(BeTrue(), "%s should be ready", pod.Name)
			g.Expect(pod.Labels).To(HaveKeyWithValue(v1alpha1.RevisionLabel, object.Status.Revision))
		}
		if c.ring != nil {
			g.Expect(c.ring.whole(pods)).To(Succeed())
		} else {
			g.Expect(c.replication(pods, int(object.Spec.Replicas))).To(Succeed())
		}
	}).Should(Succeed(), "%s should become Ready", c.Name)
	return c
}

// AwaitCondition waits until a condition is true for the present spec, and returns it.
func (c *Cluster) AwaitCondition(kind string) (condition *metav1.Condition) {
	c.ns.eventually(func(g Gomega) {
		condition = meta.FindStatusCondition(c.Status().Conditions, kind)
		g.Expect(condition).To(HaveField("Status", metav1.ConditionTrue))
	}).Should(Succeed(), "%s should become %s", c.Name, kind)
	return condition
}

// AwaitHeld waits until the operator reports held changes, and returns them.
func (c *Cluster) AwaitHeld() v1alpha1.Held {
	c.AwaitCondition(v1alpha1.ConditionChangesHeld)
	held := c.Status().Held
	Expect(held).NotTo(BeNil())
	return *held
}

// Pods returns the cluster's pods, in order of name.
func (c *Cluster) Pods() []corev1.Pod { return c.ns.pods(c.labels()) }

// Pod returns the pod of that name.
func (c *Cluster) Pod(name string) corev1.Pod { return *Fetch(c.ns, name, &corev1.Pod{}) }

// Primary waits until status names exactly one primary, and returns its pod.
func (c *Cluster) Primary() corev1.Pod {
	var primaries []v1alpha1.Member
	c.ns.eventually(func(g Gomega) {
		g.Expect(c.Get().Status.Members).To(ContainElement(HaveField("Role", v1alpha1.Primary), &primaries))
		g.Expect(primaries).To(HaveLen(1))
	}).Should(Succeed(), "%s should have one primary", c.Name)
	return c.Pod(primaries[0].Name)
}

// Primaries returns the names of the members that status shows in that role.
func (c *Cluster) Primaries() (names []string) {
	for _, m := range c.Get().Status.Members {
		if m.Role == v1alpha1.Primary {
			names = append(names, m.Name)
		}
	}
	return names
}

// Replicas returns every pod but the primary's.
func (c *Cluster) Replicas() []corev1.Pod {
	primary := c.Primary().Name
	return slices.DeleteFunc(c.Pods(), func(pod corev1.Pod) bool { return pod.Name == primary })
}

// DeletePod deletes a pod, and waits until it is gone.
func (c *Cluster) DeletePod(pod corev1.Pod) {
	Expect(c.ns.Delete(c.ns.ctx, &pod)).To(Succeed())
	c.ns.eventually(func(g Gomega) {
		g.Expect(slices.ContainsFunc(c.Pods(), func(p corev1.Pod) bool { return p.UID == pod.UID })).To(BeFalse())
	}).Should(Succeed(), "%s should go", pod.Name)
}

// Crash kills the server in a pod, and waits until the kubelet has started it again.
func (c *Cluster) Crash(pod corev1.Pod) {
	c.ns.Signal(pod, SIGKILL)
	c.ns.eventually(func(g Gomega) {
		now := c.Pod(pod.Name)
		g.Expect(now.UID != pod.UID || containerRestarts(now) > containerRestarts(pod)).To(BeTrue())
	}).Should(Succeed(), "%s should start again", pod.Name)
}

func (c *Cluster) labels() client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.ClusterLabel: c.Name}
}

// Run creates a task from its spec in YAML, waits for its result, and returns the condition Complete.
func (c *Cluster) Run(spec string, args ...any) *metav1.Condition {
	return c.AwaitTask(c.StartTask(spec, args...))
}

// StartTask is the first half of Run.
func (c *Cluster) StartTask(spec string, args ...any) *v1alpha1.StatefulTask {
	task := &v1alpha1.StatefulTask{ObjectMeta: c.ns.meta(c.Name + "-" + rand.String(5)), Spec: v1alpha1.StatefulTaskSpec{Cluster: c.Name}}
	Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, spec, args...), &task.Spec)).To(Succeed())
	Expect(c.ns.Create(c.ns.ctx, task)).To(Succeed())
	return task
}

// AwaitTask is the second half of Run.
func (c *Cluster) AwaitTask(task *v1alpha1.StatefulTask) (complete *metav1.Condition) {
	c.ns.eventually(func(g Gomega) {
		status := Fetch(c.ns, task.Name, &v1alpha1.StatefulTask{}).Status
		complete = meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionComplete)
		g.Expect(status.CompletionTime).NotTo(BeNil(), "%v", complete)
	}).Should(Succeed(), "the task %s should end", task.Name)
	return complete
}

func names(pods []corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}
