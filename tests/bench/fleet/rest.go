package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const (
	// probes is how many more clusters, of three members each, get an edit and lose their primary.
	probes = 5
	// unreachable is how many others do not answer meanwhile, at most.
	unreachable = 50
	// window is a multiple of the time between two looks at a cluster at rest.
	window = 10 * time.Second
)

func probeName(i int) string { return fmt.Sprint("probe", i) }

func (b *bench) rest() {
	o, nodes := b.startOperator(upgraded...), b.startNodes()
	defer o.stop()
	each(probes, func(i int) error { return b.api.Create(b.ctx, newCluster(probeName(i), 3)) })
	b.awaitClusters(*size+probes, "be ready", isReady)
	o.settle(*size)
	o.account("start")

	o.profile("rest", int(window/time.Second)-1)
	b.timeRest(o, "At rest")
	row("At rest: writes", "%.0f", o.account("rest").writes(), 0, "the operator with no clusters")
	row("At rest: RSS", "%.0f MiB", o.memory("VmRSS"), b.empty.peak, "the operator with no clusters")

	silent := min(unreachable, *size)
	nodes.silence(silent, true)
	b.awaitClusters(silent, "be found ill", func(c *v1alpha1.StatefulCluster) bool { return !isReady(c) })
	work := fmt.Sprintf("With %d clusters unreachable", silent)
	b.timeRest(o, work)

	var edits, failovers, echoes []float64
	for i := range probes {
		edit, echo := b.timeEdit(probeName(i))
		edits, echoes, failovers = append(edits, edit), append(echoes, echo), append(failovers, b.timeFailover(nodes, probeName(i)))
	}
	const what = "one write, until a watch shows it"
	row(work+": an edit, until the Service has it; slowest of 5", "%.2f s", slices.Max(edits), slices.Max(echoes), what)
	row(work+": a dead primary, until the Service leads to another; slowest of 5", "%.2f s", slices.Max(failovers), slices.Max(echoes), what)
	nodes.silence(silent, false)
	b.awaitClusters(*size, "be ready again", isReady)
}

func isReady(c *v1alpha1.StatefulCluster) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, v1alpha1.ConditionReady)
}

func (b *bench) timeRest(o *operator, work string) {
	operator, servers := o.cpu(), cpuOf(os.Getpid())
	time.Sleep(window)
	row(work+": cores", "%.3f", (o.cpu()-operator)/window.Seconds(), (cpuOf(os.Getpid())-servers)/window.Seconds(), "the stand-ins that answer it")
}

func (b *bench) service(name string) *corev1.Service {
	service := &corev1.Service{}
	Expect(b.api.Get(b.ctx, client.ObjectKey{Namespace: namespace, Name: name}, service)).To(Succeed())
	return service
}

// timeEdit also returns how long the edit itself took to show.
func (b *bench) timeEdit(name string) (took, echo float64) {
	b.service(name) // the first read fills a cache
	cluster, start := newCluster(name, 0), time.Now()
	patch := []byte(`{"spec": {"serviceTemplate": {"metadata": {"annotations": {"edited": "yes"}}}}}`)
	Expect(b.api.Patch(b.ctx, cluster, client.RawPatch(client.Merge.Type(), patch))).To(Succeed())
	b.await("the edit should show", time.Millisecond, func() bool {
		var seen v1alpha1.StatefulCluster
		return b.api.Get(b.ctx, client.ObjectKeyFromObject(cluster), &seen) == nil && seen.Generation == cluster.Generation
	})
	echo = time.Since(start).Seconds()
	b.await("the edit should reach the Service", time.Millisecond, func() bool { return b.service(name).Annotations["edited"] != "" })
	return time.Since(start).Seconds(), echo
}

func (b *bench) timeFailover(nodes *nodes, name string) float64 {
	routed := func() string { return b.service(name).Spec.Selector[appsv1.StatefulSetPodNameLabel] }
	primary, start := routed(), time.Now()
	nodes.kill(primary)
	b.await("a replica should take over", time.Millisecond, func() bool { return routed() != primary })
	return time.Since(start).Seconds()
}
