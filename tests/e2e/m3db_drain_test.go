//go:build e2e

package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
)

var _ = It("An M3DB roll and the drain of a node take turns", Label("m3db", "slow", "nodes", "drain"), Serial, func() {
	ns, _ := withOwnOperator("m3db-drain")
	metrics := ns.NewM3DB("metrics").AwaitReady()
	node := metrics.Pod("metrics-c-0").Spec.NodeName

	history := underWrites(metrics, func() {
		watched, uncordon := metrics.Watch(), kube.Cordon(node)
		DeferCleanup(uncordon)
		metrics.Roll(func() {
			metrics.RequestRestart()
			Eventually(watched.Deleted).ShouldNot(BeEmpty())
			kube.Kubectl("drain", node, "--delete-emptydir-data", "--timeout=2m", "--pod-selector", v1alpha1.ClusterLabel+"=metrics")
			Consistently(watched.Deleted, 5*time.Second).Should(Equal(watched.Deleted()), "the roll waits for the drained member")
			uncordon()
		})
	})

	Expect(history.MostRacksDown()).To(Equal(1))
})
