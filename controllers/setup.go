package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// workers is high because a pass mostly waits, and waits a whole second for a server that is cut off.
const workers = 64

// byCluster indexes the cache by the cluster label.
const byCluster = "cluster"

// watched maps each kind that the operator makes to the label which its own objects carry.
func watched() map[client.Object]string {
	return map[client.Object]string{
		&appsv1.ControllerRevision{}:    v1alpha1.LogLabel,
		&appsv1.StatefulSet{}:           v1alpha1.ClusterLabel,
		&corev1.Pod{}:                   v1alpha1.ClusterLabel,
		&corev1.PersistentVolumeClaim{}: v1alpha1.ClusterLabel,
		&corev1.Service{}:               v1alpha1.ClusterLabel,
		&policyv1.PodDisruptionBudget{}: v1alpha1.ClusterLabel,
		&networkingv1.NetworkPolicy{}:   v1alpha1.ClusterLabel,
	}
}

// CacheOptions returns a cache of the operator's own objects alone, in the given namespaces or else in all.
func CacheOptions(namespaces []string) cache.Options {
	options := cache.Options{
		ByObject:                    map[client.Object]cache.ByObject{},
		DefaultTransform:            slim,
		ReaderFailOnMissingInformer: true,
		// Only what has been read past the cache is ever changed.
		DefaultUnsafeDisableDeepCopy: new(true),
	}
	for kind, label := range watched() {
		has, _ := labels.NewRequirement(label, selection.Exists, nil) // the labels are valid constants
		options.ByObject[kind] = cache.ByObject{Label: labels.NewSelector().Add(*has)}
	}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	return options
}

// slim drops the bulk that no snapshot from the cache reads.
func slim(item any) (any, error) {
	switch object := item.(type) {
	case *corev1.Pod:
		db := databaseOf(object)
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName, Containers: []corev1.Container{{Name: db.Name, Resources: db.Resources}}}
		dropRevision(object.Annotations)
	case *appsv1.StatefulSet:
		object.Spec.Template.Spec = corev1.PodSpec{}
		dropRevision(object.Spec.Template.Annotations)
	case *appsv1.ControllerRevision:
		object.Data = runtime.RawExtension{Object: decode(object)}
	}
	return cache.TransformStripManagedFields()(item)
}

func dropRevision(annotations map[string]string) {
	delete(annotations, packedAnnotation)
	delete(annotations, engine.ConfigAnnotation)
}

// SetupWithManager has the manager run the reconciler.
func (r *Reconciler) SetupWithManager(ctx context.Context, manager ctrl.Manager) error {
	policy, err := policyclient.NewForConfigAndClient(manager.GetConfig(), manager.GetHTTPClient())
	if err != nil {
		return err
	}
	r.evictions, r.since = policy.RESTClient(), sync.OnceValue(time.Now)
	if r.shell, err = newShell(manager.GetConfig(), manager.GetHTTPClient()); err != nil {
		return err
	}
	// The fleet lists the clusters as the controller starts, which may be before that has asked for them.
	if _, err := manager.GetCache().GetInformer(ctx, &v1alpha1.StatefulCluster{}); err != nil {
		return err
	}
	r.fleet = newFleet(r.MaxConcurrentRollouts, r.Client)
	if err := manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.StatefulTask{}, byCluster, unfinishedTaskIndex); err != nil {
		return err
	}
	builder := ctrl.NewControllerManagedBy(manager).
		For(&v1alpha1.StatefulCluster{}).
		Watches(&v1alpha1.StatefulTask{}, handler.EnqueueRequestsFromMapFunc(clusterOfTask)).
		WatchesRawSource(r.fleet).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	for kind := range watched() {
		err := manager.GetFieldIndexer().IndexField(ctx, kind, byCluster, func(object client.Object) []string {
			return []string{object.GetLabels()[v1alpha1.ClusterLabel]}
		})
		if err != nil {
			return err
		}
		// By label and not by owner, since claims and restored objects have none.
		builder.Watches(kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetLabels()[v1alpha1.ClusterLabel]}}}
		}))
	}
	return errors.Join(r.setUpMetrics(ctx, manager), builder.Complete(r))
}
