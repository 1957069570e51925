package engine_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/util/cert"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/secrets"
)

// show has a verifier judge a server's certificate, and returns what it then reports.
func show(g Gomega, verifier *engine.Verifier, held map[string]string) engine.Server {
	chain, err := cert.ParseCertsPEM([]byte(held["tls.crt"]))
	g.Expect(err).NotTo(HaveOccurred())
	server := engine.Server{Contact: engine.Answered}
	if verifier.Config().VerifyConnection(tls.ConnectionState{PeerCertificates: chain}) != nil {
		server.Contact = engine.Silent
	}
	verifier.Report(&server)
	return server
}

func TestOnlyAMembersCertificateIsAccepted(t *testing.T) {
	g, ca := NewWithT(t), secrets.NewCA()
	own, earlier := ca.Issue("cache"), secrets.NewCA().Issue("cache", secrets.Expired)
	lastSeen := show(g, &engine.Verifier{Identity: engine.Mounted(earlier).Identity()}, earlier).Certificate
	for name, c := range map[string]struct {
		secret, held map[string]string
		accepted     bool
	}{
		"the Secret's own":                     {own, own, true},
		"a renewal":                            {own, ca.Issue("cache"), true},
		"the last seen":                        {own, earlier, true},
		"the last seen, with no Secret":        {nil, earlier, true},
		"another, with no Secret":              {nil, own, false},
		"a neighbour's from the same CA":       {own, ca.Issue("other"), false},
		"one for the name from another CA":     {own, secrets.NewCA().Issue("cache"), false},
		"one that has expired":                 {own, ca.Issue("cache", secrets.Expired), false},
		"a renewal, where there is no CA file": {map[string]string{"tls.crt": own["tls.crt"]}, ca.Issue("cache"), false},
	} {
		server := show(g, &engine.Verifier{Identity: engine.Mounted(c.secret).Identity(), LastSeen: lastSeen}, c.held)
		g.Expect([]bool{server.Contact == engine.Answered, server.Certificate != "", !server.Uptake.Behind}).To(HaveEach(c.accepted), name)
	}
}

func TestAFaultNamesItsKeyAndNoValue(t *testing.T) {
	g, ca, now := NewWithT(t), secrets.NewCA(), time.Now()
	good := ca.Issue("cache")
	good["password"], good["users.acl"] = "hunter2", ""
	of := engine.Secrets{Clients: "a", Users: "b", TLS: "c", CA: "c", Mutual: true}
	for _, c := range []struct {
		change   map[string]string
		key, why string
	}{
		{nil, "", ""},
		{ca.Issue("cache", func(leaf *x509.Certificate) { leaf.NotBefore = now.Add(time.Minute) }), "", ""},
		{map[string]string{"password": "\n"}, "password", "nothing"},
		{map[string]string{"password": "hunter2\x00"}, "password", "NUL"},
		{map[string]string{"previousPassword": strings.Repeat("hunter2", 200)}, "previousPassword", "more than 1024 bytes"},
		{map[string]string{"tls.crt": "hunter2"}, "tls.crt", "no PEM"},
		{map[string]string{"ca.crt": "hunter2"}, "ca.crt", "no PEM"},
		{map[string]string{"tls.key": ca.Issue("cache")["tls.key"]}, "tls.key", "certificate's key"},
		{map[string]string{"ca.crt": secrets.NewCA().PEM}, "tls.crt", "unknown authority"},
		{ca.Issue("cache", secrets.Expired), "tls.crt", "valid only from"},
		{ca.Issue("cache", func(leaf *x509.Certificate) { leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), "tls.crt", "client auth"},
	} {
		mounted := engine.Mounted(maps.Clone(good))
		maps.Copy(mounted, c.change)
		key, why := mounted.Fault(of, now)
		g.Expect(key).To(Equal(c.key), why)
		g.Expect(why + fmt.Sprint(engine.Endpoint{Mounted: mounted})).To(And(ContainSubstring(c.why), Not(ContainSubstring("hunter2"))))
	}
}
