package harness

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const leaseName = "holdfast"

// The install modes that Install knows.
const (
	OwnNamespace  = olm.InstallModeTypeOwnNamespace
	AllNamespaces = olm.InstallModeTypeAllNamespaces
)

// Operator is an installed Holdfast.
type Operator struct {
	ns     *Namespace
	mode   olm.InstallModeType
	bundle Bundle
}

// Install stands in for OLM: it makes what the bundle describes and no more, and waits for a leader.
func (ns *Namespace) Install(bundle Bundle, mode olm.InstallModeType) *Operator {
	o := &Operator{ns: ns, mode: mode}
	o.Upgrade(bundle)
	return o
}

// Upgrade moves to another bundle in place, as OLM does, and waits until that one leads.
func (o *Operator) Upgrade(bundle Bundle) {
	Expect(bundle.CSV.Spec.InstallModes).To(ContainElement(olm.InstallMode{Type: o.mode, Supported: true}))
	o.bundle = bundle
	for _, crd := range bundle.CRDs {
		o.ns.apply(crd)
		o.ns.eventually(func(g Gomega) {
			g.Expect(o.ns.kubectl("get", "--raw", fmt.Sprintf("/apis/%s/%s/%s", crd.Spec.Group, crd.Spec.Versions[0].Name, crd.Spec.Names.Plural)).Run()).To(Succeed())
		}).Should(Succeed(), "%s should be served", crd.Name)
	}
	strategy := bundle.CSV.Spec.InstallStrategy.StrategySpec
	for _, permissions := range strategy.Permissions {
		o.grantInNamespace(permissions)
		if o.mode == AllNamespaces {
			o.grantEverywhere("promoted", permissions)
		}
	}
	for _, permissions := range strategy.ClusterPermissions {
		o.grantEverywhere("cluster", permissions)
	}
	o.Start()
}

// Start runs the operator, and waits for a leader.
func (o *Operator) Start() {
	o.deploy(ptr.Deref(o.bundle.deployment().Spec.Replicas, 1))
	o.Leader()
}

// Stop removes the operator's pods.
func (o *Operator) Stop() { o.deploy(0) }

// Kill ends the leader with no warning, so that the standby has to wait for the Lease to run out.
func (o *Operator) Kill() {
	leader := o.Leader()
	o.ns.Signal(leader, SIGKILL)
	// A new pod spares later kills the kubelet's growing back-off.
	Expect(o.ns.Delete(o.ns.ctx, &leader)).To(Succeed())
}

// Pause freezes the operator's processes, and returns what thaws them.
func (o *Operator) Pause() (resume func()) {
	pods := o.Pods()
	signal := func(s Signal) {
		for _, pod := range pods {
			o.ns.Signal(pod, s)
		}
	}
	signal(SIGSTOP)
	return func() { signal(SIGCONT) }
}

// Pods returns the leader and the standby.
func (o *Operator) Pods() []corev1.Pod {
	return o.ns.pods(o.bundle.deployment().Spec.Selector.MatchLabels)
}

// Leader waits until a living pod holds the Lease, and returns that pod.
func (o *Operator) Leader() (leader corev1.Pod) {
	o.ns.eventually(func(g Gomega) {
		var lease coordinationv1.Lease
		g.Expect(o.ns.Get(o.ns.ctx, o.ns.Key(leaseName), &lease)).To(Succeed())
		holder, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
		pods := o.Pods()
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == holder && IsReady(pod) })
		g.Expect(i).NotTo(Equal(-1), "the Lease is held by %q", holder)
		leader = pods[i]
	}).Should(Succeed(), "the operator should elect a leader")
	return leader
}

// LeadFrom moves the leader to one node and the standby to another.
func (o *Operator) LeadFrom(leaderNode, standbyNode string) {
	o.Stop()
	for i, node := range []string{leaderNode, standbyNode} {
		others := "kubernetes.io/hostname!=" + node
		o.ns.Kubectl("cordon", "-l", others)
		func() {
			defer o.ns.lasting().Kubectl("uncordon", "-l", others)
			o.deploy(int32(i + 1))
		}()
		o.Leader()
	}
}

func (o *Operator) deploy(replicas int32) {
	described := o.bundle.deployment().DeepCopy()
	deployment := &appsv1.Deployment{ObjectMeta: o.ns.meta(described.Name), Spec: described.Spec}
	deployment.Labels, deployment.Spec.Replicas = described.Label, &replicas

	template, targets := &deployment.Spec.Template, o.ns.Name
	if o.mode == AllNamespaces {
		targets = ""
	}
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "olm.targetNamespaces", targets)
	for i := range template.Spec.Containers {
		container := &template.Spec.Containers[i]
		container.Env = append(container.Env, corev1.EnvVar{Name: "OPERATOR_CONDITION_NAME", Value: o.bundle.CSV.Name})
	}
	o.ns.apply(deployment)

	o.ns.eventually(func(g Gomega) {
		g.Expect(o.ns.Get(o.ns.ctx, client.ObjectKeyFromObject(deployment), deployment)).To(Succeed())
		g.Expect(deployment.Status.ObservedGeneration).To(Equal(deployment.Generation))
		g.Expect(deployment.Status.UpdatedReplicas).To(Equal(replicas))
		g.Expect(deployment.Status.AvailableReplicas).To(Equal(replicas))
		g.Expect(len(o.Pods())).To(BeEquivalentTo(replicas))
	}).Should(Succeed(), "%s should run %d pods", o.bundle.CSV.Name, replicas)
}

func (o *Operator) grantInNamespace(permissions olm.StrategyDeploymentPermissions) {
	meta := o.ns.meta(permissions.ServiceAccountName)
	o.ns.apply(
		&rbacv1.Role{ObjectMeta: meta, Rules: permissions.Rules},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: o.account(permissions), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}},
	)
}

// The namespace owns these, so that they go with it.
func (o *Operator) grantEverywhere(suffix string, permissions olm.StrategyDeploymentPermissions) {
	meta := metav1.ObjectMeta{
		Name:            strings.Join([]string{o.ns.Name, permissions.ServiceAccountName, suffix}, "-"),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: o.ns.Name, UID: o.ns.uid}},
	}
	o.ns.apply(
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: permissions.Rules},
		&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: o.account(permissions), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}},
	)
}

func (o *Operator) account(permissions olm.StrategyDeploymentPermissions) []rbacv1.Subject {
	o.ns.apply(&corev1.ServiceAccount{ObjectMeta: o.ns.meta(permissions.ServiceAccountName)})
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: o.ns.Name, Name: permissions.ServiceAccountName}}
}
