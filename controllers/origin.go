package controllers

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// askOrigin finds out about the outside primary that the spec in force names, if there is one.
func (p *pass) askOrigin(ctx context.Context, spec *v1alpha1.ReplicaOf) {
	importer, imports := p.engine.Driver.(engine.Importer)
	if spec == nil || !imports {
		return
	}
	p.snapshot.Origin = &engine.Origin{Name: spec.Host, Error: "it has not been asked"}
	for m := range p.members {
		if m.Record.Epoch > 0 && m.Record.Standing != engine.Left {
			return // it will not be followed, and may be long gone
		}
	}
	p.endpoints.Origin = &engine.OriginEndpoint{Host: spec.Host, Namespace: p.cluster.Namespace, Port: spec.Port, Username: spec.Username}
	if spec.TLS {
		var mounted engine.Mounted
		for _, member := range p.endpoints.Members {
			mounted = member.Mounted
		}
		p.endpoints.Origin.TLS = mounted.OriginTLS()
	}
	if err := p.readOriginLogin(ctx, spec); err != nil {
		p.snapshot.Origin.Error, p.snapshot.Origin.Lasting = err.Error(), true
		return
	}
	p.snapshot.Origin = new(importer.ObserveOrigin(ctx, p.endpoints))
}

// readOriginLogin reads the Secret at every pass: a move is short, and a corrected password should not have to wait.
func (p *pass) readOriginLogin(ctx context.Context, spec *v1alpha1.ReplicaOf) error {
	if spec.SecretName == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, secretTimeout)
	defer cancel()
	object, key := &corev1.Secret{}, cmp.Or(spec.SecretKey, v1alpha1.PasswordKey)
	err := p.APIReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: spec.SecretName}, object)
	if err == nil || apierrors.IsNotFound(err) {
		p.memory.originPassword = engine.Password(strings.TrimSuffix(string(object.Data[key]), "\n"))
	}
	switch p.endpoints.Origin.Password = p.memory.originPassword; {
	case p.endpoints.Origin.Password != "":
		return nil
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the Secret %s does not exist", spec.SecretName)
	case err != nil:
		return fmt.Errorf("read the Secret %s: %w", spec.SecretName, err)
	default:
		return fmt.Errorf("the Secret %s has nothing under the key %q; see spec.replicaOf.secretKey", spec.SecretName, key)
	}
}
