package controllers

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/internal/plan"
)

// report stores the plan's status if it says anything new, and only then sends the events about it.
func (p *pass) report(ctx context.Context) error {
	if p.snapshot.Setback != p.memory.setback {
		p.snapshot.Setback = p.memory.setback
		p.plan = plan.Next(&p.snapshot)
	}
	// The cluster goes first, so that whoever has waited for a task finds the cluster's status up to date.
	if err := p.reportCluster(ctx); err != nil {
		return err
	}
	return p.reportTasks(ctx)
}

func (p *pass) reportCluster(ctx context.Context) error {
	if p.cluster.ResourceVersion == p.memory.overwritten || equality.Semantic.DeepEqual(&p.plan.Status, &p.cluster.Status) {
		return nil
	}
	patched := p.cluster.DeepCopy()
	stored, err := patchStatus(ctx, p.Client, patched, &p.plan.Status)
	if stored && patched.ResourceVersion != p.cluster.ResourceVersion {
		p.memory.overwritten = p.cluster.ResourceVersion
	}
	if stored {
		for _, event := range p.plan.Events {
			p.tell(event)
		}
	}
	return err
}

// patchStatus replaces an object's status, unless the object has changed since it was read. That change brings another pass.
func patchStatus[S any](ctx context.Context, c client.Client, object client.Object, status *S) (stored bool, err error) {
	data, err := json.Marshal(status)
	if err != nil {
		return false, err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		object.GetResourceVersion(), data)
	err = c.Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("report: %w", err)
	}
	return true, nil
}

func (p *pass) tell(event plan.Event) {
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	p.Recorder.Eventf(p.cluster, nil, kind, string(event.Reason), "Reconcile", "%s", event.Message)
}
