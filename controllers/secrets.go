package controllers

import (
	"context"
	"crypto/rand"
	"fmt"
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
	secretLifetime = 5 * time.Minute
	// secretTimeout keeps a slow read from holding up a failover, which the remembered password is enough for.
	secretTimeout = 2 * time.Second
)

type secret struct {
	password engine.Password
	// read is when it was last found good, unless it has failed since.
	read time.Time
}

func (p *pass) readSecrets(ctx context.Context) {
	generated := map[string]bool{}
	for _, entry := range []*revision.Entry{p.snapshot.Log.Head(), p.snapshot.Decision.Next} {
		if entry != nil {
			secrets := entry.Revision.Content.Secrets
			generated[secrets.Operator], generated[secrets.Clients] = true, secrets.Generated
		}
	}
	delete(generated, "")
	for name, generated := range generated {
		known := p.memory.secrets[name]
		if p.source == fromCache && time.Since(known.read) < secretLifetime {
			continue
		}
		password, problem := p.readSecret(ctx, name, generated)
		if problem == nil {
			p.memory.secrets[name] = secret{password: password, read: time.Now()}
			continue
		}
		p.memory.secrets[name] = secret{password: known.password}
		if p.snapshot.Secrets == nil {
			p.snapshot.Secrets = map[string]plan.Problem{}
		}
		p.snapshot.Secrets[name] = *problem
	}
}

func (p *pass) readSecret(ctx context.Context, name string, generated bool) (engine.Password, *plan.Problem) {
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	object := &corev1.Secret{}
	err := p.APIReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: name}, object)
	password := strings.TrimSuffix(string(object.Data[v1alpha1.PasswordKey]), "\n")
	switch {
	case apierrors.IsNotFound(err):
		return "", &plan.Problem{Message: fmt.Sprintf("the Secret %s does not exist", name), Lasting: true, Absent: true}
	case err != nil:
		return "", problem(fmt.Errorf("read the Secret %s: %w", name, err))
	case generated && !p.labelled(object):
		p.snapshot.Taken = describe(object)
		return "", &plan.Problem{Message: fmt.Sprintf("the Secret %s is not this cluster's", name), Lasting: true}
	case password == "":
		return "", &plan.Problem{Message: fmt.Sprintf("the Secret %s has nothing under the key %q", name, v1alpha1.PasswordKey), Lasting: true}
	default:
		return engine.Password(password), nil
	}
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
			for piece := range strings.FieldsFuncSeq(string(known.password), func(r rune) bool { return strings.ContainsRune("\\\"'\r\n", r) }) {
				if len(piece) >= shortestPiece || piece == string(known.password) {
					m.Pod.Trouble = strings.ReplaceAll(m.Pod.Trouble, piece, "***")
				}
			}
		}
	}
}

// generateSecret gives the Secret no owner: like the volumes, it outlives the cluster.
func (p *pass) generateSecret(ctx context.Context, name string) error {
	object := &corev1.Secret{ObjectMeta: p.metaFor(name), Data: map[string][]byte{v1alpha1.PasswordKey: []byte(rand.Text())}}
	object.OwnerReferences = nil
	return p.Client.Create(ctx, object)
}
