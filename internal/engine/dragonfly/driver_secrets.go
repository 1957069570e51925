package dragonfly

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// uptake compares the Secrets with the passwords that the server lists, and the certificate that it has shown.
func uptake(r report, socket net.Conn, mounted engine.Mounted) engine.Uptake {
	return engine.Uptake{Known: true, Behind: !hasPasswords(r.users[clientUser], mounted) || !hasCertificate(socket, mounted)}
}

func hasPasswords(rules []string, mounted engine.Mounted) bool {
	var wanted []string
	for _, key := range []string{v1alpha1.PasswordKey, v1alpha1.PreviousPasswordKey} {
		if password := strings.TrimSuffix(mounted[key], "\n"); password != "" {
			wanted = append(wanted, fmt.Sprintf("#%x", sha256.Sum256([]byte(password))))
		}
	}
	listed := slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return !strings.HasPrefix(rule, "#") })
	slices.Sort(listed)
	slices.Sort(wanted)
	// The server lists only the start of each digest.
	return len(wanted) == 0 || slices.EqualFunc(slices.Compact(wanted), listed, strings.HasPrefix)
}

func hasCertificate(socket net.Conn, mounted engine.Mounted) bool {
	secured, isTLS := socket.(*tls.Conn)
	wanted, _ := pem.Decode([]byte(mounted[v1alpha1.CertificateKey]))
	return !isTLS || wanted == nil || bytes.Equal(secured.ConnectionState().PeerCertificates[0].Raw, wanted.Bytes)
}
