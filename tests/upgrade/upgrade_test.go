//go:build e2e

// Package upgrade_test is the upgrade gate. It runs from the top of the repository, through `make upgrade-gate`.
package upgrade_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/operator-framework/api/pkg/manifests"
	"k8s.io/apimachinery/pkg/util/rand"

	"holdfast.dev/holdfast/tests/harness"
)

// previousDir holds the commit named in tests/upgrade/previous, built.
const previousDir = "bin/previous"

func TestNoMoveBetweenReleasesRestartsAPod(t *testing.T) {
	ns := newNamespace(t, "upgrade")
	today := harness.ReadBundle(ns.LoadImages())
	previous := previousRelease(today)
	// The two commits may well render alike, and then even an operator with no freeze would pass.
	different := today.Next()
	g := gate{ns: ns, operator: ns.Install(previous, harness.OwnNamespace)}
	g.createExamples(previous)

	fmt.Println("At rest: previous -> today")
	g.moveAtRest(today)
	g.printHeld()

	fmt.Println("At rest: today -> today, rendering differently")
	examples := g.clusters
	g.createRings()
	g.moveAtRest(different)
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))
	g.keepOnly(examples)

	fmt.Println("At rest: back to previous")
	g.moveAtRest(previous)
	g.expectHeld(BeEmpty())

	fmt.Println("Mid-rollout: previous -> today, rendering differently")
	g.moveMidRollout(different)
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))

	fmt.Println("Mid-rollout: back to previous")
	g.moveMidRollout(previous)
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))
}

// newNamespace lasts as long as the test.
func newNamespace(t *testing.T, prefix string) *harness.Namespace {
	RegisterTestingT(t)
	ns := harness.Connect(context.WithoutCancel(t.Context())).NewNamespace(prefix)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.Describe())
		}
		ns.Remove()
	})
	return ns
}

// previousRelease runs against today's CRDs, as it does while OLM upgrades it and after a user goes back.
func previousRelease(today harness.Bundle) harness.Bundle {
	image := "lab.local/holdfast:previous-" + rand.String(8)
	output, err := exec.Command("tests/lab/images", "operator", image, previousDir+"/bin/manager").CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	bundle, err := manifests.GetBundleFromDir(previousDir + "/bundle")
	Expect(err).NotTo(HaveOccurred())
	bundle.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Image = image
	return harness.Bundle{CSV: bundle.CSV, CRDs: today.CRDs}
}

type gate struct {
	ns       *harness.Namespace
	operator *harness.Operator
	clusters []*harness.Cluster
}

// createExamples takes its clusters from the bundle, so that the gate covers each engine from its first release on.
func (g *gate) createExamples(bundle harness.Bundle) {
	var examples []struct {
		Kind     string
		Metadata struct{ Name string }
		Spec     json.RawMessage
	}
	Expect(json.Unmarshal([]byte(bundle.CSV.Annotations["alm-examples"]), &examples)).To(Succeed())
	Expect(examples).NotTo(BeEmpty())
	for _, example := range examples {
		if example.Kind == "StatefulCluster" {
			g.clusters = append(g.clusters, g.ns.NewCluster(example.Metadata.Name, string(example.Spec)))
		}
	}
	for _, cluster := range g.clusters {
		cluster.AwaitReady()
	}
}

// createRings adds what the bundle has no example of. It takes part in one move, at rest.
func (g *gate) createRings() {
	g.clusters = append(g.clusters, g.ns.NewM3DB("metrics").AwaitReady())
}

func (g *gate) keepOnly(clusters []*harness.Cluster) {
	for _, cluster := range g.clusters[len(clusters):] {
		g.ns.Kubectl("delete", "statefulcluster", cluster.Name)
	}
	g.clusters = clusters
}

// trial follows one cluster through one move.
type trial struct {
	*harness.Cluster
	history *harness.History
	writer  *harness.Writer
	// revision and restarts are what the user has asked for.
	revision string
	restarts harness.Restarts
}

func (t *trial) groups() int { return int(max(t.Get().Spec.Shards, 1)) }

func (g *gate) startTrials() (trials []*trial) {
	for _, c := range g.clusters {
		trials = append(trials, &trial{c, c.Watch(), c.StartWriter(), c.Status().Revision, harness.Restarts{}})
	}
	return trials
}

func (g *gate) moveAtRest(to harness.Bundle) {
	trials := g.startTrials()
	g.operator.Upgrade(to)
	Consistently(func(g Gomega) {
		for _, t := range trials {
			g.Expect(t.history.Restarts()).To(BeEmpty(), "pods of %s restarted unasked", t.Name)
		}
	}, 2*time.Second, 200*time.Millisecond).Should(Succeed())
	for _, t := range trials {
		t.finish()
	}
}

// moveMidRollout changes operator while one pod is new, one of each group is on its way out, and any other is old.
// A finalizer keeps the rollout at that point for as long as the move takes.
func (g *gate) moveMidRollout(to harness.Bundle) {
	const hold, release = `["holdfast.dev/upgrade-gate"]`, `null`
	finalizers := func(pod, list string) {
		g.ns.Kubectl("patch", "pod", pod, "--type=merge", "--patch", `{"metadata": {"finalizers": `+list+`}}`)
	}
	releaseAll := func() {
		held := g.ns.Kubectl("get", "pods", `--output=jsonpath={.items[?(@.metadata.finalizers)].metadata.name}`)
		for pod := range strings.FieldsSeq(held) {
			finalizers(pod, release)
		}
	}

	trials := g.startTrials()
	func() {
		defer releaseAll()
		for _, t := range trials {
			t.restarts = harness.OnceEach(t.Pods()...)
			for pod := range t.restarts {
				finalizers(pod, hold)
			}
			t.RequestRestart()
		}
		for _, t := range trials {
			Eventually(t.history.Deleted).ShouldNot(BeEmpty())
			finalizers(t.history.Deleted()[0], release)
		}
		for _, t := range trials {
			Eventually(func() int { return len(t.history.Deleted()) }).Should(BeNumerically(">", t.groups()))
			t.revision = t.Status().Revision
		}
		g.operator.Upgrade(to)
	}()
	for _, t := range trials {
		t.finish()
	}
}

// finish fails unless the cluster ends where the user asked, by the restarts that the user asked for.
func (t *trial) finish() {
	// An edit that reaches no pod proves that the operator now in charge has looked at this cluster.
	t.Edit("rollout: {progressDeadline: %dm}", 10+t.Get().Generation)
	t.AwaitReady()
	Expect(t.history.Restarts()).To(Equal(t.restarts), "pods of %s restarted unasked", t.Name)
	Expect(t.Status().Revision).To(Equal(t.revision), "the revision of %s changed unasked", t.Name)
	Expect(t.history.MostDown()).To(BeNumerically("<=", t.groups()), "members of %s down at once", t.Name)
	writes := t.writer.Stop()
	Expect(writes).To(And(HaveField("Failed", 0), HaveField("Lost", 0)), "writes to %s: %s; last error: %s", t.Name, writes, writes.LastError)
	fmt.Printf("  %s: %d restarts asked for, 0 unasked; writes: %s\n", t.Name, len(t.restarts), writes)
}

func heldChanges(cluster *harness.Cluster) []string {
	if held := cluster.Status().Held; held != nil {
		return held.Changes
	}
	return nil
}

func (g *gate) expectHeld(changes OmegaMatcher) {
	for _, cluster := range g.clusters {
		Expect(heldChanges(cluster)).To(changes, "what is held for %s", cluster.Name)
	}
}

func (g *gate) printHeld() {
	fmt.Println("For the release notes, this upgrade holds:")
	for _, cluster := range g.clusters {
		changes := heldChanges(cluster)
		if len(changes) == 0 {
			changes = []string{"nothing"}
		}
		fmt.Printf("  %s\n    - %s\n", cluster.Get().Spec.Engine, strings.Join(changes, "\n    - "))
	}
}
