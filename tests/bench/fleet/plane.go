package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const (
	namespace = "default"
	// measuredUser is the operator, or the bare client in its place. The API server logs that user's requests alone.
	measuredUser = "measured"
	auditPolicy  = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived", "ResponseStarted"],
		"rules": [{"level": "Metadata", "users": ["` + measuredUser + `"]}]}`
)

// plane is etcd, an API server, and Kubernetes' controllers of StatefulSets, budgets and garbage.
type plane struct {
	ctx         context.Context
	cancel      context.CancelFunc
	dir         string
	environment *envtest.Environment
	// api is an administrator's, and reads from a cache. bare is the measured user's.
	api, bare client.Client
	manager   ctrl.Manager
	audit     *os.File
}

func (p *plane) start(ctx context.Context) {
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.dir = must(os.MkdirTemp("", "holdfast-fleet-"))
	p.environment = &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: *patience,
		CRDInstallOptions: envtest.CRDInstallOptions{Paths: []string{"config/crd/bases"}, ErrorIfPathMissing: true, MaxTime: *patience},
		ControlPlane:      envtest.ControlPlane{Etcd: &envtest.Etcd{Path: must(exec.LookPath("etcd"))}},
	}
	server := p.environment.ControlPlane.GetAPIServer()
	server.Path = must(exec.LookPath("kube-apiserver"))
	server.Configure().Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("audit-policy-file", p.write("audit-policy", auditPolicy)).Set("audit-log-path", p.write("audit", "")).Set("audit-log-maxsize", "10000")
	p.audit = must(os.Open(p.file("audit")))
	config := must(p.environment.Start())
	config.QPS = -1

	p.manager = must(ctrl.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{namespace: {}}, DefaultUnsafeDisableDeepCopy: new(true),
			DefaultTransform: cache.TransformStripManagedFields(),
		},
	}))
	p.api = p.manager.GetClient()
	go p.manager.Start(p.ctx) //nolint:errcheck // without it, every wait fails
	<-p.manager.Elected()

	// As a service account, it gets the share of the API server that an operator does.
	user := must(p.environment.AddUser(envtest.User{Name: measuredUser, Groups: []string{"system:serviceaccounts"}}, &rest.Config{QPS: -1}))
	p.write("measured", string(must(user.KubeConfig())))
	p.bare = must(client.New(user.Config(), client.Options{Mapper: p.api.RESTMapper()}))
	Expect(p.api.Create(p.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: measuredUser},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: measuredUser}},
	})).To(Succeed())

	p.write("admin", string(p.environment.KubeConfig))
	Expect(p.command("kube-controller-manager", "--kubeconfig="+p.file("admin"), "--controllers=statefulset,garbagecollector,disruption",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000").Start()).To(Succeed())
}

func (p *plane) stop() {
	if p.cancel(); p.environment != nil {
		_ = p.environment.Stop() // it may not have started
	}
	_ = os.RemoveAll(p.dir)
}

func (p *plane) file(name string) string { return filepath.Join(p.dir, name) }

func (p *plane) write(name, text string) string {
	Expect(os.WriteFile(p.file(name), []byte(text), 0o600)).To(Succeed())
	return p.file(name)
}

// command makes a process that knows of no other Kubernetes, and ends with this one.
func (p *plane) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(p.ctx, program, args...)
	command.Env = []string{"HOME=" + p.dir, "KUBECONFIG=" + p.file("admin")}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// cpu returns the seconds that the API server has used.
func (p *plane) cpu() float64 {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if arguments, _ := os.ReadFile(path); strings.Contains(string(arguments), p.file("audit-policy")) { // others come and go
			var pid int
			must(fmt.Sscanf(path, "/proc/%d/", &pid))
			return cpuOf(pid)
		}
	}
	panic("the API server has stopped")
}

func (p *plane) await(what string, interval time.Duration, done func() bool) {
	Eventually(done).WithContext(p.ctx).WithTimeout(*patience).WithPolling(interval).Should(BeTrue(), what)
}

// awaitClusters waits until that many clusters are as wanted.
func (p *plane) awaitClusters(n int, what string, is func(*v1alpha1.StatefulCluster) bool) {
	p.await(fmt.Sprintf("%d clusters should %s", n, what), 100*time.Millisecond, func() bool {
		var list v1alpha1.StatefulClusterList
		Expect(p.api.List(p.ctx, &list)).To(Succeed())
		return len(slices.DeleteFunc(list.Items, func(c v1alpha1.StatefulCluster) bool { return !is(&c) })) >= n
	})
}

// requests counts them by verb, resource and answer.
type requests map[string]int

// requests returns the measured user's, since it was last called.
func (p *plane) requests() requests {
	counts := requests{}
	for line := range strings.Lines(string(must(io.ReadAll(p.audit)))) {
		var event struct {
			Verb, RequestURI string
			ObjectRef        struct{ Resource, Subresource string }
			ResponseStatus   struct{ Code int }
		}
		if json.Unmarshal([]byte(line), &event) != nil || event.Verb == "watch" { // the last line may be half written
			continue
		}
		if strings.Contains(event.RequestURI, "dryRun") {
			event.Verb = "try"
		}
		counts[fmt.Sprint(event.Verb, " ", filepath.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource), " ", event.ResponseStatus.Code)]++
	}
	return counts
}

func (r requests) reads() float64  { return r.count("get", "list", "try") }
func (r requests) writes() float64 { return r.count("create", "update", "patch", "delete") }

func (r requests) count(verbs ...string) (sum float64) {
	for kind, n := range r {
		if verb, _, _ := strings.Cut(kind, " "); slices.Contains(verbs, verb) {
			sum += float64(n)
		}
	}
	return sum
}

func (r requests) String() string {
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(&text, "%6.2f a cluster: %s\n", float64(r[kind])/float64(*size), kind)
	}
	return text.String()
}
