package controllers

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

// ErrOtherRendering means that this build would hold other changes than the cluster's operator does.
var ErrOtherRendering = errors.New("the operator renders this cluster differently")

// Preview returns what the operator would do if proposed were stored. It reads no Secret, asks no server and writes nothing.
// Proposed is as a dry run returns it, with the generation that it would have and the status that it has.
func Preview(ctx context.Context, reader client.Reader, engines map[v1alpha1.Engine]engine.Engine, environment render.Environment,
	proposed *v1alpha1.StatefulCluster,
) (plan.Forecast, error) {
	r := &Reconciler{APIReader: reader, Engines: engines, Environment: environment, Version: proposed.Status.Operator.Version}
	p := &pass{Reconciler: r, source: fromAPI, memory: newMemory(proposed.UID), objects: objects{cluster: proposed}}
	for _, read := range []func(context.Context) error{p.readGroups, p.readLog, p.readNewNames} {
		if err := read(ctx); err != nil {
			return plan.Forecast{}, err
		}
	}
	p.decide()
	var ours, theirs revision.ID
	if held := p.snapshot.Decision.Held; held != nil {
		ours = held.ID
	}
	if held := proposed.Status.Held; held != nil {
		theirs = revision.ID(held.Revision)
	}
	// Status can be a step behind the log, and then says nothing of this.
	if head := p.snapshot.Log.Head(); head != nil && string(head.Revision.ID) == proposed.Status.Revision && ours != theirs {
		return plan.Forecast{}, ErrOtherRendering
	}
	p.snapshot.Now = time.Now()
	return plan.Predict(&p.snapshot), nil
}
