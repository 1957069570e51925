package harness

import (
	"context"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Restarts counts, for each member that was disturbed, its pods that were deleted and its containers that restarted.
type Restarts map[string]int

// OnceEach is one restart for each time that a pod is listed.
func OnceEach(pods ...corev1.Pod) Restarts {
	restarts := Restarts{}
	for _, pod := range pods {
		restarts[pod.Name]++
	}
	return restarts
}

// History is what has happened to a cluster's pods. It comes from a watch, so it misses no short-lived pod.
type History struct {
	cluster *Cluster
	// handoverExits is true for an engine whose process ends when it hands over.
	handoverExits bool
	// Stop ends the watch sooner than the namespace would.
	Stop func()

	mu       sync.Mutex
	lives    map[types.UID]*life
	up       map[string]bool // of the members that were there at the start
	mostDown int
	groups   map[string]string
	// mostGroupsDown counts the groups that had any of those members down at one time.
	mostGroupsDown int
	order          []string
	// downtime adds up how long each of those members was not ready, until changed.
	downtime time.Duration
	changed  time.Time
}

// life is that of one pod.
type life struct {
	name                        string
	restartsBefore, restartsNow int
	deleted                     bool
	// exited is true where its process has ended by itself, in good order.
	exited bool
}

// Watch starts a History.
func (c *Cluster) Watch() *History {
	h := &History{cluster: c, lives: map[types.UID]*life{}, up: map[string]bool{}, groups: map[string]string{}}
	h.handoverExits = c.Get().Spec.Engine == v1alpha1.Dragonfly
	var pods corev1.PodList
	Expect(c.ns.List(c.ns.ctx, &pods, client.InNamespace(c.ns.Name), c.labels())).To(Succeed())
	for _, pod := range pods.Items {
		h.lives[pod.UID] = &life{name: pod.Name, restartsBefore: containerRestarts(pod), restartsNow: containerRestarts(pod)}
		h.up[pod.Name], h.groups[pod.Name] = IsReady(pod), pod.Labels[v1alpha1.GroupLabel]
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(c.ns.ctx, pods.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.ns.Watch(ctx, &corev1.PodList{}, client.InNamespace(c.ns.Name), c.labels(), &client.ListOptions{Raw: &options})
		},
	})
	Expect(err).NotTo(HaveOccurred())
	h.Stop = watcher.Stop
	go func() {
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				h.record(*pod, event.Type == watch.Deleted)
			}
		}
	}()
	return h
}

func (h *History) record(pod corev1.Pod, gone bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lives[pod.UID] == nil {
		h.lives[pod.UID] = &life{name: pod.Name}
	}
	l := h.lives[pod.UID]
	l.restartsNow = containerRestarts(pod)
	// No one update is sure to show both the exit and the restart.
	for _, status := range pod.Status.ContainerStatuses {
		l.exited = l.exited || pod.DeletionTimestamp == nil && orderly(status.State) ||
			l.restartsNow > l.restartsBefore && orderly(status.LastTerminationState)
	}
	if (gone || pod.DeletionTimestamp != nil) && !l.deleted {
		l.deleted, h.order = true, append(h.order, pod.Name)
	}
	for _, up := range h.up {
		if !up && !h.changed.IsZero() {
			h.downtime += time.Since(h.changed)
		}
	}
	h.changed = time.Now()
	if _, original := h.up[pod.Name]; original {
		h.up[pod.Name] = !gone && IsReady(pod)
	}
	down, groups := 0, map[string]bool{}
	for name, up := range h.up {
		if !up {
			down, groups[h.groups[name]] = down+1, true
		}
	}
	h.mostDown, h.mostGroupsDown = max(h.mostDown, down), max(h.mostGroupsDown, len(groups))
}

func orderly(state corev1.ContainerState) bool {
	return state.Terminated != nil && state.Terminated.ExitCode == 0
}

// catchUp waits until the watch has delivered all that a read shows now, and returns with the lock held.
func (h *History) catchUp() (unlock func()) {
	h.cluster.ns.eventually(func(g Gomega) {
		read, watched := map[types.UID]int{}, map[types.UID]int{}
		for _, pod := range h.cluster.Pods() {
			if pod.DeletionTimestamp == nil {
				read[pod.UID] = containerRestarts(pod)
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		for uid, l := range h.lives {
			if !l.deleted {
				watched[uid] = l.restartsNow
			}
		}
		g.Expect(watched).To(Equal(read))
	}).Should(Succeed(), "the watch of %s should keep up", h.cluster.Name)
	h.mu.Lock()
	return h.mu.Unlock
}

// Restarts is empty as long as every pod has kept its UID and its restart count.
// A process that ends with its handover, and the deletion of its pod that this makes way for, count as one.
func (h *History) Restarts() Restarts {
	defer h.catchUp()()
	restarts := Restarts{}
	for _, l := range h.lives {
		if l.restartsNow > l.restartsBefore {
			restarts[l.name] += l.restartsNow - l.restartsBefore
		}
		if l.deleted && (!h.handoverExits || !l.exited || l.restartsNow <= l.restartsBefore) {
			restarts[l.name]++
		}
	}
	return restarts
}

// Deleted lists the pods that were deleted, in order.
func (h *History) Deleted() []string {
	defer h.catchUp()()
	return slices.Clone(h.order)
}

// MostDown is the largest number of the original members that were not ready at one time.
func (h *History) MostDown() int {
	defer h.catchUp()()
	return h.mostDown
}

// MostRacksDown is the largest number of racks that had such a member at one time.
func (h *History) MostRacksDown() int {
	defer h.catchUp()()
	return h.mostGroupsDown
}

// Downtime is the sum of the times from each original member's deletion until its next pod was ready.
func (h *History) Downtime() time.Duration {
	defer h.catchUp()()
	return h.downtime
}

// IsReady is true for a pod that is ready and not on its way out.
func IsReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func containerRestarts(pod corev1.Pod) (restarts int) {
	for _, status := range pod.Status.ContainerStatuses {
		restarts += int(status.RestartCount)
	}
	return restarts
}
