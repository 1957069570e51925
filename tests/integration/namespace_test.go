package integration

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// namespace is a test's own, with an operator of its own.
type namespace struct {
	*WithT
	t    *testing.T
	ctx  context.Context
	name string

	// trusted are the CAs of its clients, as PEM. Without any they speak plain text.
	trusted string

	operator    *operator
	interceptor atomic.Pointer[interceptor]

	lock     sync.Mutex
	recorded record
}

// record is what a namespace's operators have done.
type record struct {
	calls []call
	log   []string
}

// setUp starts a parallel test, with an operator of the first release.
func setUp(t *testing.T) *namespace {
	t.Parallel()
	ns := newNamespace(t)
	ns.operator = ns.start(v1)
	return ns
}

// newNamespace enforces the restricted Pod Security level.
func newNamespace(t *testing.T) *namespace {
	ns := &namespace{WithT: NewWithT(t), t: t, ctx: context.WithoutCancel(t.Context())}
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	ns.Expect(api.Create(ns.ctx, object)).To(Succeed())
	ns.name = object.Name
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.describe())
		}
		nodes.retire(ns.name)
	})
	return ns
}

var logNoise = regexp.MustCompile(`"(level|controller\w*|namespace|reconcileID)"=\S+ ?|"StatefulCluster"={.*?} |\d{4}-\d\d-\d\d |"`)

func (ns *namespace) describe() string {
	log := slices.DeleteFunc(ns.log(), func(line string) bool { return !strings.Contains(line, "reconcileID") })
	text := logNoise.ReplaceAllString(strings.Join(log[max(0, len(log)-50):], "\n"), "")
	var clusters v1alpha1.StatefulClusterList
	_ = api.List(ns.ctx, &clusters, client.InNamespace(ns.name)) // the test has failed already
	for _, cluster := range clusters.Items {
		status, _ := json.Marshal(cluster.Status)
		text += fmt.Sprintf("\n%s: %s", cluster.Name, status)
	}
	return text
}

// upgrade replaces the operator. Given the same release, it restarts it.
func (ns *namespace) upgrade(to release) {
	ns.operator.stop()
	ns.operator = ns.start(to)
}

// intercept replaces the interceptor of all the namespace's operators. It may be nil.
func (ns *namespace) intercept(with interceptor) { ns.interceptor.Store(&with) }

// failCalls makes each call fail that matches, and returns a count of those that have.
func (ns *namespace) failCalls(match func(call) bool) func() int32 {
	var failed atomic.Int32
	ns.intercept(func(_ *operator, c call) error {
		if !match(c) {
			return nil
		}
		failed.Add(1)
		return errOffline
	})
	return failed.Load
}

// suspendAt stops an operator just before the first call that matches. Call await to wait for that, and resume to let it go on.
func (ns *namespace) suspendAt(match func(call) bool) (await func() call, resume func()) {
	reached, resumed := make(chan call, 1), make(chan struct{})
	var taken atomic.Bool
	ns.intercept(func(_ *operator, c call) error {
		if match(c) && !taken.Swap(true) {
			reached <- c
			select {
			case <-resumed:
			case <-ns.t.Context().Done():
			}
		}
		return nil
	})
	return func() (c call) {
		ns.t.Helper()
		ns.Eventually(reached).Should(Receive(&c))
		return c
	}, func() { close(resumed) }
}

// killAt runs cause, and kills the operator just before the first call that matches.
func (ns *namespace) killAt(match func(call) bool, cause func()) {
	ns.t.Helper()
	ns.intercept(func(o *operator, c call) error {
		if !match(c) {
			return nil
		}
		o.kill()
		return errKilled
	})
	defer ns.intercept(nil)
	cause()
	ns.Eventually(ns.operator.stopped).Should(BeClosed())
}

func (ns *namespace) record(change func(*record)) {
	ns.lock.Lock()
	defer ns.lock.Unlock()
	change(&ns.recorded)
}

func (ns *namespace) log() (log []string) {
	ns.record(func(r *record) { log = slices.Clone(r.log) })
	return log
}

// forget starts the record of calls afresh.
func (ns *namespace) forget() { ns.record(func(r *record) { r.calls = nil }) }

func (ns *namespace) calls(match func(call) bool) (matches []string) {
	ns.record(func(r *record) {
		for _, c := range r.calls {
			if match(c) {
				matches = append(matches, c.String())
			}
		}
	})
	return matches
}

// writes returns all that was written or tried, events included.
func (ns *namespace) writes() []string { return ns.calls(call.writes) }

// changes returns the writes that do more than report.
func (ns *namespace) changes() []string {
	return ns.calls(func(c call) bool { return c.writes() && c.verb != "EVENT" && !c.is("PATCH statefulclusters/*/status") })
}

// events returns those of a type and reason, such as "Warning RolledBack".
func (ns *namespace) events(kind string) []string {
	return ns.calls(func(c call) bool { return c.verb == "EVENT" && strings.HasPrefix(c.target, kind) })
}

func (ns *namespace) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: ns.name, Name: name}
}

func (ns *namespace) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns.name, Name: name}
}

func fetch[T client.Object](ns *namespace, name string, into T) T {
	ns.t.Helper()
	ns.Expect(api.Get(ns.ctx, ns.key(name), into)).To(Succeed())
	return into
}

func (ns *namespace) create(object client.Object) {
	ns.t.Helper()
	ns.Expect(api.Create(ns.ctx, object)).To(Succeed())
}

func (ns *namespace) delete(object client.Object, options ...client.DeleteOption) {
	ns.t.Helper()
	ns.Expect(api.Delete(ns.ctx, object, options...)).To(Succeed())
}

// patch sends YAML as a merge patch.
func (ns *namespace) patch(object client.Object, format string, args ...any) {
	ns.t.Helper()
	ns.Expect(api.Patch(ns.ctx, object, ns.mergePatch(format, args...))).To(Succeed())
}

func (ns *namespace) mergePatch(format string, args ...any) client.Patch {
	ns.t.Helper()
	patch, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	ns.Expect(err).NotTo(HaveOccurred())
	return client.RawPatch(types.MergePatchType, patch)
}

func (ns *namespace) newSecretMine(password string) {
	ns.t.Helper()
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("mine"), StringData: map[string]string{v1alpha1.PasswordKey: password}})
}

// webhook has the API server pass the namespace's objects of one resource through admit, which may change or refuse them.
func webhook[T any](ns *namespace, resource string, admit func(*T) error, operations ...admissionv1.OperationType) {
	ns.t.Helper()
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		if request.Resource.Resource != resource {
			return admission.Denied("the webhook is in place")
		}
		object := new(T)
		err := json.Unmarshal(request.Object.Raw, object)
		if err == nil {
			err = admit(object)
		}
		if err != nil {
			return admission.Denied(err.Error())
		}
		admitted, _ := json.Marshal(object) // it came from JSON
		return admission.PatchResponseFromRaw(request.Object.Raw, admitted)
	})})
	ns.t.Cleanup(server.Close)
	configuration := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: ns.name + "-" + resource},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "webhook.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns.name}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: append(operations, admissionv1.Create),
				Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource, "configmaps"}},
			}},
		}},
	}
	ns.create(configuration)
	ns.t.Cleanup(func() { ns.delete(configuration) })
	ns.Eventually(func() error {
		return api.Create(ns.ctx, &corev1.ConfigMap{ObjectMeta: ns.meta("probe")}, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("the webhook is in place")))
}
