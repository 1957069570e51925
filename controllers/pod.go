package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// crashLoopRun is the longest run of a restarted container that still counts as crashing at its start.
const crashLoopRun = 30 * time.Second

func podOf(pod *corev1.Pod, owned bool) *plan.Pod {
	var db corev1.ContainerStatus
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == v1alpha1.DatabaseContainer {
			db = container
		}
	}
	seen := &plan.Pod{
		Marks: plan.Marks{
			Revision: revision.ID(pod.Labels[v1alpha1.RevisionLabel]),
			Sized:    revision.ID(pod.Annotations[sizedAnnotation]),
			Role:     v1alpha1.Role(pod.Labels[v1alpha1.RoleLabel]),
			Lone:     pod.Annotations[engine.LoneAnnotation] != "",
			Owned:    owned,

			Certificate: engine.Fingerprint(pod.Annotations[certificateAnnotation]),
			Nudge:       pod.Annotations[nudgeAnnotation],
		},
		Created:     pod.CreationTimestamp.Time,
		UID:         pod.UID,
		Node:        pod.Spec.NodeName,
		Ready:       condition(pod, corev1.PodReady).Status == corev1.ConditionTrue,
		Terminating: pod.DeletionTimestamp != nil,
		Started:     db.State.Running != nil || db.State.Terminated != nil || db.LastTerminationState.Terminated != nil,
		Trouble:     trouble(pod),
		Resources:   databaseOf(pod).Resources,
		Resize:      resizeOf(pod, &db),
	}
	seen.Shunned = db.Ready && !seen.Ready
	switch ended := db.State.Terminated; {
	case db.State.Running != nil:
		seen.RunningSince = cmp.Or(db.State.Running.StartedAt.Time, pod.CreationTimestamp.Time)
	case ended != nil:
		// One that has just died after a good run is about to be restarted where it is.
		seen.Stuck = db.RestartCount > 0 && ended.FinishedAt.Sub(ended.StartedAt.Time) < crashLoopRun
	default:
		seen.Stuck = true
	}
	return seen
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// trouble gives the scheduler's, the kubelet's or the server's own words for what is wrong with a pod.
func trouble(pod *corev1.Pod) string {
	if scheduled := condition(pod, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		return scheduled.Message
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if container.Ready {
			continue
		}
		waiting, ended := container.State.Waiting, cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		switch {
		case waiting != nil && waiting.Message != "" && waiting.Reason != "CrashLoopBackOff":
			return fmt.Sprintf("container %s: %s: %s", container.Name, waiting.Reason, waiting.Message)
		case ended != nil:
			return strings.TrimSuffix(fmt.Sprintf("container %s ended with code %d (%s): %s", container.Name, ended.ExitCode, ended.Reason, lastLines(ended.Message)), ": ")
		}
	}
	return pod.Status.Message
}

// lastLines returns two, since servers tend to name the fault on one line and explain it on the next.
func lastLines(log string) string {
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(lines[max(0, len(lines)-2):], " ")
}
