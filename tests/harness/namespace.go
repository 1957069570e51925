package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Namespace is a namespace that enforces the restricted Pod Security level.
type Namespace struct {
	*Kube
	Name string
	uid  types.UID
	// end stops the writers and watches that were started in it.
	end context.CancelFunc
}

// NewNamespace creates a namespace whose name starts with prefix.
func (k *Kube) NewNamespace(prefix string) *Namespace {
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: prefix + "-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}
	Expect(k.Create(k.ctx, object)).To(Succeed())
	scoped := *k
	ns := &Namespace{Kube: &scoped, Name: object.Name, uid: object.UID}
	scoped.ctx, ns.end = context.WithCancel(k.ctx)
	return ns
}

// Remove deletes the namespace and ends its pods at once. It does not wait for the rest to go.
func (ns *Namespace) Remove() {
	ns.end()
	k := ns.lasting()
	Expect(k.Delete(k.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.Name}})).To(Succeed())
	Expect(k.DeleteAllOf(k.ctx, &corev1.Pod{}, client.InNamespace(ns.Name), client.GracePeriodSeconds(1))).To(Succeed())
}

// Kubectl runs kubectl in the namespace and returns what it printed.
func (ns *Namespace) Kubectl(args ...string) string {
	return ns.Kube.Kubectl(append([]string{"--namespace", ns.Name}, args...)...)
}

// Plugin prepares `kubectl holdfast`, from bin/, to run in the namespace.
func (ns *Namespace) Plugin(args ...string) *exec.Cmd {
	// kubectl takes no flag before the name of a plugin.
	cmd := exec.CommandContext(ns.ctx, "kubectl", append([]string{"holdfast", "--kubeconfig", ns.kubeconfig, "--namespace", ns.Name}, args...)...)
	cmd.Env = append(os.Environ(), "PATH="+InProject("bin")+":"+os.Getenv("PATH"))
	return cmd
}

// Describe returns what is needed to understand a failure: objects, events and logs.
func (ns *Namespace) Describe() string {
	var report strings.Builder
	for _, command := range []string{
		"get statefulclusters,statefulsets,pods,pvc,services,pdb -o wide",
		"get statefulclusters -o jsonpath={.items[*].status}",
		"events",
		"logs --prefix --tail=60 -l app.kubernetes.io/component=operator",
		"logs --prefix --tail=25 --ignore-errors -l " + v1alpha1.ClusterLabel,
	} {
		out, _ := ns.kubectl(strings.Fields("--request-timeout=5s -n " + ns.Name + " " + command)...).CombinedOutput()
		fmt.Fprintf(&report, "\n$ kubectl -n %s %s\n%s\n", ns.Name, command, out)
	}
	return report.String()
}

// Fetch reads the named object into object, and returns it.
func Fetch[T client.Object](ns *Namespace, name string, object T) T {
	Expect(ns.Get(ns.ctx, ns.Key(name), object)).To(Succeed())
	return object
}

func (ns *Namespace) pods(labels client.MatchingLabels) []corev1.Pod {
	var pods corev1.PodList
	Expect(ns.List(ns.ctx, &pods, client.InNamespace(ns.Name), labels)).To(Succeed())
	return pods.Items
}

// Key names an object in the namespace.
func (ns *Namespace) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: ns.Name, Name: name}
}

func (ns *Namespace) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns.Name, Name: name}
}

// lasting is for cleaning up: it works after an interrupt too.
func (k *Kube) lasting() *Kube {
	lasting := *k
	lasting.ctx = context.WithoutCancel(k.ctx)
	return &lasting
}
