//go:build e2e

// Package e2e tests what takes real kubelets and real servers to show. `make e2e` runs it in the lab.
package e2e

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/tests/harness"
)

var (
	kube   *harness.Kube
	bundle harness.Bundle
)

func TestEndToEnd(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	// Long enough for several reconciles, so that an operator that meant to act would have.
	SetDefaultConsistentlyDuration(3 * time.Second)
	SetDefaultConsistentlyPollingInterval(250 * time.Millisecond)
	RunSpecs(t, "End to end")
}

var _ = SynchronizedBeforeSuite(func() []byte {
	return []byte(harness.Connect(context.Background()).LoadImages())
}, func(operatorImage []byte) {
	kube, bundle = harness.Connect(context.Background()), harness.ReadBundle(string(operatorImage))
})

// newNamespace lasts as long as the spec, or as the Ordered container if it is called in BeforeAll.
func newNamespace(prefix string) *harness.Namespace {
	ns := kube.NewNamespace(prefix)
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Print(ns.Describe())
		}
		ns.Remove()
	})
	return ns
}

// withOwnOperator gives specs an operator that they can upgrade or kill while others run beside them.
func withOwnOperator(prefix string) (*harness.Namespace, *harness.Operator) {
	ns := newNamespace(prefix)
	return ns, ns.Install(bundle, harness.OwnNamespace)
}

func loseNothing() OmegaMatcher { return HaveField("Lost", BeZero()) }

func loseAndFailNothing() OmegaMatcher {
	return And(loseNothing(), HaveField("LastError", BeEmpty()))
}

func database(pod corev1.Pod) corev1.Container { return pod.Spec.Containers[0] }

func haveNextSetting() OmegaMatcher {
	return WithTransform(database, HaveField("Env", ContainElement(HaveField("Name", harness.NextSetting))))
}

// expectCleanRoll makes a change under a writer, and expects all that a roll promises.
func expectCleanRoll(c *harness.Cluster, change func()) {
	GinkgoHelper()
	pods, primary := c.Pods(), c.Primary()
	history, writer := c.Watch(), c.StartWriter()

	c.Roll(change)

	writes := writer.Stop()
	GinkgoWriter.Println("writes:", writes)
	Expect(writes).To(loseAndFailNothing())
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	Expect(history.Deleted()[len(pods)-1]).To(Equal(primary.Name), "the primary goes last")
	Expect(history.MostDown()).To(Equal(1))
}
