package harness

import (
	"os/exec"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// Signal is the name of a signal.
type Signal string

// The signals that crash, freeze and thaw a process.
const (
	SIGKILL Signal = "SIGKILL"
	SIGSTOP Signal = "SIGSTOP"
	SIGCONT Signal = "SIGCONT"
)

// Signal sends a signal to the main process of a pod in the lab.
// It comes from the node, since a container's first process ignores these from inside.
func (k *Kube) Signal(pod corev1.Pod, signal Signal) {
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == pod.Spec.Containers[0].Name
	})
	Expect(i).NotTo(Equal(-1), "%s has no container yet", pod.Name)
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[i].ContainerID, "containerd://")
	k.OnNode(pod.Spec.NodeName, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal", string(signal), id)
}

// CutOff unplugs a node of the lab, and returns what plugs it in again. Its pods go on running.
func (k *Kube) CutOff(node string) (reconnect func()) {
	k.lab("run", "ip", "link", "set", node, "down")
	return sync.OnceFunc(func() { k.lasting().lab("run", "ip", "link", "set", node, "up") })
}

// Cordon closes a node to new pods, and returns what opens it again.
func (k *Kube) Cordon(node string) (uncordon func()) {
	k.Kubectl("cordon", node)
	return sync.OnceFunc(func() { k.lasting().Kubectl("uncordon", node) })
}

// Drain evicts every pod of a node, as an administrator would. Cordon it first, to be able to undo that.
func (k *Kube) Drain(node string) {
	k.Kubectl("drain", node, "--delete-emptydir-data", "--timeout", k.Patience.String())
}

// Evict asks once for a pod to go, as a drain does.
func (k *Kube) Evict(pod corev1.Pod) error {
	return k.SubResource("eviction").Create(k.ctx, &pod, &policyv1.Eviction{})
}

// NodesBut returns the names of all other nodes.
func (k *Kube) NodesBut(node string) []string {
	return strings.Fields(k.Kubectl("get", "nodes", "-l", "kubernetes.io/hostname!="+node, "-o", "jsonpath={.items[*].metadata.name}"))
}

// OnNode runs a command on a node of the lab, even one that is cut off, and returns what it printed.
func (k *Kube) OnNode(node string, command ...string) string {
	return k.lab(append([]string{"on", node}, command...)...)
}

func (k *Kube) lab(args ...string) string {
	return output(exec.CommandContext(k.ctx, InProject("tests/lab/lab"), args...))
}
