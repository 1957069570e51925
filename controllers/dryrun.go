package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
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
	s, urgent := &p.snapshot, p.plan.Pressing
	head := s.Log.Head()
	if head == nil || head.Foreign {
		return false
	}
	// A StatefulSet accepts templates whose pods admission then refuses, and by then a pod would be gone.
	if p.source == fromAPI && p.changesTemplate(head) {
		if urgent {
			s.Refusal = &plan.Problem{Message: "the new template is tried once the primary has changed"}
		} else if err := p.tryPod(ctx, &head.Revision); err != nil && !strings.Contains(err.Error(), "exceeded quota") {
			s.Refusal = problem(err) // a full quota is no obstacle: a rollout needs no room for one more pod
		}
		return s.Refusal != nil
	}
	if g := p.lackingPod(); !urgent && g != nil {
		if err := p.tryPod(ctx, s.Log.Find(g.Set.Revision)); err != nil {
			g.Set.Trouble = err.Error()
			return true
		}
	}
	return false
}

// changesTemplate reports whether the plan gives a StatefulSet the target, or decides on it while one lacks it.
func (p *pass) changesTemplate(head *revision.Entry) bool {
	lacks := func(group string) bool {
		return p.sets[group] == nil || p.sets[group].Labels[v1alpha1.RevisionLabel] != string(head.Revision.ID)
	}
	for _, action := range p.plan.Actions {
		switch op := action.Ops[len(action.Ops)-1].(type) {
		case plan.ApplySet:
			if op.Shape.Revision == head.Revision.ID && lacks(op.Group) {
				return true
			}
		case plan.Append:
			return slices.ContainsFunc(head.Spec.Groups(p.cluster.Name), lacks)
		}
	}
	return false
}

// lackingPod returns a group whose StatefulSet has tried to create a pod, some time ago, and has none.
func (p *pass) lackingPod() *plan.Group {
	s, progress := &p.snapshot, p.plan.Status.Progress
	if progress == nil || s.Now.Sub(progress.Time.Time) <= missingFor {
		return nil
	}
	for i, g := range s.Groups {
		if g.Set != nil && g.Set.Observed && s.Log.Find(g.Set.Revision) != nil && (len(g.Members) < g.Set.Replicas ||
			slices.ContainsFunc(g.Members[:g.Set.Replicas], func(m plan.Member) bool { return m.Pod == nil })) {
			return &s.Groups[i]
		}
	}
	return nil
}

func (p *pass) tryPod(ctx context.Context, r *revision.Revision) error {
	template := p.podTemplate(p.cluster.Name, r, false)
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
