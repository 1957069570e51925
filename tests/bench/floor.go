package main

import (
	"context"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/tests/harness"
)

// floor is what a roll of three pods costs with no operator, no handover and no checks:
// three different replicas replaced in turn, each from its deletion until it is Ready and linked.
func floor(ns *harness.Namespace) time.Duration {
	manifest := harness.InProject("tests/bench/floor.yaml")
	ns.Kubectl("create", "-f", manifest)
	ns.Kubectl("wait", "statefulset/floor", "--for=jsonpath={.status.readyReplicas}=4", "--timeout=2m")

	start := time.Now()
	for _, name := range []string{"floor-3", "floor-2", "floor-1"} {
		old := harness.Fetch(ns, name, &corev1.Pod{})
		Expect(ns.Delete(context.Background(), old)).To(Succeed())
		Eventually(func() bool {
			var pod corev1.Pod
			return ns.Get(context.Background(), ns.Key(name), &pod) == nil && pod.UID != old.UID && harness.IsReady(pod)
		}).WithPolling(20*time.Millisecond).Should(BeTrue(), "%s should come back", name)
	}
	took := time.Since(start)

	ns.Kubectl("delete", "-f", manifest, "--cascade=foreground")
	return took
}
