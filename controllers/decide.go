package controllers

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

// decide asks the freeze, unless nothing that it goes by has changed.
func (p *pass) decide() {
	s, spec := &p.snapshot, p.cluster.Spec
	// Running servers are of the engine that the log names, whatever the spec has been edited to.
	p.engine = p.Engines[spec.Engine]
	if head := s.Log.Head(); head != nil {
		p.engine = p.Engines[cmp.Or(head.Spec.Engine, spec.Engine)]
	}
	s.Cluster, s.UnknownFields, s.Topology, s.Tuning = p.cluster, p.memory.unknownFields, p.engine.Topology, p.engine.Renderer
	if p.engine.Topology == nil {
		s.Log, s.UnknownFields = nil, fmt.Sprintf("unknown engine %q", spec.Engine)
		return
	}
	operator := p.identity()
	s.Freeze = revision.Input{
		Cluster: p.cluster.UID, Generation: p.cluster.Generation, Spec: spec, Log: s.Log, Running: p.runningRevisions(),
		Operator: operator.Version, Release: operator.Version + "/" + operator.Defaults, Render: p.render, Live: p.engine.Renderer.Live,
		Requests: revision.Requests{
			Restart:        p.cluster.Annotations[v1alpha1.RestartAnnotation],
			ApplyHeld:      p.cluster.Annotations[v1alpha1.ApplyHeldAnnotation],
			RolloutRestart: p.rolloutRestart(),
		},
	}
	// The log's older entries matter too, and a cache may show them late.
	key := decisionKey{generation: p.cluster.Generation, head: s.Log.Head(), requests: s.Freeze.Requests}
	if key != p.memory.decided || key.head == nil || p.source == fromAPI {
		p.memory.decided, p.memory.decision = key, revision.Decide(s.Freeze)
	}
	s.Decision = p.memory.decision
}

func (r *Reconciler) identity() v1alpha1.Operator {
	return v1alpha1.Operator{Version: r.Version, Defaults: r.Environment.Digest()}
}

func (p *pass) render(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
	e, known := p.Engines[spec.Engine]
	if !known {
		return render.Rendering{}, field.Invalid(field.NewPath("spec", "engine"), spec.Engine, "needs a newer operator")
	}
	return p.Environment.Render(e.Renderer, p.cluster.Name, spec)
}

// makePlan plans and takes the plan's stake in the fleet as one act, so that no two clusters take the same slot.
// A cache that lags may not show what the cluster has taken, so nothing is given back on its word.
func (p *pass) makePlan() {
	p.fleet.stake(client.ObjectKeyFromObject(p.cluster), func(fleet plan.Fleet) plan.Stake {
		p.snapshot.Fleet = fleet
		p.plan = plan.Next(&p.snapshot)
		had, has := fleet.Own, p.plan.Stake
		if p.yields = had.Restarting && !has.Restarting || had.Trial != "" && had.Trial != has.Trial; p.yields && p.source == fromCache {
			return had
		}
		return has
	})
}
