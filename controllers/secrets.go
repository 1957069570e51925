package controllers

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	// secretLifetime is how long a good Secret is trusted at rest. Secrets are not watched: that would take the right to list them all.
	// A change is seen sooner all the same, as soon as the kubelet has brought it to one member.
	secretLifetime = 5 * time.Minute
	// doubtedLifetime is how long it is trusted while it is at fault, or a member has something else.
	doubtedLifetime = time.Second
	// secretTimeout keeps slow reads from holding up a failover, which the remembered Secrets are enough for.
	secretTimeout = 2 * time.Second
)

// These hold plan.Marks' Certificate and Nudge.
const (
	certificateAnnotation = "holdfast.dev/certificate"
	nudgeAnnotation       = "holdfast.dev/secret-versions"
)

// secret is a Secret as it was last found.
type secret struct {
	data    engine.Mounted
	version string
	// read is when that was, unless a read has failed since.
	read time.Time
}

func secretOf(object *corev1.Secret) secret {
	found := secret{data: engine.Mounted{}, version: object.ResourceVersion, read: time.Now()}
	for key, value := range object.Data {
		found.data[key] = string(value)
	}
	return found
}

func (s secret) password() engine.Password {
	return engine.Password(strings.TrimSuffix(s.data[v1alpha1.PasswordKey], "\n"))
}

// keyring is what the Secrets of a revision come to. It is kept, as parsing keys is too slow for every pass.
type keyring struct {
	plan.Keyring
	mounted engine.Mounted
	made    time.Time
}

// readSecrets reads those that were read longer ago than that, and reports whether any has changed.
func (p *pass) readSecrets(ctx context.Context, lifetime time.Duration) (changed bool) {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	inUse, generated := p.secretsInUse()
	for name, generated := range generated {
		known := p.memory.secrets[name]
		if _, tried := p.snapshot.Secrets[name]; tried || time.Since(known.read) < lifetime {
			continue
		}
		found, problem := p.readSecret(ctx, name, generated)
		if problem != nil {
			found, p.snapshot.Secrets[name] = secret{data: known.data, version: known.version}, *problem
		}
		p.memory.secrets[name], changed = found, changed || found.version != known.version
	}
	maps.DeleteFunc(p.memory.keyrings, func(of engine.Secrets, ring keyring) bool {
		return changed || !inUse[of] || time.Since(ring.made) > secretLifetime // certificates expire
	})
	p.snapshot.Keyrings = map[engine.Secrets]plan.Keyring{}
	for secrets := range inUse {
		if _, known := p.memory.keyrings[secrets]; !known {
			p.memory.keyrings[secrets] = p.keyringOf(secrets)
		}
		p.snapshot.Keyrings[secrets] = p.memory.keyrings[secrets].Keyring
	}
	return changed
}

// secretsInUse returns the Secrets of the target and of every pod, and for each name whether the operator generates it.
func (p *pass) secretsInUse() (inUse map[engine.Secrets]bool, generated map[string]bool) {
	inUse, generated = map[engine.Secrets]bool{}, map[string]bool{}
	use := func(its *revision.Revision, target bool) {
		secrets := its.Content.Secrets
		for _, source := range secrets.Sources() {
			generated[source.Secret] = target && secrets.Generated && source.Secret == secrets.Clients
		}
		inUse[secrets], generated[secrets.Operator] = true, true
	}
	for m := range p.members {
		if m.Pod == nil {
			continue
		}
		if its := p.snapshot.Log.Find(m.Pod.Revision); its != nil {
			use(its, false)
		}
	}
	for _, entry := range []*revision.Entry{p.snapshot.Log.Head(), p.snapshot.Decision.Next} {
		if entry != nil {
			use(&entry.Revision, true)
		}
	}
	delete(generated, "")
	return inUse, generated
}

func (p *pass) readSecret(ctx context.Context, name string, generated bool) (secret, *plan.Problem) {
	object := &corev1.Secret{}
	err := p.APIReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: name}, object)
	found := secretOf(object)
	switch {
	case apierrors.IsNotFound(err):
		return found, &plan.Problem{Message: fmt.Sprintf("the Secret %s does not exist", name), Lasting: true, Absent: true}
	case err != nil:
		return found, problem(fmt.Errorf("read the Secret %s: %w", name, err))
	case generated && !p.labelled(object):
		p.snapshot.Taken = describe(object)
		return found, &plan.Problem{Message: fmt.Sprintf("the Secret %s is not this cluster's", name), Lasting: true}
	case generated && found.password() == "":
		return found, &plan.Problem{Message: fmt.Sprintf("the Secret %s has nothing under the key %q", name, v1alpha1.PasswordKey), Lasting: true}
	default:
		return found, nil
	}
}

func (p *pass) keyringOf(secrets engine.Secrets) keyring {
	ring := keyring{mounted: engine.Mounted{}, made: time.Now()}
	for _, source := range secrets.Sources() {
		known := p.memory.secrets[source.Secret]
		for _, key := range source.Keys {
			if value, present := known.data[key]; present {
				ring.mounted[key] = value
			}
		}
		if version := (v1alpha1.SecretVersion{Name: source.Secret, ResourceVersion: known.version}); !slices.Contains(ring.Versions, version) {
			ring.Versions = append(ring.Versions, version)
		}
	}
	ring.Identity = ring.mounted.Identity()
	if secrets.Generated && p.memory.secrets[secrets.Clients].version == "" {
		secrets.Clients = "" // it is generated once the others have been admitted
	}
	ring.Key, ring.Fault = ring.mounted.Fault(secrets, ring.made)
	return ring
}

// askWithSecrets asks the servers, and asks again if their answers lead to a Secret that has changed.
func (p *pass) askWithSecrets(ctx context.Context) {
	lifetime := secretLifetime
	if p.source == fromAPI {
		lifetime = 0
	}
	p.snapshot.Secrets = map[string]plan.Problem{}
	p.readSecrets(ctx, lifetime)
	p.askServers(ctx)
	if p.source == fromCache && p.doubtsSecrets() && p.readSecrets(ctx, doubtedLifetime) {
		p.askServers(ctx)
	}
	p.hidePasswords()
}

func (p *pass) doubtsSecrets() bool {
	if p.snapshot.Decision.Next != nil {
		return true // they may be what keeps the edit waiting
	}
	for _, ring := range p.snapshot.Keyrings {
		if ring.Fault != "" {
			return true
		}
	}
	for m := range p.members {
		if m.Server.Uptake.Behind || m.Server.Uptake.Refused != "" {
			return true
		}
	}
	return false
}

// hidePasswords keeps them out of status when a server crashes on a line of its config, and prints the line.
// A password may be escaped there, so it is sought by the pieces that no escaping changes.
func (p *pass) hidePasswords() {
	const shortestPiece = 4
	for m := range p.members {
		if m.Pod == nil || m.Pod.Trouble == "" {
			continue
		}
		for _, known := range p.memory.secrets {
			for _, key := range []string{v1alpha1.PasswordKey, v1alpha1.PreviousPasswordKey} {
				password := strings.TrimSuffix(known.data[key], "\n")
				for piece := range strings.FieldsFuncSeq(password, func(r rune) bool { return strings.ContainsRune("\\\"'\r\n", r) }) {
					if len(piece) >= shortestPiece || piece == password {
						m.Pod.Trouble = strings.ReplaceAll(m.Pod.Trouble, piece, "***")
					}
				}
			}
		}
	}
}

// generateSecret gives the Secret no owner: like the volumes, it outlives the cluster.
func (p *pass) generateSecret(ctx context.Context, name string) error {
	object := &corev1.Secret{ObjectMeta: p.metaFor(name), Data: map[string][]byte{v1alpha1.PasswordKey: []byte(rand.Text())}}
	object.OwnerReferences = nil
	if err := p.Client.Create(ctx, object); err != nil {
		return err
	}
	p.memory.secrets[name] = secretOf(object)
	clear(p.memory.keyrings)
	return nil
}
