package plan

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

var (
	memberPath = field.NewPath("spec", "member")
	argsPath   = field.NewPath("spec", "args")
)

// commonActions are those that need nothing of an engine, each with the args that it takes.
var commonActions = map[v1alpha1.Action]engine.Params{
	v1alpha1.Restart:    nil,
	v1alpha1.ApplyHeld:  {v1alpha1.RevisionArg: {}},
	v1alpha1.Switchover: nil,
	v1alpha1.Replace:    {v1alpha1.DiscardDataArg: {}},
}

// Actions returns all that a task can ask of an engine with that maintenance.
func Actions(maintenance engine.Maintenance) map[v1alpha1.Action]engine.Params {
	actions := maps.Clone(commonActions)
	maps.Copy(actions, maintenance)
	return actions
}

// objection says why a task fails before it has started.
func (p *planner) objection(t *task) *engine.Wait {
	if p.head.Ran(t.Name) {
		return engine.Waitf(AlreadyRun, "a task named %s has already run on this cluster; to run it again, use a new name", t.Name)
	}
	if err := p.checkTask(&t.Spec); err != nil {
		return engine.Waitf(InvalidSpec, "%s", err)
	}
	if want, pinned := t.Spec.Args[v1alpha1.RevisionArg]; pinned {
		// Git may apply a task and its annotation together, so what is already the target counts.
		if held := p.Decision.Held; held != nil && string(want) != string(held.ID) || held == nil && string(want) != string(p.head.Revision.ID) {
			return engine.Waitf(NotHeld, "%s: revision %.20s is not what the cluster holds now; see its status.held", argsPath.Key(v1alpha1.RevisionArg), want)
		}
	}
	if data, given := t.Spec.Args[v1alpha1.DiscardDataArg]; given {
		if m := p.named(t.Spec.Member); m != nil && string(data) != string(m.data()) {
			return engine.Waitf(InvalidSpec, "%s", field.Invalid(argsPath.Key(v1alpha1.DiscardDataArg), field.OmitValueType{},
				fmt.Sprintf("must be the UID of what holds the data of %s, which is now %q", m.ID, m.data())))
		}
	}
	return p.impossible(t)
}

func (p *planner) checkTask(spec *v1alpha1.StatefulTaskSpec) error {
	actions := Actions(p.Maintenance)
	params, supported := actions[spec.Action]
	if !supported {
		return field.Invalid(field.NewPath("spec", "action"), spec.Action,
			fmt.Sprintf("%s has only the actions %q", p.head.Spec.Engine, slices.Sorted(maps.Keys(actions))))
	}
	if err := params.Check(spec.Action, spec.Args, argsPath); err != nil {
		return err
	}
	switch {
	case spec.Action == v1alpha1.Replace && spec.Member == "":
		return field.Required(memberPath, "name the pod to replace")
	case spec.Member != "" && (spec.Action == v1alpha1.Restart || spec.Action == v1alpha1.ApplyHeld):
		return field.Forbidden(memberPath, fmt.Sprintf("%s is for every member; to restart one, evict its pod", spec.Action))
	default:
		return nil
	}
}

// impossible says why the cluster, as it is now, cannot do what a task asks.
func (p *planner) impossible(t *task) *engine.Wait {
	last := MemberID(p.groups[len(p.head.Spec.Groups(p.Cluster.Name))-1].Name, int(p.head.Spec.Replicas)-1)
	switch spec := &t.Spec; {
	case p.head.Spec.Stopped:
		return engine.Waitf(Stopped, "the cluster is stopped")
	case spec.Member != "" && p.named(spec.Member) == nil:
		return engine.Waitf(InvalidSpec, "%s", field.Invalid(memberPath, spec.Member, fmt.Sprintf("must be one of %s to %s", p.members[0].ID, last)))
	case spec.Action == v1alpha1.Switchover && p.racked != nil:
		return engine.Waitf(InvalidSpec, "%s", field.Forbidden(field.NewPath("spec", "action"), fmt.Sprintf("%s has no primary", p.head.Spec.Engine)))
	case spec.Action == v1alpha1.Switchover && spec.Member == "" && len(p.groups) > 1:
		return engine.Waitf(InvalidSpec, "%s", field.Required(memberPath, "with shards, name the replica that is to take over"))
	case p.head.Spec.Replicas > 1, len(p.head.Spec.Racks) > 1:
		return nil
	case spec.Action == v1alpha1.Switchover && spec.Member == "":
		return engine.Waitf(NoReplica, "the cluster has no replica to hand over to")
	case spec.Action == v1alpha1.Replace && spec.Args[v1alpha1.DiscardDataArg] == "":
		return engine.Waitf(NoReplica, "%s holds the only copy of the data; add a replica first, or set %s to %q to start empty",
			spec.Member, argsPath.Key(v1alpha1.DiscardDataArg), p.named(spec.Member).data())
	default:
		return nil
	}
}
