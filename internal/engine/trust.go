package engine

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/cert"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Fingerprint identifies a certificate. It is no secret: a server shows its certificate to anyone.
type Fingerprint string

func fingerprint(certificate *x509.Certificate) Fingerprint {
	sum := sha256.Sum256(certificate.Raw)
	return Fingerprint(hex.EncodeToString(sum[:]))
}

// Identity is the certificate in a cluster's Secret, and the CAs beside it. Either is nil where it cannot be read.
type Identity struct {
	chain []*x509.Certificate
	roots *x509.CertPool
}

// Identity reads the files of TLSDir.
func (m Mounted) Identity() Identity {
	var identity Identity
	if chain, err := cert.ParseCertsPEM([]byte(m[v1alpha1.CertificateKey])); err == nil {
		identity.chain = chain
	}
	if roots, err := cert.NewPoolFromBytes([]byte(m[v1alpha1.CAKey])); err == nil {
		identity.roots = roots
	}
	return identity
}

// Trusts reports whether a member with this identity would follow one with the other.
func (i Identity) Trusts(other Identity, now time.Time) bool {
	return i.signed(other.chain, now) == nil
}

func (i Identity) signed(chain []*x509.Certificate, now time.Time) error {
	if i.roots == nil || len(chain) == 0 {
		return errors.New("there is no CA or no certificate") // with no roots, Verify would use the system's
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: i.roots, Intermediates: intermediates, CurrentTime: now})
	return err
}

// Verifier decides whether what answers at a pod's address is a member. No certificate names that address,
// and a CA may sign for others too, so the server has to hold one of these:
//   - the certificate in the Secret;
//   - the one that it was last seen with, which it keeps while the Secret is broken or has yet to reach it;
//   - one from the Secret's CA for a name that the Secret's certificate has, as a renewal is.
//
// A nil Verifier is for a server with no TLS.
type Verifier struct {
	Identity Identity
	LastSeen Fingerprint

	seen    atomic.Pointer[Fingerprint]
	refused atomic.Bool
}

// Config is for Endpoint.TLS.
func (v *Verifier) Config() *tls.Config {
	if v == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place
		VerifyConnection: func(state tls.ConnectionState) error {
			if !v.accepts(state.PeerCertificates) {
				v.refused.Store(true)
				return errors.New("its certificate is not the one in the Secret, nor a renewal of it")
			}
			v.seen.Store(new(fingerprint(state.PeerCertificates[0])))
			return nil
		},
	}
}

func (v *Verifier) accepts(chain []*x509.Certificate) bool {
	switch own := v.Identity.chain; {
	case fingerprint(chain[0]) == v.LastSeen:
		return true
	case len(own) == 0:
		return false
	default:
		shared := func(name string) bool { return slices.Contains(own[0].DNSNames, name) }
		return chain[0].Equal(own[0]) || slices.ContainsFunc(chain[0].DNSNames, shared) && v.Identity.signed(chain, time.Now()) == nil
	}
}

// Report adds what the handshakes have shown to what a server says of itself.
func (v *Verifier) Report(server *Server) {
	if v == nil {
		return
	}
	if seen := v.seen.Load(); seen != nil && server.Contact == Answered {
		server.Certificate = *seen
	}
	if v.refused.Load() {
		server.Uptake = Uptake{Known: true, Behind: true}
	}
}
