// Command scorecard-test is Holdfast's custom test for `operator-sdk scorecard`. On a live cluster, it makes the
// operator render pods differently and proves that none restarts, then asks for a restart and proves that no write is lost.
//
// It needs Holdfast installed in the namespace that it runs in, and the permissions in config/scorecard/rbac.yaml.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/go-logr/logr"
	scorecard "github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/redis/go-redis/v9/logging"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const (
	bundleDir = "/bundle"
	// patience bounds each wait.
	patience = 3 * time.Minute
)

func main() {
	// Scorecard parses the whole log as JSON, so no library may write to it.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	logging.Disable()

	var status scorecard.TestStatus
	report := func(name, proof string, err error) {
		result := scorecard.TestResult{Name: name, State: scorecard.PassState, Log: proof}
		if err != nil {
			result.State, result.Errors = scorecard.FailState, []string{err.Error()}
		}
		status.Results = append(status.Results, result)
	}
	if err := run(context.Background(), report); err != nil {
		status.Results = append(status.Results, scorecard.TestResult{
			Name: "holdfast-set-up", State: scorecard.ErrorState, Errors: []string{err.Error()},
			Suggestions: []string{"Install Holdfast in this namespace, apply config/scorecard/rbac.yaml, and pass --service-account holdfast-scorecard"},
		})
	}
	if json.NewEncoder(os.Stdout).Encode(status) != nil {
		os.Exit(1)
	}
}

// run reports each test, and returns what went wrong before or after them.
func run(ctx context.Context, report func(name, proof string, err error)) (err error) {
	kube, err := connect(os.Getenv("SCORECARD_NAMESPACE"))
	if err != nil {
		return err
	}
	db, err := createDatabase(ctx, kube)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.remove(ctx)) }()
	before, err := db.awaitReady(ctx, "")
	if err != nil {
		return err
	}
	undo, err := changeRendering(ctx, kube, db.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, undo()) }()

	proof, failure := testFreeze(ctx, db, before)
	report("holdfast-freeze", proof, failure)
	if failure == nil {
		proof, failure = testRestart(ctx, db, before)
		report("holdfast-safe-restart", proof, failure)
	}
	return nil
}

func connect(namespace string) (client.Client, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, olm.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	cfg, err := config.GetConfig()
	if err != nil {
		return nil, err
	}
	kube, err := client.New(cfg, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	return client.NewNamespacedClient(kube, namespace), nil
}
