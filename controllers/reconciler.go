// Package controllers does all of Holdfast's Kubernetes I/O: it observes a cluster, asks package plan
// what to do, acts, and reports. It decides nothing.
package controllers

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
)

const (
	// afterAction is how soon to look at what an action did. The servers send no events.
	afterAction = 10 * time.Millisecond
	// afterSetback is how soon to try again what has failed twice.
	afterSetback = time.Second
)

// Reconciler reconciles StatefulClusters.
type Reconciler struct {
	// Client reads from a cache that was made with CacheOptions. APIReader reads past it.
	Client    client.Client
	APIReader client.Reader
	Recorder  events.EventRecorder

	Engines     map[v1alpha1.Engine]engine.Engine
	Environment render.Environment
	Version     string
	// Namespace is the operator's own. It is empty outside a cluster.
	Namespace string
	// Metrics is set by SetupWithManager, for the caller to register.
	Metrics *Metrics
	// MaxConcurrentRollouts is how many clusters may be restarting at once.
	MaxConcurrentRollouts int

	fleet     *fleet
	evictions rest.Interface
	shell     shell
	since     func() time.Time
	memories  sync.Map
}

// Reconcile is one pass: observe, plan, act, report. At rest it writes nothing.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	pass, err := r.observe(ctx, request.NamespacedName, fromCache)
	if err == nil && (len(pass.plan.Actions) > 0 || pass.unsure) {
		// The cache is good for seeing that there is nothing to do, and for nothing else.
		pass, err = r.observe(ctx, request.NamespacedName, fromAPI)
	}
	if apierrors.IsNotFound(err) {
		return r.forget(ctx, request.NamespacedName)
	} else if err != nil {
		return ctrl.Result{}, err
	}

	outcome := pass.act(ctx)
	if pass.founded() {
		if err := pass.furnish(ctx); err != nil {
			return ctrl.Result{}, err
		}
		outcome = pass.act(ctx)
	}
	if outcome == moved {
		return ctrl.Result{RequeueAfter: afterAction}, nil // the next pass has more to report than this one
	}
	if err := pass.report(ctx); err != nil {
		return ctrl.Result{}, err
	}
	switch outcome {
	case acted:
		return ctrl.Result{RequeueAfter: afterAction}, nil
	case setBack:
		return ctrl.Result{RequeueAfter: min(pass.plan.Recheck, afterSetback)}, nil
	default:
		return ctrl.Result{RequeueAfter: pass.plan.Recheck}, nil
	}
}

// forget deals with a cluster that does not exist.
func (r *Reconciler) forget(ctx context.Context, key client.ObjectKey) (ctrl.Result, error) {
	r.memories.Delete(key)
	r.fleet.forget(key)
	return r.reportStrayTasks(ctx, key)
}

// pass is one look at one cluster, and the plan that was made of it.
type pass struct {
	*Reconciler
	source source
	memory *memory
	objects

	engine    engine.Engine
	endpoints engine.Endpoints
	snapshot  plan.Snapshot
	plan      plan.Plan
	// unsure is true where the cache is not enough to go by, though there may be nothing to do.
	unsure bool
}
