package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func newCluster(name string, members int) *v1alpha1.StatefulCluster {
	return &v1alpha1.StatefulCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.StatefulClusterKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.StatefulClusterSpec{
			Engine: v1alpha1.Valkey, Image: "valkey/valkey:9.1", Replicas: int32(members), Storage: v1alpha1.Storage{Size: "1Gi"},
		},
	}
}

// creation is how long it took until every StatefulSet was there, and then every pod, and what all that cost.
type creation struct{ sets, pods, clientCPU, serverCPU float64 }

func (b *bench) create() {
	o := b.startOperator()
	b.empty = o.settle(0)
	o.profile("create", 25)
	b.requests()
	ours := b.timeCreation(o.cpu, func(i int) error { return b.api.Create(b.ctx, newCluster(nameOf(i), *replicas)) })
	peak := o.settle(*size).peak
	made := o.account("create")
	o.stop()

	bare, least := b.createBare()
	n := float64(*size)
	const what = "a bare client that creates the same objects"
	row("Create: until every StatefulSet exists", "%.1f s", ours.sets, bare.sets, what)
	row("Create: until every pod exists, and status says so", "%.1f s", ours.pods, bare.pods, what)
	row("Create: writes for each cluster", "%.1f", made.writes()/n, least.writes()/n, what)
	row("Create: reads and dry runs for each cluster", "%.1f", made.reads()/n, least.reads()/n, what)
	row("Create: the API server's CPU", "%.1f s", ours.serverCPU, bare.serverCPU, what)
	row("Create: the operator's CPU", "%.1f s", ours.clientCPU, bare.clientCPU, what+", and watches them")
	row("Create: peak RSS", "%.0f MiB", peak, b.empty.peak, "the operator with no clusters")
}

// createBare uses a control plane of its own, which is as empty as the operator's was.
func (b *bench) createBare() (creation, requests) {
	if !wanted("baseline") {
		return creation{}, nil
	}
	other, model := &plane{}, b.model()
	defer other.stop()
	other.start(b.ctx)
	took := other.timeCreation(func() float64 { return cpuOf(os.Getpid()) }, func(i int) error { return other.copy(model, nameOf(i)) })
	return took, other.requests()
}

func (p *plane) timeCreation(clientCPU func() float64, create func(i int) error) (c creation) {
	awaitCount := func(n int, list client.ObjectList) {
		p.await("objects should be created", 100*time.Millisecond, func() bool { return p.api.List(p.ctx, list) == nil && meta.LenList(list) >= n })
	}
	awaitCount(0, &appsv1.StatefulSetList{})
	awaitCount(0, &corev1.PodList{})
	awaitCount(0, &v1alpha1.StatefulClusterList{})

	start, clientBefore, serverBefore := time.Now(), clientCPU(), p.cpu()
	each(*size, create)
	awaitCount(*size, &appsv1.StatefulSetList{})
	c.sets = time.Since(start).Seconds()
	awaitCount(*size**replicas, &corev1.PodList{})
	p.awaitClusters(*size, "report their pods", func(c *v1alpha1.StatefulCluster) bool { return c.Status.Replicas == c.Spec.Replicas })
	c.pods, c.clientCPU, c.serverCPU = time.Since(start).Seconds(), clientCPU()-clientBefore, p.cpu()-serverBefore
	return c
}

// model is the first cluster, and what the operator has made for it.
type model struct {
	cluster v1alpha1.StatefulCluster
	objects []client.Object
}

func (p *plane) model() *model {
	m := &model{}
	Expect(p.api.Get(p.ctx, client.ObjectKey{Namespace: namespace, Name: nameOf(0)}, &m.cluster)).To(Succeed())
	for _, list := range []client.ObjectList{
		&appsv1.ControllerRevisionList{}, &corev1.SecretList{}, &corev1.ServiceList{},
		&networkingv1.NetworkPolicyList{}, &policyv1.PodDisruptionBudgetList{}, &appsv1.StatefulSetList{},
	} {
		Expect(p.manager.GetAPIReader().List(p.ctx, list, client.MatchingLabels{v1alpha1.ClusterLabel: nameOf(0)})).To(Succeed())
		Expect(meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			if service, is := item.(*corev1.Service); is && service.Spec.ClusterIP != corev1.ClusterIPNone {
				service.Spec.ClusterIP, service.Spec.ClusterIPs = "", nil
			}
			object.SetResourceVersion("")
			object.SetManagedFields(nil)
			if object.GetLabels()[v1alpha1.GroupLabel] == "" { // which leaves out the StatefulSet's own revision
				m.objects = append(m.objects, object)
			}
			return nil
		})).To(Succeed())
	}
	return m
}

// copy creates a cluster and the model's objects for it, and writes its status once.
func (p *plane) copy(m *model, name string) error {
	cluster := newCluster(name, *replicas)
	if err := p.api.Create(p.ctx, cluster); err != nil {
		return err
	}
	for _, original := range m.objects {
		data, err := json.Marshal(original)
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte(m.cluster.Name), []byte(name)), []byte(m.cluster.UID), []byte(cluster.UID))
		object := reflect.New(reflect.TypeOf(original).Elem()).Interface().(client.Object)
		if err := errors.Join(err, json.Unmarshal(data, object), p.bare.Create(p.ctx, object)); err != nil {
			return err
		}
	}
	m.cluster.Status.DeepCopyInto(&cluster.Status)
	return p.bare.Status().Update(p.ctx, cluster)
}
