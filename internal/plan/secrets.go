package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// Keyring is what the Secrets of a revision hold, as far as that is no secret.
type Keyring struct {
	Versions []v1alpha1.SecretVersion
	Identity engine.Identity
	// Key is the first that no server could use, and Fault says what its Secret has there.
	Key, Fault string
}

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

// secretTrouble says why a new pod of the head's revision would not serve as the spec says.
func (p *planner) secretTrouble() *engine.Wait {
	secrets := p.head.Revision.Content.Secrets
	return cmp.Or(p.ownSecretTrouble(secrets), p.sourceTrouble(secrets), p.refusedSecret())
}

// ownSecretTrouble is about the Secrets that the operator generates.
func (p *planner) ownSecretTrouble(secrets engine.Secrets) *engine.Wait {
	for _, name := range []string{secrets.Operator, secrets.Clients} {
		switch problem, found := p.Secrets[name]; {
		case !found, name == secrets.Clients && !secrets.Generated, slices.Contains(p.secretsToGenerate(), name):
		case !problem.Lasting:
			return engine.Waitf(Retrying, "%s", problem.Message)
		default:
			return engine.Waitf(SecretMissing, "%s; restore it, or remove it and stop and start the cluster to get a new password", problem.Message)
		}
	}
	return nil
}

// sourceTrouble is about the Secrets that the spec names, and what any of them holds.
func (p *planner) sourceTrouble(secrets engine.Secrets) *engine.Wait {
	keyring := p.Keyrings[secrets]
	for _, source := range secrets.Sources() {
		switch problem, found := p.Secrets[source.Secret]; {
		case !found, secrets.Generated && source.Secret == secrets.Clients:
		case !problem.Lasting:
			return engine.Waitf(Retrying, "%s", problem.Message)
		default:
			return engine.Waitf(SecretMissing, "%s: %s", source.Field, problem.Message)
		}
	}
	source, faulty := secrets.SourceOf(keyring.Key)
	if !faulty {
		return nil
	}
	wait := engine.Waitf(SecretInvalid, "%s: the Secret %s %s", source.Field, source.Secret, keyring.Fault)
	if keyring.Key == v1alpha1.CAKey && secrets.CA == secrets.TLS {
		wait.Message += "; add the CA there, or set spec.tls.caSecretName"
	}
	return wait
}

// refusedSecret is about what only a server can tell.
func (p *planner) refusedSecret() *engine.Wait {
	for i := range p.members {
		m := &p.members[i]
		uptake := m.Server.Uptake
		if source, refused := p.head.Revision.Content.Secrets.SourceOf(uptake.Refused); refused && !uptake.Behind && p.mountsHead(m) {
			return engine.Waitf(SecretInvalid, "%s: %s refuses %q of the Secret %s: %s", source.Field, m.ID, uptake.Refused, source.Secret, uptake.Why)
		}
	}
	return nil
}

// secretsSound keeps a pod whose successor could not start, or might not trust the others.
func secretsSound(p *planner, _ *member) *engine.Wait {
	if wait := p.secretTrouble(); wait != nil {
		return &engine.Wait{Reason: WaitSecret, Message: wait.Message}
	}
	if names := p.secretsToGenerate(); len(names) > 0 {
		return engine.Waitf(WaitSecret, "the Secret %s is being generated", names[0])
	}
	lagging := p.members.find(func(m *member) bool { return p.behind(m) && m.Server.Contact == engine.Answered })
	if lagging != nil && encrypted(&p.head.Revision) {
		return &engine.Wait{Reason: WaitSecret, Message: yetToTake(lagging)}
	}
	return nil
}

// admitSecrets says why an entry's Secrets keep it out of the log. Stopping is a way out of trouble with them, so that goes through.
func (p *planner) admitSecrets(next *revision.Entry) *engine.Wait {
	secrets := next.Revision.Content.Secrets
	if wait := p.sourceTrouble(secrets); wait != nil && !next.Spec.Stopped {
		return wait
	}
	if p.head == nil || next.Spec.Members() == 1 && len(p.members) == 1 {
		return nil
	}
	const whileStopped = "set spec.stopped, and make this change once the pods have gone"
	for i := range p.members {
		m := &p.members[i]
		its := p.revisionOf(m)
		switch {
		case its == nil, p.completed == nil && m.Server.Contact != engine.Answered:
		case encrypted(its) != encrypted(&next.Revision):
			return engine.Waitf(InvalidSpec, "spec.tls: cannot be added or removed while members run, as old and new ones could not replicate; %s", whileStopped)
		case encrypted(its) && secrets != p.head.Revision.Content.Secrets && p.estranged(its.Content.Secrets, secrets):
			return engine.Waitf(InvalidSpec, "spec.tls: %s and a member with these Secrets would not trust each other; "+
				"put both CAs into the old and the new %s, or %s", m.ID, v1alpha1.CAKey, whileStopped)
		}
	}
	return nil
}

// estranged is false where the old Secrets no longer tell what their pods hold: the new ones may be the repair.
func (p *planner) estranged(before, after engine.Secrets) bool {
	old, known := p.Keyrings[before]
	if !known || p.sourceTrouble(before) != nil || p.sourceTrouble(after) != nil {
		return false
	}
	next := p.Keyrings[after]
	return !old.Identity.Trusts(next.Identity, p.Now) || !next.Identity.Trusts(old.Identity, p.Now)
}

func encrypted(r *revision.Revision) bool { return r.Content.Secrets.TLS != "" }

// revisionOf returns nil for a member with no pod, or with one that the log knows nothing of.
func (p *planner) revisionOf(m *member) *revision.Revision {
	if m.Pod == nil {
		return nil
	}
	return p.Log.Find(m.Pod.Revision)
}

func (p *planner) mountsHead(m *member) bool {
	its := p.revisionOf(m)
	return its != nil && its.Content.Secrets == p.head.Revision.Content.Secrets
}

func (p *planner) behind(m *member) bool { return m.Server.Uptake.Behind && p.mountsHead(m) }

func yetToTake(m *member) string {
	return fmt.Sprintf("%s has yet to take the change in its Secrets", m.ID)
}

// nudge returns a mark that is new with each version of a member's Secrets, while the member lacks that.
func (p *planner) nudge(m *member) string {
	its := p.revisionOf(m)
	if its == nil || !m.Server.Uptake.Behind {
		return ""
	}
	var versions []string
	for _, secret := range p.Keyrings[its.Content.Secrets].Versions {
		versions = append(versions, secret.ResourceVersion)
	}
	return strings.Join(versions, ",")
}

// takenSecrets returns the last versions that every member was seen to have.
func (p *planner) takenSecrets() []v1alpha1.SecretVersion {
	if len(p.members) == 0 || p.members.any(func(m *member) bool { return m.Server.Uptake != engine.Uptake{Known: true} || !p.mountsHead(m) }) ||
		p.secretTrouble() != nil {
		return p.Cluster.Status.Secrets
	}
	return p.Keyrings[p.head.Revision.Content.Secrets].Versions
}
