package controllers

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
)

var (
	stateDesc        = clusterDesc("cluster_state", "Always 1. The state is the reason of the condition Ready.", "engine", "state")
	availableDesc    = clusterDesc("cluster_available", "1 if clients can write. Absent while that is unknown, or the cluster is stopped, being created or moving in.")
	stalledDesc      = clusterDesc("cluster_stalled", "1 while the spec cannot be reached without help, and otherwise absent.", "reason")
	wantedDesc       = clusterDesc("members_wanted", "Members that the spec asks for.")
	healthyDesc      = clusterDesc("members_healthy", "Members that are healthy.")
	outdatedDesc     = clusterDesc("members_outdated", "Members whose pods run another revision than the target.")
	rollingDesc      = clusterDesc("rollout_in_progress", "1 while a rollout is changing pods.")
	heldDesc         = clusterDesc("held_changes", "Changes that status.held lists.")
	heldSinceDesc    = clusterDesc("held_since_timestamp_seconds", "When changes were first held. Absent while none is.")
	heldUpgradesDesc = clusterDesc("held_operator_upgrades", "Operator upgrades through which changes have been held. Absent while none is.")
	tasksDesc        = clusterDesc("tasks", "StatefulTasks that exist.", "action", "state")
)

// gauges sends what a cluster's status says.
func (s series) gauges(cluster *v1alpha1.StatefulCluster) {
	status := &cluster.Status
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return // it has not been looked at yet
	}
	s.gauge(stateDesc, 1, string(cluster.Spec.Engine), ready.Reason)
	s.gauge(rollingDesc, oneIf(ready.Reason == string(plan.RollingOut)))
	if available := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionAvailable); worthReporting(available, ready) && cluster.Spec.ReplicaOf == nil {
		s.gauge(availableDesc, oneIf(available.Status == metav1.ConditionTrue))
	}
	if stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled); stalled != nil && stalled.Status == metav1.ConditionTrue {
		s.gauge(stalledDesc, 1, stalled.Reason)
	}

	outdated := 0.0
	for _, member := range status.Members {
		outdated += oneIf(member.Revision != "" && member.Revision != status.Revision)
	}
	s.gauge(wantedDesc, oneIf(!cluster.Spec.Stopped)*float64(cluster.Spec.Members()))
	s.gauge(healthyDesc, float64(status.HealthyMembers))
	s.gauge(outdatedDesc, outdated)

	if held := status.Held; held != nil {
		s.gauge(heldDesc, float64(len(held.Changes)))
		s.gauge(heldSinceDesc, float64(held.Since.Unix()))
		s.gauge(heldUpgradesDesc, float64(held.OperatorUpgrades))
	} else {
		s.gauge(heldDesc, 0)
	}
}

// worthReporting leaves out the availability of a cluster that nobody expects to serve, so that a zero is an outage.
func worthReporting(available, ready *metav1.Condition) bool {
	return available != nil && available.Status != metav1.ConditionUnknown &&
		available.Reason != string(plan.Stopped) && available.Reason != string(plan.Creating) && ready.Reason != string(plan.Creating)
}

func collectTasks(out chan<- prometheus.Metric, tasks []v1alpha1.StatefulTask) {
	type kind struct {
		cluster       client.ObjectKey
		action, state string
	}
	counts := map[kind]float64{}
	for i := range tasks {
		task := &tasks[i]
		counts[kind{client.ObjectKey{Namespace: task.Namespace, Name: task.Spec.Cluster}, string(task.Spec.Action), stateOf(&task.Status)}]++
	}
	for kind, count := range counts {
		series{out, kind.cluster}.gauge(tasksDesc, count, kind.action, kind.state)
	}
}

func stateOf(task *v1alpha1.StatefulTaskStatus) string {
	switch {
	case meta.IsStatusConditionTrue(task.Conditions, v1alpha1.ConditionFailed):
		return "Failed"
	case meta.IsStatusConditionTrue(task.Conditions, v1alpha1.ConditionComplete):
		return "Complete"
	case task.StartTime != nil:
		return "Running"
	default:
		return "Pending"
	}
}
