// Package harness runs Holdfast and its databases on a throw-away Kubernetes, for the end-to-end tests,
// the demo, the benchmarks and the soak.
//
// Nothing here returns an error: a step that fails does so through gomega. A Ginkgo suite registers its
// own fail handler, and a program calls Main.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9/logging"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// kubeconfigVariable is set by whatever started the throw-away Kubernetes. KUBECONFIG is never read.
const kubeconfigVariable = "THROWAWAY_KUBECONFIG"

// patience bounds every wait. It tells a hang from a slow machine, and says nothing of speed.
const patience = 2 * time.Minute

// Kube is a throw-away Kubernetes.
type Kube struct {
	client.WithWatch
	ctx        context.Context
	kubeconfig string
	// Patience bounds each wait. A namespace has its own, for databases that start slowly.
	Patience time.Duration
}

// Connect reaches the Kubernetes that this process was started in, as by `lab with`.
func Connect(ctx context.Context) *Kube {
	SetDefaultEventuallyTimeout(patience)
	log.SetLogger(logr.Discard())
	logging.Disable()

	kubeconfig := os.Getenv(kubeconfigVariable)
	Expect(kubeconfig).NotTo(BeEmpty(), "%s is not set: run this through make, or under `tests/lab/lab with`", kubeconfigVariable)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	config.QPS = -1

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	Expect(kinds.AddToScheme(scheme)).To(Succeed())
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	return &Kube{WithWatch: c, ctx: ctx, kubeconfig: kubeconfig, Patience: patience}
}

// Main runs a program in a namespace of its own, and deletes that afterwards.
// The first failure ends it, with a description of the namespace and a non-zero exit code.
func Main(name string, program func(*Namespace)) {
	if err := runInNamespace(name, program); err != nil {
		fmt.Fprintf(os.Stderr, "\n%s failed: %v\n", name, err)
		os.Exit(1)
	}
}

type failure struct{ error }

func runInNamespace(name string, program func(*Namespace)) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RegisterFailHandler(func(message string, _ ...int) { panic(failure{errors.New(message)}) })

	var ns *Namespace
	if err := catch(func() { ns = Connect(ctx).NewNamespace(name) }); err != nil {
		return err
	}
	err := catch(func() { program(ns) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err != nil {
		fmt.Fprint(os.Stderr, ns.Describe())
	}
	return errors.Join(err, catch(ns.Remove))
}

func catch(step func()) (err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			err = f
		}
	}()
	step()
	return nil
}

// Kubectl runs kubectl and returns what it printed.
func (k *Kube) Kubectl(args ...string) string { return output(k.kubectl(args...)) }

func (k *Kube) kubectl(args ...string) *exec.Cmd {
	return exec.CommandContext(k.ctx, "kubectl", append([]string{"--kubeconfig", k.kubeconfig}, args...)...)
}

// eventually is Eventually, but gives up when the program is interrupted.
func (k *Kube) eventually(poll func(Gomega)) AsyncAssertion {
	return Eventually(poll).WithContext(k.ctx).WithTimeout(k.Patience)
}

func (k *Kube) apply(objects ...client.Object) {
	for _, object := range objects {
		kind, err := k.GroupVersionKindFor(object)
		Expect(err).NotTo(HaveOccurred())
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		Expect(err).NotTo(HaveOccurred())
		u := &unstructured.Unstructured{Object: fields}
		u.SetGroupVersionKind(kind)
		Expect(k.Apply(k.ctx, client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("harness"), client.ForceOwnership)).To(Succeed())
	}
}

func output(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", cmd, out)
	return strings.TrimSpace(string(out))
}

// InProject finds a file of the project from the working directory or any above it.
func InProject(path string) string {
	dir, err := os.Getwd()
	Expect(err).NotTo(HaveOccurred())
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, path)
}
