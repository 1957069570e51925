package plan

import (
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// secretsToGenerate leaves out a Secret that running servers were started with: a new password would not be theirs.
func (p *planner) secretsToGenerate() []string {
	secrets := p.head.Revision.Content.Secrets
	names := []string{secrets.Operator}
	if secrets.Generated {
		names = append(names, secrets.Clients)
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return !p.Secrets[name].Absent || p.members.any(func(m *member) bool {
			if m.Pod == nil || m.Pod.RunningSince.IsZero() {
				return false
			}
			its := p.Log.Find(m.Pod.Revision)
			return its == nil || its.Content.Secrets.Operator == name || its.Content.Secrets.Clients == name
		})
	})
}

// missingSecret says why a pod of the head's revision could not start.
func (p *planner) missingSecret() *engine.Wait {
	if len(p.Secrets) == 0 {
		return nil
	}
	secrets := p.head.Revision.Content.Secrets
	for _, name := range []string{secrets.Operator, secrets.Clients} {
		if wait := p.secretWait(name, secrets); wait != nil && !slices.Contains(p.secretsToGenerate(), name) {
			return wait
		}
	}
	return nil
}

func (p *planner) secretWait(name string, of engine.Secrets) *engine.Wait {
	switch problem, found := p.Secrets[name]; {
	case !found:
		return nil
	case !problem.Lasting:
		return engine.Waitf(Retrying, "%s", problem.Message)
	case name == of.Clients && !of.Generated:
		return engine.Waitf(SecretMissing, "spec.auth.secretName: %s", problem.Message)
	default:
		return engine.Waitf(SecretMissing, "%s; restore it, or remove it and stop and start the cluster to get a new password", problem.Message)
	}
}
