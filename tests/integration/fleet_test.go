package integration

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

func (ns *namespace) fleet(size int, spec string) []*cluster {
	ns.t.Helper()
	fleet := make([]*cluster, size)
	for i := range fleet {
		fleet[i] = ns.newCluster(fmt.Sprint("c", i), spec)
	}
	for _, c := range fleet {
		c.awaitReady()
	}
	return fleet
}

// mostDown returns the most pods of lone members that have been down at one time, from now on.
func (ns *namespace) mostDown(but string) func() int32 {
	var pods corev1.PodList
	ns.Expect(api.List(ns.ctx, &pods, client.InNamespace(ns.name))).To(Succeed())
	watcher, err := api.Watch(ns.ctx, &pods, client.InNamespace(ns.name), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: pods.ResourceVersion}})
	ns.Expect(err).NotTo(HaveOccurred())
	ns.t.Cleanup(watcher.Stop)
	var most atomic.Int32
	go func() {
		down := map[string]bool{}
		for event := range watcher.ResultChan() {
			if pod, is := event.Object.(*corev1.Pod); is && pod.Labels[v1alpha1.ClusterLabel] != but {
				if delete(down, pod.Name); event.Type == watch.Deleted || !isReady(pod) {
					down[pod.Name] = true
				}
				most.Store(max(most.Load(), int32(len(down))))
			}
		}
	}()
	return most.Load
}

func TestNoMoreClustersRestartThanTheCapAllowsThoughTheOperatorIsKilled(t *testing.T) {
	const size, slots = 50, 4
	ns, capped := setUp(t), release{version: v1.version, maxRollouts: slots}
	ns.upgrade(capped)
	fleet, waiting := ns.fleet(size, "replicas: 1, storage: {ephemeral: true}"), ns.running("replicas: 2")
	mostDown := ns.mostDown(waiting.name)
	evictions := func() []string { return ns.calls(like("POST pods/c?*-0/eviction")) }

	// The first pods to go stay down, so that their clusters hold every slot.
	var resumes []func()
	for _, c := range fleet {
		resumes = append(resumes, c.neglect(c.name+"-0"))
		c.askForRestart()
	}
	ns.Eventually(mostDown).Should(BeEquivalentTo(slots))
	waiting.askForRestart()
	waiting.await(v1alpha1.ConditionReconciling, "Queued")
	ns.upgrade(capped)
	waiting.failOver()
	waiting.await(v1alpha1.ConditionReconciling, "Queued")

	ns.killAt(func(c call) bool { return c.removesPod() && len(evictions()) > size/2 }, func() {
		for _, resume := range resumes {
			resume()
		}
	})
	ns.operator = ns.start(capped)

	for _, c := range fleet {
		c.Eventually(c.restarts).Should(Equal(map[string]int{c.name + "-0": 1}))
		c.awaitReady()
	}
	waiting.awaitReady().expectWhole()
	ns.Expect(mostDown()).To(BeEquivalentTo(slots))
}

func TestAnOperatorChangeThatFailsOnOneClusterIsNotTriedOnTheRest(t *testing.T) {
	ns := setUp(t)
	fleet := ns.fleet(4, "replicas: 1, rollout: {operatorChanges: Apply}")
	bad := release{version: "2.0.0", podDefaults: "spec: {containers: [{name: db, " + tooMuchMemory + "}]}"}
	tried := func(c *cluster) bool { return slices.Contains(c.causes(), revision.HeldApplied) }

	ns.upgrade(bad)
	ns.Eventually(func() bool { return slices.ContainsFunc(fleet, tried) }).Should(BeTrue())
	canary := fleet[slices.IndexFunc(fleet, tried)]
	canary.rollBack()
	ns.upgrade(bad)

	for _, c := range fleet {
		if c != canary {
			c.Eventually(func() string { c.settle(); return c.condition(v1alpha1.ConditionChangesHeld).Message }).
				Should(ContainSubstring("failed on " + ns.name + "/" + canary.name))
			c.Expect(tried(c)).To(BeFalse())
		}
	}

	ns.upgrade(v3)
	for _, c := range fleet {
		c.eventually().Should(HaveField("Status", And(HaveField("Operator.Version", v3.version), HaveField("Held", BeNil()))))
		c.awaitReady()
	}
}

func TestARolloutKeepsToItsSoakAndItsWindows(t *testing.T) {
	c := setUp(t).running("")
	tomorrow := time.Now().UTC().Add(12 * time.Hour).Truncate(time.Minute)
	c.edit("rollout: {soak: 1h, windows: [{schedule: '%d %d * * *', duration: 1m}]}", tomorrow.Minute(), tomorrow.Hour())

	c.retarget(c.askForRestart).await(v1alpha1.ConditionReconciling, "OutsideWindow")
	c.Expect(c.status().WaitingUntil.Time).To(BeTemporally("==", tomorrow))
	c.failOver()
	c.scale(2)
	c.Eventually(c.pods).Should(HaveLen(2))
	c.await(v1alpha1.ConditionReconciling, "OutsideWindow")
	c.Expect(c.calls(call.removesPod)).To(BeEmpty())

	c.edit("rollout: {windows: [{schedule: '* * * * *', duration: 1m}]}")
	c.await(v1alpha1.ConditionReconciling, "Soaking")
	c.settle()
	c.Expect(c.status().WaitingUntil.Time).To(BeTemporally("==", c.status().Canary.HealthySince.Add(time.Hour)))
	c.Expect(c.revisions()).To(ConsistOf(c.status().Revision, Not(Equal(c.status().Revision))))

	c.task("now", "action: ApplyHeld, ignoreWindows: true")
	c.awaitTask("now", "Succeeded")
	c.awaitReady().expectWhole()
}
