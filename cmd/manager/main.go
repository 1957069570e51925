// The manager is Holdfast's operator. It takes its options from the environment, as that is all that OLM can set.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/redis/go-redis/v9/logging"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/cmd/internal/engines"
	"holdfast.dev/holdfast/controllers"
	"holdfast.dev/holdfast/internal/render"
)

// version is set by the build.
var version = "dev"

func main() {
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	logging.Disable() // what goes wrong with a server is in the cluster's status
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		log.Error(err, "The operator has stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	environment, err := environmentOf(config)
	if err != nil {
		return err
	}
	maxRollouts, err := maxConcurrentRollouts()
	if err != nil {
		return err
	}
	namespace := os.Getenv("POD_NAMESPACE")
	manager, err := newManager(config, namespace)
	if err != nil {
		return err
	}
	reconciler := &controllers.Reconciler{
		Client: manager.GetClient(), APIReader: manager.GetAPIReader(), Recorder: manager.GetEventRecorder("holdfast"),
		Engines: engines.All, Environment: environment, Version: operatorVersion(), Namespace: namespace,
		MaxConcurrentRollouts: maxRollouts,
	}
	if err := reconciler.SetupWithManager(ctx, manager); err != nil {
		return err
	}
	metrics.Registry.MustRegister(reconciler.Metrics)
	ctrl.Log.Info("Starting", "version", reconciler.Version)
	return manager.Start(ctx)
}

// newManager elects a leader and answers probes only in a pod, so that outside a cluster it needs no options.
func newManager(config *rest.Config, namespace string) (ctrl.Manager, error) {
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	options := ctrl.Options{
		Cache:   controllers.CacheOptions(strings.Fields(strings.ReplaceAll(os.Getenv("WATCH_NAMESPACE"), ",", " "))),
		Metrics: metricsserver.Options{BindAddress: metricsAddress(namespace)},

		PprofBindAddress: os.Getenv("PPROF_ADDRESS"),

		// Every release must keep this Lease, or two versions would reconcile at once during an upgrade.
		LeaderElection: namespace != "", LeaderElectionID: "holdfast", LeaderElectionNamespace: namespace,
		LeaderElectionReleaseOnCancel: true,
		// A dead node may take the leader along with a primary, and the failover waits for the Lease.
		LeaseDuration: new(8 * time.Second), RenewDeadline: new(6 * time.Second), RetryPeriod: new(time.Second),
	}
	if namespace != "" {
		options.HealthProbeBindAddress = ":8081"
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	// Readiness cannot wait for leadership: in an upgrade, the old pod keeps the Lease until the new one is ready.
	return manager, errors.Join(manager.AddHealthzCheck("ping", healthz.Ping), manager.AddReadyzCheck("ping", healthz.Ping))
}

// metricsAddress is "0", for none, outside a cluster. Metrics hold only names and counts, so they are served to anyone:
// checking a scraper's token would take cluster-scoped permissions.
func metricsAddress(namespace string) string {
	fallback := ":8080"
	if namespace == "" {
		fallback = "0"
	}
	return cmp.Or(os.Getenv("METRICS_ADDRESS"), fallback)
}

func environmentOf(config *rest.Config) (render.Environment, error) {
	podDefaults, err := render.ParsePodDefaults(os.Getenv("POD_DEFAULTS"))
	if err != nil {
		return render.Environment{}, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return render.Environment{}, err
	}
	_, err = server.ServerResourcesForGroupVersion("security.openshift.io/v1")
	if err != nil && !apierrors.IsNotFound(err) {
		return render.Environment{}, fmt.Errorf("find out whether this is OpenShift: %w", err)
	}
	return render.Environment{PodDefaults: podDefaults, AssignsUIDs: err == nil}, nil
}

func maxConcurrentRollouts() (int, error) {
	text := cmp.Or(strings.TrimSpace(os.Getenv("MAX_CONCURRENT_ROLLOUTS")), "10")
	most, err := strconv.Atoi(text)
	if err != nil || most < 1 {
		return 0, fmt.Errorf("MAX_CONCURRENT_ROLLOUTS: %q is not a whole number of 1 or more", text)
	}
	return most, nil
}

// operatorVersion is that of the ClusterServiceVersion, whose name OLM passes on, or else that of the build.
func operatorVersion() string {
	if _, ofCSV, found := strings.Cut(os.Getenv("OPERATOR_CONDITION_NAME"), ".v"); found {
		return ofCSV
	}
	return version
}
