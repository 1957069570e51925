package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"holdfast.dev/holdfast/internal/engine"
)

// nodes is a stand-in for the scheduler, the kubelets and the storage driver.
// It gives each pod a bound claim, a loopback address and a stand-in server.
type nodes struct {
	*plane
	lock    sync.Mutex
	address netip.Addr
	servers map[string]*server
}

func (p *plane) startNodes() *nodes {
	// The integration tests take theirs from 127.128.0.0 up.
	n := &nodes{plane: p, address: netip.AddrFrom4([4]byte{127, byte(16 + rand.N(100)), 0, 0}), servers: map[string]*server{}}
	Expect(ctrl.NewControllerManagedBy(p.manager).For(&corev1.Pod{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).Complete(n)).To(Succeed())
	return n
}

func (n *nodes) server(pod string) *server {
	n.lock.Lock()
	defer n.lock.Unlock()
	return n.servers[pod]
}

// Reconcile takes a pod one step towards running.
func (n *nodes) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	pod := &corev1.Pod{}
	if err := n.api.Get(ctx, request.NamespacedName, pod); err != nil || pod.Status.PodIP != "" {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if pod = pod.DeepCopy(); pod.Spec.NodeName == "" {
		return ctrl.Result{}, n.schedule(ctx, pod)
	}
	s, err := n.serve(pod)
	if err != nil {
		return ctrl.Result{}, err
	}
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, s.address.String()
	return ctrl.Result{}, n.report(ctx, pod, corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}})
}

func (n *nodes) schedule(ctx context.Context, pod *corev1.Pod) error {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: engine.DataVolume + "-" + pod.Name}}
	if err := n.api.Patch(ctx, claim, client.RawPatch(client.Merge.Type(), []byte(`{"spec": {"volumeName": "`+pod.Name+`"}}`))); err != nil {
		return err
	}
	claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
	if err := n.api.Status().Update(ctx, claim); err != nil {
		return err
	}
	return n.api.SubResource("binding").Create(ctx, pod, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: "stand-in"},
	})
}

func (n *nodes) serve(pod *corev1.Pod) (s *server, err error) {
	n.lock.Lock()
	defer n.lock.Unlock()
	if n.servers[pod.Name] == nil {
		n.address = n.address.Next()
		n.servers[pod.Name], err = listen(n.address, pod.Annotations[engine.ConfigAnnotation])
	}
	return n.servers[pod.Name], err
}

func (n *nodes) report(ctx context.Context, pod *corev1.Pod, ready corev1.ConditionStatus, state corev1.ContainerState) error {
	db := pod.Spec.Containers[0]
	pod.ResourceVersion = ""
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: ready}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: db.Name, Image: db.Image, Ready: ready == corev1.ConditionTrue, State: state}}
	return n.api.Status().Update(ctx, pod)
}

// silence sets whether the servers of the first so many clusters answer.
func (n *nodes) silence(clusters int, silent bool) {
	for i := range clusters {
		for ordinal := range *replicas {
			n.server(fmt.Sprint(nameOf(i), "-", ordinal)).silent.Store(silent)
		}
	}
}

// kill ends a pod's server, and reports that at once. A kubelet takes up to a second to notice.
func (n *nodes) kill(name string) {
	n.server(name).kill()
	pod := &corev1.Pod{}
	Expect(n.manager.GetAPIReader().Get(n.ctx, client.ObjectKey{Namespace: namespace, Name: name}, pod)).To(Succeed())
	Expect(n.report(n.ctx, pod, corev1.ConditionFalse, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137}})).To(Succeed())
}
