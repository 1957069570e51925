package main

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// update is a cluster or a task, as it has become.
type update struct {
	object client.Object
	gone   bool
}

// watchJobs follows the jobs' clusters and tasks, with one watch a kind however many there are.
// It outlasts a lost connection, and calls fail on an error that will not pass.
func (k *kube) watchJobs(ctx context.Context, fail context.CancelCauseFunc, scope client.InNamespace, jobs []*job) (<-chan update, error) {
	updates := make(chan update)
	send := func(object any, gone bool) {
		if missed, is := object.(cache.DeletedFinalStateUnknown); is {
			object = missed.Obj
		}
		select {
		case updates <- update{object.(client.Object), gone}:
		case <-ctx.Done():
		}
	}
	follow := func(kind client.Object, list client.ObjectList, clusterField string) bool {
		options := []client.ListOption{scope}
		if len(jobs) == 1 {
			options = append(options, client.MatchingFields{clusterField: jobs[0].Name})
		}
		informer := cache.NewSharedInformer(k.listWatch(list, options), kind, 0)
		// Neither fails on an informer that has not started.
		_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
				fail(err)
			}
		})
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { send(object, false) },
			UpdateFunc: func(_, object any) { send(object, false) },
			DeleteFunc: func(object any) { send(object, true) },
		})
		go informer.RunWithContext(ctx)
		return cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	}
	if !follow(&v1alpha1.StatefulCluster{}, &v1alpha1.StatefulClusterList{}, "metadata.name") ||
		(jobs[0].Task != nil && !follow(&v1alpha1.StatefulTask{}, &v1alpha1.StatefulTaskList{}, "spec.cluster")) {
		return nil, context.Cause(ctx)
	}
	return updates, nil
}

func (k *kube) listWatch(empty client.ObjectList, options []client.ListOption) *cache.ListWatch {
	with := func(raw metav1.ListOptions) *client.ListOptions {
		return (&client.ListOptions{Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}).ApplyOptions(options)
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := empty.DeepCopyObject().(client.ObjectList)
			return list, k.List(ctx, list, with(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return k.Watch(ctx, empty, with(raw))
		},
	}
}
