package controllers

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

// decide asks the freeze, unless nothing that it goes by has changed.
func (p *pass) decide() {
	s, spec := &p.snapshot, p.cluster.Spec
	// Running servers are of the engine that the log names, whatever the spec has been edited to.
	running := spec
	if head := s.Log.Head(); head != nil && head.Spec.Engine != "" {
		running = head.Spec
	}
	if p.engine, _ = p.engineFor(&running); p.engine.Topology == nil {
		s.Cluster, s.Log, s.UnknownFields = p.cluster, nil, fmt.Sprintf("unknown engine %q", running.Engine)
		return
	}
	s.Cluster, s.UnknownFields, s.Topology, s.Tuning = p.cluster, p.memory.unknownFields, p.engine.Topology, p.engine.Renderer
	s.Maintenance, s.AskedTopology = p.engine.Maintenance, p.Engines[spec.Engine].Topology
	_, s.Imports = p.Engines[spec.Engine].Driver.(engine.Importer)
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
	// With no log, the freeze goes by the pods.
	key := decisionKey{generation: p.cluster.Generation, log: s.Log, requests: s.Freeze.Requests}
	if !key.equal(p.memory.decided) || len(s.Log) == 0 {
		p.memory.decided, p.memory.decision = key, revision.Decide(s.Freeze)
	}
	s.Decision = p.memory.decision
}

func (r *Reconciler) identity() v1alpha1.Operator {
	return v1alpha1.Operator{Version: r.Version, Defaults: r.Environment.Digest()}
}

// engineFor returns the engine without shards, along with an error, if it cannot have them.
func (r *Reconciler) engineFor(spec *v1alpha1.StatefulClusterSpec) (engine.Engine, error) {
	switch e, known := r.Engines[spec.Engine]; {
	case !known:
		return e, field.Invalid(field.NewPath("spec", "engine"), spec.Engine, "needs a newer operator")
	case spec.Shards == 0:
		return e, nil
	case e.Sharded == nil:
		return e, field.Forbidden(field.NewPath("spec", "shards"), fmt.Sprintf("%s runs without shards", spec.Engine))
	default:
		return *e.Sharded, nil
	}
}

func (p *pass) render(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
	e, err := p.engineFor(&spec)
	if err != nil {
		return render.Rendering{}, err
	}
	return p.Environment.Render(e.Renderer, p.cluster.Name, spec)
}
