package engine

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// The folders in which SecretVolumes has a file for each key. The kubelet keeps them up to date.
const (
	AuthDir = "/etc/holdfast-auth"
	TLSDir  = "/etc/holdfast-tls"
)

// Source is the keys that pods take from one Secret for one purpose.
type Source struct {
	// Field is where the spec names the Secret.
	Field  *field.Path
	Secret string
	Keys   []string
	dir    string
}

// Sources lists what a running server takes anew whenever it changes. That is all but the operator's password.
func (s Secrets) Sources() []Source {
	auth, tls := field.NewPath("spec", "auth"), field.NewPath("spec", "tls")
	ca := tls.Child("caSecretName")
	if s.CA == s.TLS {
		ca = tls.Child("secretName")
	}
	return slices.DeleteFunc([]Source{
		{auth.Child("secretName"), s.Clients, []string{v1alpha1.PasswordKey, v1alpha1.PreviousPasswordKey}, AuthDir},
		{auth.Child("usersSecretName"), s.Users, []string{v1alpha1.UsersKey}, AuthDir},
		{tls.Child("secretName"), s.TLS, []string{v1alpha1.CertificateKey, v1alpha1.PrivateKeyKey}, TLSDir},
		{ca, s.CA, []string{v1alpha1.CAKey}, TLSDir},
	}, func(source Source) bool { return source.Secret == "" })
}

// SourceOf returns the source of one of Keys.
func (s Secrets) SourceOf(key string) (Source, bool) {
	if key == "" {
		return Source{}, false // as it is for every member of a sound cluster, at each pass
	}
	for _, source := range s.Sources() {
		if slices.Contains(source.Keys, key) {
			return source, true
		}
	}
	return Source{}, false
}

// Keys lists those of Sources.
func (s Secrets) Keys() (keys []string) {
	for _, source := range s.Sources() {
		keys = append(keys, source.Keys...)
	}
	return keys
}

// SecretVolumes shows a container the keys of Sources, and no others: a CA's Secret may hold the CA's own key.
// A pod waits for the files of TLSDir, and starts without those of AuthDir.
func SecretVolumes(s Secrets) (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	for _, mount := range []corev1.VolumeMount{
		{Name: "holdfast-auth", MountPath: AuthDir, ReadOnly: true},
		{Name: "holdfast-tls", MountPath: TLSDir, ReadOnly: true},
	} {
		projected := &corev1.ProjectedVolumeSource{}
		for _, source := range s.Sources() {
			if source.dir == mount.MountPath {
				projected.Sources = append(projected.Sources, corev1.VolumeProjection{Secret: source.projection()})
			}
		}
		if len(projected.Sources) > 0 {
			volumes = append(volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{Projected: projected}})
			mounts = append(mounts, mount)
		}
	}
	return volumes, mounts
}

func (s Source) projection() *corev1.SecretProjection {
	projection := &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: s.Secret}, Optional: new(s.dir == AuthDir)}
	for _, key := range s.Keys {
		projection.Items = append(projection.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	return projection
}

// Mounted holds the files of SecretVolumes, by key. It prints as asterisks.
type Mounted map[string]string

func (Mounted) String() string { return "***" }

// Uptake is how a server stands with the Secrets that its pod mounts.
type Uptake struct {
	// Known is false for a server that does not say, as one that reads them only at its start.
	Known bool
	// Behind is true where it last looked at something other than Endpoint.Mounted.
	Behind bool
	// Refused is a key of which it could not take all, and Why says what is wrong with it. Neither gives a secret away.
	Refused, Why string
}
