//go:build e2e

package olm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
)

// OLM polls the catalog, unpacks a bundle in a Job, and then rolls a Deployment.
const olmPatience = 10 * time.Minute

// TestOLM reaches the cluster through its API server alone, so that any cluster will do.
func TestOLM(t *testing.T) {
	kube := connect(t)
	_, err := kube.RESTMapper().RESTMapping(schema.GroupKind{Group: "operators.coreos.com", Kind: "Subscription"})
	if err != nil {
		t.Fatalf("This test needs a cluster with OLM v0, which `bin/operator-sdk olm install` installs: %v", err)
	}
	arches := strings.Fields(kube.Kubectl("get", "nodes", "--output=jsonpath={.items[*].status.nodeInfo.architecture}"))
	slices.Sort(arches)
	releases := newReleases(t, os.Getenv("REGISTRY"), slices.Compact(arches))
	ns := newNamespace(t, kube, "holdfast-olm")
	olm := subscriber{t, ns}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.Kubectl("get", "catalogsources,subscriptions.operators.coreos.com,installplans,csv",
				`--output=jsonpath={range .items[*]}{.kind} {.metadata.name} {.status.phase} {.status.message} {.status.conditions}{"\n"}{end}`))
		}
	})

	first := releases.publish()
	step("Published %s in %s", first, releases.catalog())
	olm.addCatalog(releases.catalog())
	olm.subscribe()
	olm.awaitInstalled(first)
	step("OLM installed it")

	db := ns.NewCluster("store", "storage: {ephemeral: true}")
	db.AwaitCondition(v1alpha1.ConditionReady)
	history, revision := db.Watch(), db.Status().Revision
	writer := olm.startWriter(db)
	expectUndisturbed := func() {
		written := writer.expectProgress()
		Expect(history.Restarts()).To(BeEmpty())
		Expect(db.Status().Revision).To(Equal(revision))
		step("    0 restarts; %d writes so far, 0 failed, 0 lost", written)
	}
	expectHeld := func(change string) v1alpha1.Held {
		Eventually(func() *v1alpha1.Held { return db.Get().Status.Held }, olmPatience).
			Should(HaveValue(HaveField("Changes", ConsistOf(ContainSubstring(change)))))
		held := db.AwaitHeld()
		step("    held as %s, introduced by %s: %s", held.Revision, held.IntroducedBy, held.Changes[0])
		return held
	}
	step("Valkey is Ready, and under writes")
	expectUndisturbed()

	releases.renderDifferently("metadata: {annotations: {from-release: next}}")
	next := releases.publish()
	step("Published %s, which renders pods differently", next)
	olm.awaitInstalled(next)
	step("OLM found it in the channel, and upgraded")
	Expect(expectHeld("from-release").IntroducedBy).To(HaveSuffix(next))
	Eventually(ns.Kubectl).WithArguments("events", "--for=statefulcluster/"+db.Name).Should(MatchRegexp("ChangesHeld.*" + next))
	expectUndisturbed()

	ns.Kubectl("patch", subscription, "--type=merge", "--patch",
		`{"spec": {"config": {"env": [{"name": "POD_DEFAULTS", "value": "metadata: {annotations: {from-subscription: set}}"}]}}}`)
	step("Set POD_DEFAULTS in the Subscription")
	expectHeld("from-subscription")
	expectUndisturbed()

	ns.Kubectl("delete", subscription, "csv/holdfast.v"+next)
	Eventually(ns.Kubectl).WithArguments("get", "pods", "--selector=app.kubernetes.io/component=operator", "--output=name").Should(BeEmpty())
	step("Uninstalled the operator")
	expectUndisturbed()

	olm.subscribe()
	olm.awaitInstalled(next)
	step("Installed it again, without the Subscription's POD_DEFAULTS")
	held := expectHeld("from-release")
	expectUndisturbed()

	// A handover closes connections, and this writer does not open another.
	ns.Kubectl("delete", "pod/writer", "--now")
	pods := db.Pods()
	db.Annotate(v1alpha1.ApplyHeldAnnotation, held.Revision)
	Eventually(db.Status).Should(HaveField("Revision", held.Revision))
	db.AwaitCondition(v1alpha1.ConditionReady)
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	step("The new install applied the held change on request, with one restart a pod")

	step("Running the published scorecard image against this install")
	scorecard(ns, filepath.Join(releases.dir, "bundle"), append(strings.Fields(os.Getenv("SCORECARD_FLAGS")), "--selector", "suite=holdfast")...)
}

const subscription = "subscriptions.operators.coreos.com/holdfast"

// subscriber does in a namespace what a user of OLM does.
type subscriber struct {
	t  *testing.T
	ns *harness.Namespace
}

func (s subscriber) create(manifest string, args ...any) {
	file := filepath.Join(s.t.TempDir(), "manifest.yaml")
	Expect(os.WriteFile(file, fmt.Appendf(nil, manifest, args...), 0o644)).To(Succeed())
	s.ns.Kubectl("create", "--filename", file)
}

func (s subscriber) addCatalog(image string) {
	s.create(`
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {name: holdfast}
spec: {targetNamespaces: [%s]}
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {name: holdfast}
spec:
  sourceType: grpc
  image: %s
  grpcPodConfig: {securityContextConfig: restricted, extractContent: {catalogDir: /configs}}
  updateStrategy: {registryPoll: {interval: 30s}}`, s.ns.Name, image)
}

func (s subscriber) subscribe() {
	s.create(`
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {name: holdfast}
spec: {name: holdfast, channel: candidate, source: holdfast, sourceNamespace: %s}`, s.ns.Name)
}

// awaitInstalled waits until that version has succeeded, and any other is gone.
func (s subscriber) awaitInstalled(version string) {
	Eventually(func() []string {
		all := s.ns.Kubectl("get", "csv", `--output=jsonpath={range .items[*]}{.metadata.name}={.status.phase} {end}`)
		return slices.DeleteFunc(strings.Fields(all), func(csv string) bool { return !strings.HasPrefix(csv, "holdfast.") })
	}, olmPatience, time.Second).Should(ConsistOf("holdfast.v" + version + "=Succeeded"))
}

// writer is a pod in which valkey-cli counts upwards. It never retries, so its log shows any write that fails.
type writer struct{ ns *harness.Namespace }

func (s subscriber) startWriter(db *harness.Cluster) writer {
	s.create(`
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  restartPolicy: Never
  securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: writer
    image: %[1]s
    command: [sh, -c, 'until valkey-cli -h %[2]s PING >/dev/null 2>&1; do sleep 1; done; exec valkey-cli -h %[2]s -r -1 -i 0.02 INCR writes']
    env: [{name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: %[2]s-auth, key: password}}}]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`, harness.ValkeyImage, db.Name)
	s.ns.Kubectl("wait", "pod/writer", "--for=condition=Ready", "--timeout=5m")
	return writer{s.ns}
}

// expectProgress waits for a hundred more writes, and returns how many there have been.
func (w writer) expectProgress() (written int) {
	count := func() int {
		replies := strings.Fields(w.ns.Kubectl("logs", "writer"))
		for i, reply := range replies {
			Expect(reply).To(Equal(strconv.Itoa(i+1)), "a write failed or was lost")
		}
		written = len(replies)
		return written
	}
	Eventually(count).WithPolling(time.Second).Should(BeNumerically(">=", count()+100), "the writer should go on")
	return written
}
