// Package integration tests the operator on a real API server, with Kubernetes' own StatefulSet controller,
// disruption controller and garbage collector, and real Valkey servers. A stand-in plays the nodes.
//
// It shows what real kubelets would make slow or rare: a cache that lags, a read that fails,
// a write that loses a race, and an operator that dies between any two writes.
package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/onsi/gomega"
	"github.com/redis/go-redis/v9/logging"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// patience bounds each wait. Only a test that fails uses it up.
var patience = flag.Duration("patience", 5*time.Minute, "how long a test waits for any one thing")

// What all tests share.
var (
	// api reads and writes as an administrator, past any cache.
	api client.WithWatch
	// operatorConfig has the operator's own ClusterRole, and no more.
	operatorConfig *rest.Config
	nodes          *standIn
	// adminKubeconfig is a file, in a folder that lasts as long as the tests.
	adminKubeconfig string
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still overrides this
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	logging.Disable()
	gomega.SetDefaultEventuallyTimeout(*patience)
	gomega.SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	if err := withKubernetes(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, "cannot start Kubernetes (`make integration` puts its programs on PATH):", err)
		os.Exit(1)
	}
}

func withKubernetes(run func()) error {
	dir, err := os.MkdirTemp("", "holdfast-integration-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	environment, err := newEnvironment()
	if err != nil {
		return err
	}
	defer environment.Stop() //nolint:errcheck // the tests are over
	config, err := environment.Start()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if err := furnish(ctx, environment); err != nil {
		return err
	}

	adminKubeconfig = filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(adminKubeconfig, environment.KubeConfig, 0o600); err != nil {
		return err
	}
	controllers := exec.CommandContext(ctx, "kube-controller-manager", "--kubeconfig="+adminKubeconfig,
		"--controllers=statefulset,garbagecollector,disruption,pvc-protection",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")
	controllers.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := controllers.Start(); err != nil {
		return err
	}
	if nodes, err = startStandIn(ctx, config, dir); err != nil {
		return err
	}
	run()
	return nil
}

// futureField is in the CRD and unknown to the operator, as after a downgrade.
const futureField = "fromTheFuture"

func newEnvironment() (*envtest.Environment, error) {
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := readManifest("crd/bases/holdfast.dev_statefulclusters.yaml", crd); err != nil {
		return nil, err
	}
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties[futureField] = apiextensionsv1.JSONSchemaProps{Type: "string"}

	crds := envtest.CRDInstallOptions{
		CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, Paths: []string{"../../config/crd/bases/holdfast.dev_statefultasks.yaml"}, MaxTime: *patience,
	}

	environment := &envtest.Environment{
		UseExistingCluster:       new(false),
		CRDInstallOptions:        crds,
		ControlPlaneStartTimeout: *patience,
	}
	server := environment.ControlPlane.GetAPIServer()
	server.Configure().
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("enable-admission-plugins", "OwnerReferencesPermissionEnforcement").
		Set("enable-priority-and-fairness", "false")
	environment.ControlPlane.Etcd = &envtest.Etcd{}
	for program, path := range map[string]*string{"kube-apiserver": &server.Path, "etcd": &environment.ControlPlane.Etcd.Path, "valkey-server": new(string)} {
		var err error
		if *path, err = exec.LookPath(program); err != nil {
			return nil, err
		}
	}
	return environment, nil
}

// furnish adds the operator's user and the storage classes.
func furnish(ctx context.Context, environment *envtest.Environment) (err error) {
	if api, err = client.NewWithWatch(environment.Config, client.Options{}); err != nil {
		return err
	}
	user, err := environment.AddUser(envtest.User{Name: "holdfast"}, &rest.Config{QPS: -1})
	if err != nil {
		return err
	}
	operatorConfig = user.Config()
	role := &rbacv1.ClusterRole{}
	if err := readManifest("rbac/role.yaml", role); err != nil {
		return err
	}
	for _, object := range []client.Object{
		role,
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: role.Name},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "holdfast"}},
		},
		&storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			Provisioner: "stand-in", AllowVolumeExpansion: new(true),
		},
	} {
		if err := api.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// readManifest reads the first object of a file in config/.
func readManifest(path string, into client.Object) error {
	file, err := os.Open(filepath.Join("..", "..", "config", path))
	if err != nil {
		return err
	}
	defer file.Close()
	return yaml.NewYAMLToJSONDecoder(file).Decode(into)
}
