package render

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

func secrets(name string, spec v1alpha1.StatefulClusterSpec) (engine.Secrets, error) {
	auth := spec.Auth
	secrets := engine.Secrets{Operator: name + "-operator-auth", Clients: auth.SecretName, Users: auth.UsersSecretName}
	if tls := spec.TLS; tls != nil {
		secrets.TLS, secrets.CA, secrets.Mutual = tls.SecretName, cmp.Or(tls.CASecretName, tls.SecretName), spec.Shards > 0
	}
	for _, source := range secrets.Sources() {
		switch {
		case source.Secret == secrets.Operator:
			return secrets, field.Forbidden(source.Field, "that Secret holds the operator's own password")
		case len(validation.IsDNS1123Subdomain(source.Secret)) > 0:
			// The value may be the password itself.
			return secrets, invalid(source.Field, "must be the name of a Secret: lower-case letters, digits, '-' and '.'")
		}
	}
	switch {
	case auth.Disabled && auth.SecretName != "":
		return secrets, field.Forbidden(specPath.Child("auth", "secretName"), "cannot be set together with spec.auth.disabled")
	case !auth.Disabled && auth.SecretName == "":
		secrets.Clients, secrets.Generated = name+"-auth", true
	}
	return secrets, nil
}
