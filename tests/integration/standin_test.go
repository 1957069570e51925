package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
)

const (
	nodeName = "stand-in"
	// missingImage is the one image that cannot be pulled. Every other is the valkey-server on PATH.
	missingImage = "valkey/valkey:no-such-tag"
)

var nodeMemory = resource.MustParse("1Ti")

// standIn is a stand-in for the scheduler, the kubelet and the storage driver. It gives each pod of a cluster a
// loopback address and a real server. It runs no sidecar, and enforces no limit.
type standIn struct {
	client client.Client
	dir    string
	// block holds a port on the first of this run's addresses, so that no other run takes them.
	block net.Listener

	lock    sync.Mutex
	address netip.Addr
	slots   map[client.ObjectKey]*slot
	retired sync.Map
}

// slot is what the stand-in knows of one pod name.
type slot struct {
	sync.Mutex
	// seen holds every pod that has had the name.
	seen []types.UID
	// neglected pods are not started, restarted, stopped or reported on, as on a node that has lost touch.
	neglected bool
	// keepsSize has a running container keep its resources, as when its memory is in use.
	keepsSize bool
	// overwritten is a version of the pod that is known to be old, though the cache may still show it.
	overwritten string
	server      *server
}

func startStandIn(ctx context.Context, config *rest.Config, dir string) (*standIn, error) {
	manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return nil, err
	}
	s := &standIn{client: manager.GetClient(), dir: dir, slots: map[client.ObjectKey]*slot{}}
	for _, n := range rand.Perm(100) {
		s.address = netip.AddrFrom4([4]byte{127, byte(128 + n), 0, 1})
		if s.block, err = net.Listen("tcp", netip.AddrPortFrom(s.address, valkey.Port).String()); err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reserve loopback addresses: %w", err)
	}
	// Requests for one name are merged, so a pod that is short-lived is counted here.
	count := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
		slot := s.slot(client.ObjectKeyFromObject(e.Object))
		s.lock.Lock()
		defer s.lock.Unlock()
		slot.seen = append(slot.seen, e.Object.GetUID())
		return true
	}}
	err = errors.Join(
		ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).WithEventFilter(count).
			WithOptions(controller.Options{MaxConcurrentReconciles: 32}).Complete(reconcile.Func(s.tendPod)),
		ctrl.NewControllerManagedBy(manager).For(&corev1.PersistentVolumeClaim{}).Complete(reconcile.Func(s.growClaim)),
	)
	if err != nil {
		return nil, err
	}
	go manager.Start(ctx) //nolint:errcheck // without it, every test fails
	return s, nil
}

func (s *standIn) slot(key client.ObjectKey) *slot {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.slots[key] == nil {
		s.slots[key] = &slot{}
	}
	return s.slots[key]
}

// with runs use while nothing else is done about the pod.
func (s *standIn) with(key client.ObjectKey, use func(*slot)) {
	slot := s.slot(key)
	slot.Lock()
	defer slot.Unlock()
	use(slot)
}

// seenIn returns every pod that a namespace has had, by name.
func (s *standIn) seenIn(namespace string) map[string][]types.UID {
	s.lock.Lock()
	defer s.lock.Unlock()
	seen := map[string][]types.UID{}
	for key, slot := range s.slots {
		if key.Namespace == namespace {
			seen[key.Name] = slices.Clone(slot.seen)
		}
	}
	return seen
}

// retire ends the servers of a namespace, and starts no more.
func (s *standIn) retire(namespace string) {
	s.retired.Store(namespace, true)
	for name := range s.seenIn(namespace) {
		s.with(client.ObjectKey{Namespace: namespace, Name: name}, func(slot *slot) { slot.server.kill() })
	}
}

func (s *standIn) tendPod(ctx context.Context, request ctrl.Request) (result ctrl.Result, _ error) {
	s.with(request.NamespacedName, func(slot *slot) {
		if _, retired := s.retired.Load(request.Namespace); retired {
			return
		}
		pod := &corev1.Pod{}
		err := s.client.Get(ctx, request.NamespacedName, pod)
		if slot.server != nil && slot.server.pod != pod.UID {
			slot.server.kill()
			slot.server = nil
		}
		if err != nil || pod.Labels[v1alpha1.GroupLabel] == "" {
			return
		}
		// Like a kubelet, it polls, and that also tries again whatever has failed.
		result.RequeueAfter = 100 * time.Millisecond
		if slot.neglected || pod.ResourceVersion == slot.overwritten {
			return
		}
		version := pod.ResourceVersion
		switch wrote, err := s.advance(ctx, slot, pod); {
		case wrote && (err == nil || apierrors.IsConflict(err)):
			slot.overwritten = version
		case err == nil && isReady(pod):
			result.RequeueAfter = time.Second
		}
	})
	return result, nil
}

// advance takes one step, and reports whether that was to write the pod.
func (s *standIn) advance(ctx context.Context, slot *slot, pod *corev1.Pod) (bool, error) {
	before := pod.Status.DeepCopy()
	switch {
	case pod.DeletionTimestamp != nil:
		if slot.server.running() {
			slot.server.stopGently(ctx)
			return false, nil
		}
		return true, s.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case pod.Spec.NodeName == "" && tooBig(pod):
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/1 nodes are available: 1 Insufficient memory.",
		}}
	case pod.Spec.NodeName == "":
		if err := s.provision(ctx, pod); err != nil {
			return false, err
		}
		return true, s.client.SubResource("binding").Create(ctx, pod, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Target: corev1.ObjectReference{Name: nodeName},
		})
	default:
		if err := s.run(ctx, slot, pod); err != nil {
			return false, err
		}
	}
	if equality.Semantic.DeepEqual(before, &pod.Status) {
		return false, nil
	}
	return true, s.client.Status().Update(ctx, pod)
}

// claimOf returns nil for a pod with no claim.
func (s *standIn) claimOf(ctx context.Context, pod *corev1.Pod) (*corev1.PersistentVolumeClaim, error) {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; volume.Name == engine.DataVolume && source != nil {
			claim := &corev1.PersistentVolumeClaim{}
			return claim, api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: source.ClaimName}, claim)
		}
	}
	return nil, nil
}

// provision binds a claim only for its first pod, as most storage classes do.
func (s *standIn) provision(ctx context.Context, pod *corev1.Pod) error {
	claim, err := s.claimOf(ctx, pod)
	switch {
	case err != nil || claim == nil:
		return err
	case claim.DeletionTimestamp != nil:
		return errors.New("its claim is being deleted")
	case claim.Spec.VolumeName == "":
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		if err := s.client.Update(ctx, claim); err != nil {
			return err
		}
	}
	return s.size(ctx, claim)
}

// run keeps the pod's server running, and fills in the pod's status.
func (s *standIn) run(ctx context.Context, slot *slot, pod *corev1.Pod) error {
	if slot.server == nil {
		claim, err := s.claimOf(ctx, pod)
		if err != nil {
			return err
		}
		slot.server = &server{pod: pod.UID, root: filepath.Join(s.dir, string(pod.UID)), address: s.nextAddress()}
		slot.server.data = filepath.Join(slot.server.root, "emptydir")
		if claim != nil {
			slot.server.data = filepath.Join(s.dir, claim.Spec.VolumeName)
		}
	}
	db := slot.server.tend(ctx, pod)
	asked, ready := pod.Spec.Containers[0].Resources, corev1.ConditionFalse
	if !slot.keepsSize && !tooBig(pod) || slot.server.size == nil {
		slot.server.size = &asked
	}
	db.Resources = slot.server.size
	if db.Ready {
		ready = corev1.ConditionTrue
	}
	pod.Status.Phase = corev1.PodPending
	if slot.server.starts > 0 {
		pod.Status.Phase = corev1.PodRunning
	}
	pod.Status.PodIP = slot.server.address.String()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{db}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodReady, Status: ready}}
	if tooBig(pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible,
		})
	}
	return nil
}

func (s *standIn) nextAddress() netip.Addr {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.address = s.address.Next()
	return s.address
}

func tooBig(pod *corev1.Pod) bool {
	return pod.Spec.Containers[0].Resources.Requests.Memory().Cmp(nodeMemory) > 0
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// size gives a claim the capacity that it asks for.
func (s *standIn) size(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 {
		return nil
	}
	claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
	return s.client.Status().Update(ctx, claim)
}

func (s *standIn) growClaim(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := s.client.Get(ctx, request.NamespacedName, claim); err != nil || claim.Status.Phase != corev1.ClaimBound {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{}, s.size(ctx, claim)
}
