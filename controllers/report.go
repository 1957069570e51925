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
	if equality.Semantic.DeepEqual(&p.plan.Status, &p.cluster.Status) {
		return nil
	}
	status, err := json.Marshal(p.plan.Status)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		p.cluster.ResourceVersion, status)
	err = p.Client.Status().Patch(ctx, p.cluster.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // the change that came between brings another pass
	} else if err != nil {
		return fmt.Errorf("report: %w", err)
	}
	for _, event := range p.plan.Events {
		p.tell(event)
	}
	return nil
}

func (p *pass) tell(event plan.Event) {
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	p.Recorder.Eventf(p.cluster, nil, kind, string(event.Reason), "Reconcile", "%s", event.Message)
}
