package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
)

// resultAnnotation holds a result, since a restore keeps a task's annotations and drops its status. It is stored data.
const resultAnnotation = "holdfast.dev/result"

type result struct {
	// Task tells a restored task from a copy under a new name.
	Task   string                      `json:"task"`
	Status v1alpha1.StatefulTaskStatus `json:"status"`
}

// recordedResult returns the status that a task ended with, or nil.
func recordedResult(task *v1alpha1.StatefulTask) *v1alpha1.StatefulTaskStatus {
	var recorded result
	if json.Unmarshal([]byte(task.Annotations[resultAnnotation]), &recorded) != nil || recorded.Task != task.Name || !plan.Finished(&recorded.Status) {
		return nil
	}
	return &recorded.Status
}

func unfinishedTaskIndex(object client.Object) []string {
	if task, is := object.(*v1alpha1.StatefulTask); is && !plan.Finished(&task.Status) {
		return []string{task.Spec.Cluster}
	}
	return nil
}

func clusterOfTask(_ context.Context, object client.Object) []ctrl.Request {
	task := object.(*v1alpha1.StatefulTask) //nolint:forcetypeassert // it is what is watched
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: task.Namespace, Name: task.Spec.Cluster}}}
}

// unfinishedTasks finds them in the cache. One that it misses is only late, since a cache learns of them in order.
func (r *Reconciler) unfinishedTasks(ctx context.Context, cluster client.ObjectKey) (tasks []*v1alpha1.StatefulTask, err error) {
	var list v1alpha1.StatefulTaskList
	err = r.Client.List(ctx, &list, client.InNamespace(cluster.Namespace), client.MatchingFields{byCluster: cluster.Name})
	for i := range list.Items {
		tasks = append(tasks, &list.Items[i])
	}
	return tasks, err
}

func (p *pass) readTasks(ctx context.Context) error {
	cached, err := p.unfinishedTasks(ctx, client.ObjectKeyFromObject(p.cluster))
	if err != nil {
		return err
	}
	for _, task := range cached {
		// Those that wait are read too, as any of them may be next.
		if p.source == fromAPI {
			fresh := &v1alpha1.StatefulTask{}
			if err := p.APIReader.Get(ctx, client.ObjectKeyFromObject(task), fresh); client.IgnoreNotFound(err) != nil {
				return err
			} else if fresh.UID != task.UID || plan.Finished(&fresh.Status) {
				continue
			}
			task = fresh
		}
		if p.tasks = append(p.tasks, task); recordedResult(task) == nil && task.DeletionTimestamp == nil {
			p.snapshot.Tasks = append(p.snapshot.Tasks, task)
		}
	}
	return nil
}

func (p *pass) reportTasks(ctx context.Context) error {
	var errs []error
	for _, task := range p.tasks {
		if status, planned := p.plan.Tasks[task.Name]; planned || recordedResult(task) != nil {
			errs = append(errs, p.reportTask(ctx, task, status))
		}
	}
	return errors.Join(errs...)
}

func (r *Reconciler) reportStrayTasks(ctx context.Context, cluster client.ObjectKey) (ctrl.Result, error) {
	tasks, err := r.unfinishedTasks(ctx, cluster)
	if err != nil || len(tasks) == 0 {
		return ctrl.Result{}, err
	}
	var errs []error
	for _, task := range tasks {
		errs = append(errs, r.reportTask(ctx, task, plan.Stray(task, time.Now())))
	}
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: plan.ClusterPatience / 4}, nil
}

// reportTask stores a task's status, unless it has a result on record, which it stores instead.
func (r *Reconciler) reportTask(ctx context.Context, task *v1alpha1.StatefulTask, status v1alpha1.StatefulTaskStatus) error {
	recorded := recordedResult(task)
	if recorded != nil {
		status = *recorded
		status.ObservedGeneration = task.Generation
	}
	if equality.Semantic.DeepEqual(&status, &task.Status) {
		return nil
	}
	if task = task.DeepCopy(); recorded == nil && plan.Finished(&status) {
		if err := r.recordResult(ctx, task, status); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("report: %w", err)
		}
	}
	_, err := patchStatus(ctx, r.Client, task, &status)
	return err
}

func (r *Reconciler) recordResult(ctx context.Context, task *v1alpha1.StatefulTask, status v1alpha1.StatefulTaskStatus) error {
	data, err := json.Marshal(result{Task: task.Name, Status: status})
	if err != nil {
		return err
	}
	if err := r.patch(ctx, task, func() { metav1.SetMetaDataAnnotation(&task.ObjectMeta, resultAnnotation, string(data)) }); err != nil {
		return err
	}
	kind, end := corev1.EventTypeNormal, meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionComplete)
	if end.Status != metav1.ConditionTrue {
		kind = corev1.EventTypeWarning
	}
	r.Recorder.Eventf(task, nil, kind, end.Reason, "Reconcile", "%s", end.Message)
	return nil
}
