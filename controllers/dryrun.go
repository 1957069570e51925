package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	// dryRunTimeout bounds how long a webhook that hangs can keep a pass from looking at the servers again.
	dryRunTimeout = 5 * time.Second
	// missingFor is how long work may stand still before the operator asks why a pod is missing.
	missingFor = 3 * time.Second
)

// askAdmission adds to the snapshot what only a dry run can tell, where the plan so far makes that matter.
// It reports whether it has added anything.
func (p *pass) askAdmission(ctx context.Context) bool {
	s, actions := &p.snapshot, p.plan.Actions
	head := s.Log.Head()
	if head == nil || head.Foreign {
		return false
	}
	urgent := plan.Has[engine.Promote](actions...) || plan.Has[engine.Handover](actions...)
	// A StatefulSet accepts templates whose pods admission then refuses, and by then a pod would be gone.
	if p.source == fromAPI && (s.Set == nil || s.Set.Revision != head.Revision.ID) &&
		(plan.Has[plan.ApplySet](actions...) || plan.Has[plan.Append](actions...)) {
		if urgent {
			s.Refusal = &plan.Problem{Message: "the new template is tried once the primary has changed"}
		} else if err := p.tryPod(ctx, &head.Revision); err != nil && !strings.Contains(err.Error(), "exceeded quota") {
			s.Refusal = problem(err) // a full quota is no obstacle: a rollout needs no room for one more pod
		}
		return s.Refusal != nil
	}
	if !urgent && p.lacksPod() {
		if err := p.tryPod(ctx, s.Log.Find(s.Set.Revision)); err != nil {
			s.Set.Trouble = err.Error()
			return true
		}
	}
	return false
}

// lacksPod reports whether the StatefulSet has had time to create a pod, and has not.
func (p *pass) lacksPod() bool {
	s, status := &p.snapshot, &p.plan.Status
	return s.Set != nil && s.Log.Find(s.Set.Revision) != nil && int(status.Replicas) < s.Set.Replicas &&
		status.Progress != nil && s.Now.Sub(status.Progress.Time.Time) > missingFor
}

func (p *pass) tryPod(ctx context.Context, r *revision.Revision) error {
	template := p.podTemplate(r, false)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = p.cluster.Namespace, p.cluster.Name+"-dry-run"
	if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == engine.DataVolume }) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: engine.DataVolume, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimPrefix + p.cluster.Name},
		}})
	}
	ctx, cancel := context.WithTimeout(ctx, dryRunTimeout)
	defer cancel()
	return p.Client.Create(ctx, pod, client.DryRunAll)
}
