package engine

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// MaxBytes returns how long the value under a key may be.
func MaxBytes(key string) int {
	switch key {
	case v1alpha1.PasswordKey, v1alpha1.PreviousPasswordKey:
		return 1 << 10
	case v1alpha1.UsersKey:
		return 64 << 10
	default:
		return 256 << 10
	}
}

// Fault returns the first key that no server could use, and what is wrong with it. It gives nothing away.
func (m Mounted) Fault(of Secrets, now time.Time) (key, why string) {
	for _, key := range of.Keys() {
		value, present := m[key]
		switch {
		case len(value) > MaxBytes(key):
			return key, fmt.Sprintf("has more than %d bytes under the key %q", MaxBytes(key), key)
		case strings.ContainsRune(value, 0):
			return key, fmt.Sprintf("has a NUL byte under the key %q", key)
		case key == v1alpha1.PreviousPasswordKey, key == v1alpha1.UsersKey && present:
		case strings.TrimSuffix(value, "\n") == "":
			return key, fmt.Sprintf("has nothing under the key %q", key)
		}
	}
	if of.TLS == "" {
		return "", ""
	}
	return m.certificateFault(of.Mutual, now)
}

// clockSkew is how far an issuer's clock may be ahead.
const clockSkew = 5 * time.Minute

func (m Mounted) certificateFault(mutual bool, now time.Time) (key, why string) {
	identity := m.Identity()
	_, unpaired := tls.X509KeyPair([]byte(m[v1alpha1.CertificateKey]), []byte(m[v1alpha1.PrivateKeyKey]))
	switch {
	case identity.chain == nil:
		return v1alpha1.CertificateKey, fmt.Sprintf("has no PEM certificate under the key %q", v1alpha1.CertificateKey)
	case identity.roots == nil:
		return v1alpha1.CAKey, fmt.Sprintf("has no PEM certificate under the key %q", v1alpha1.CAKey)
	case unpaired != nil:
		return v1alpha1.PrivateKeyKey, fmt.Sprintf("does not have the certificate's key, as PEM with no passphrase, under %q", v1alpha1.PrivateKeyKey)
	}
	leaf := identity.chain[0]
	if now.After(leaf.NotAfter) || now.Add(clockSkew).Before(leaf.NotBefore) {
		return v1alpha1.CertificateKey, fmt.Sprintf("has a certificate that is valid only from %s to %s",
			leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	if mutual && len(leaf.ExtKeyUsage) > 0 && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return v1alpha1.CertificateKey, `has a certificate without the usage "client auth", which members need to connect to each other`
	}
	if now.Before(leaf.NotBefore) {
		now = leaf.NotBefore
	}
	if err := identity.signed(identity.chain, now); err != nil {
		// The rest of the error may hold the time, which would change status at every look.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "x509: "), ":")
		return v1alpha1.CertificateKey, fmt.Sprintf("has a certificate that members would not trust under %s: %s", v1alpha1.CAKey, cause)
	}
	return "", ""
}
