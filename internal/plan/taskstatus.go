package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// ClusterPatience is how long a task waits for a cluster that does not exist, since tools apply manifests in any order.
const ClusterPatience = 30 * time.Second

// Finished reports whether a task has a result.
func Finished(status *v1alpha1.StatefulTaskStatus) bool { return status.CompletionTime != nil }

// Stray returns the status of a task whose cluster does not exist.
func Stray(object *v1alpha1.StatefulTask, now time.Time) v1alpha1.StatefulTaskStatus {
	t := &task{StatefulTask: object}
	message := fmt.Sprintf("spec.cluster: there is no StatefulCluster %q in the namespace %s", t.Spec.Cluster, t.Namespace)
	if now.Sub(t.CreationTimestamp.Time) >= ClusterPatience {
		t.result = &engine.Wait{Reason: ClusterNotFound, Message: message}
	}
	return t.status(message, now)
}

// reportTasks returns the status of each task, by name.
func (p *planner) reportTasks(summary *engine.Wait) map[string]v1alpha1.StatefulTaskStatus {
	if len(p.tasks) == 0 {
		return nil
	}
	statuses := make(map[string]v1alpha1.StatefulTaskStatus, len(p.tasks))
	for _, t := range p.tasks {
		message := cmp.Or(t.waiting, summary.Message)
		switch {
		case t == p.maintenance:
		case t.started != nil:
			if t.result = p.outcome(t); p.deferred != nil || summary.Reason == Healthy || summary.Reason == engine.Following {
				message = p.cause()
			}
		case p.maintenance != nil || slices.Concat(p.running, p.tasks)[0] != t:
			message = "other tasks go first"
		}
		statuses[t.Name] = t.status(message, p.Now)
	}
	return statuses
}

func (t *task) status(message string, now time.Time) v1alpha1.StatefulTaskStatus {
	status, stamp := *t.Status.DeepCopy(), metav1.NewTime(now.Truncate(time.Second))
	status.ObservedGeneration, status.Position = t.Generation, position(t.StatefulTask)
	status.Maintenance = cmp.Or(t.record, status.Maintenance)
	stands := &engine.Wait{Reason: Pending, Message: message}
	if t.started != nil {
		stands.Reason, status.StartTime = Running, cmp.Or(status.StartTime, &stamp)
	}
	if t.result != nil {
		stands, status.CompletionTime = t.result, &stamp
	}
	failed := t.result != nil && stands.Reason != Succeeded
	set := func(kind string, is, explained bool) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: truth(is), Reason: string(stands.Reason), Message: clip(onlyIf(explained, stands).Message),
			ObservedGeneration: t.Generation, LastTransitionTime: stamp,
		})
	}
	set(v1alpha1.ConditionComplete, stands.Reason == Succeeded, true)
	set(v1alpha1.ConditionFailed, failed, failed)
	set(v1alpha1.ConditionReconciling, t.result == nil, t.result == nil)
	set(v1alpha1.ConditionStalled, failed, failed)
	return status
}
