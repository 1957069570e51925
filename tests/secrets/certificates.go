// Package secrets makes what tests put into Secrets, and shows Secrets to a process as a kubelet would.
package secrets

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// CA is a certificate authority.
type CA struct {
	// PEM is its certificate.
	PEM string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewCA returns a root that nothing trusts yet.
func NewCA() *CA {
	ca := &CA{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}}
	der := must(x509.CreateCertificate(rand.Reader, ca.certificate, ca.certificate, ca.key.Public(), ca.key))
	ca.PEM, ca.certificate = encode("CERTIFICATE", der), must(x509.ParseCertificate(der))
	return ca
}

// Issue returns the keys of a Secret as cert-manager writes it. The certificate is for one DNS name, and no address.
func (ca *CA) Issue(name string, changes ...func(*x509.Certificate)) map[string]string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := &x509.Certificate{
		DNSNames: []string{name}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: ca.certificate.NotBefore, NotAfter: ca.certificate.NotAfter,
	}
	for _, change := range changes {
		change(leaf)
	}
	return map[string]string{
		v1alpha1.CertificateKey: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, ca.certificate, key.Public(), ca.key))),
		v1alpha1.PrivateKeyKey:  encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		v1alpha1.CAKey:          ca.PEM,
	}
}

// IssueRSA is Issue with cert-manager's default key: RSA, as PKCS#1.
func (ca *CA) IssueRSA(name string) map[string]string {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	leaf := &x509.Certificate{
		DNSNames: []string{name}, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		NotBefore: ca.certificate.NotBefore, NotAfter: ca.certificate.NotAfter,
	}
	return map[string]string{
		v1alpha1.CertificateKey: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, leaf, ca.certificate, key.Public(), ca.key))),
		v1alpha1.PrivateKeyKey:  encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)),
		v1alpha1.CAKey:          ca.PEM,
	}
}

// Expired is a change for Issue.
func Expired(leaf *x509.Certificate) { leaf.NotAfter = time.Now().Add(-time.Minute) }

// ClientConfig is that of a client which checks the server's name, and trusts the CAs in a PEM text.
func ClientConfig(name, cas string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cas))
	return &tls.Config{ServerName: name, RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// Served returns the certificate that a server shows to a client, as PEM.
func Served(address string, client *tls.Config) (string, error) {
	connection, err := tls.Dial("tcp", address, client) //nolint:noctx // the test's own timeout bounds it
	if err != nil {
		return "", err
	}
	defer connection.Close()
	return encode("CERTIFICATE", connection.ConnectionState().PeerCertificates[0].Raw), nil
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
