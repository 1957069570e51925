package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Importer is a Driver whose servers can follow an origin: a primary outside the cluster. It also does OpenTap and LatchTap.
type Importer interface {
	// ObserveOrigin asks Endpoints.Origin about itself. It is bounded as Observe is.
	ObserveOrigin(ctx context.Context, at Endpoints) Origin
}

// OriginEndpoint says how to reach an origin.
type OriginEndpoint struct {
	// Host is as a pod in Namespace would resolve it.
	Host, Namespace string
	// Port is 0 for the engine's usual one.
	Port     int32
	Username string
	// Password is empty where the origin has none.
	Password Password
	// TLS is nil where the origin speaks plain text. Members use their own certificate and CAs for it.
	TLS *tls.Config
}

// MayBeOrigin is false for addresses at which no database is, among them the link-local ones of a node's own services.
func MayBeOrigin(address netip.Addr) bool { return address.IsGlobalUnicast() || address.IsLoopback() }

// Origin is what an origin says of itself.
type Origin struct {
	// Name is its host and port.
	Name string
	// Error says why it could not be asked. Lasting is true where no member would fare better, now or later.
	Error   string
	Lasting bool
	// Unreadable says, by member, why that server could not load what the origin sends.
	Unreadable map[ID]string

	Keys    int64
	History string
	Offset  int64
}

// Following is why clients cannot write to a group that has caught up with its origin. It is no fault.
const Following Reason = "Following"

// Tap is a server's link to an origin.
type Tap int

const (
	// NoTap means that the server is set up to follow members. Promote and Follow lead back to that.
	NoTap Tap = iota
	// Open means that it connects to the origin by itself, and copies whatever it finds there.
	Open
	// Latched means that it keeps the connection that it has, and makes no other.
	Latched
	// StaleTap means that it is set up for another address or password than those of Endpoints.Origin.
	StaleTap
)

// The standings of members that follow an origin. Their epoch is 0, as the group has never had a primary of its own.
const (
	// Copying holds nothing but what it has from the origin, and that may be a part, or out of date.
	Copying Standing = "Copying"
	// Copied was last seen with a whole copy, close behind the origin.
	Copied Standing = "Copied"
)

// OpenTap has a member follow the origin.
type OpenTap struct{ Member ID }

// LatchTap keeps a member from connecting to the origin again.
type LatchTap struct{ Member ID }

func (o OpenTap) String() string  { return fmt.Sprintf("have %s follow the outside primary", o.Member) }
func (o LatchTap) String() string { return fmt.Sprintf("latch the outside link of %s", o.Member) }

// OriginTLS is for OriginEndpoint.TLS. It does as a member does: it shows the cluster's certificate, and takes any from its CAs.
func (m Mounted) OriginTLS() *tls.Config {
	own, _ := tls.X509KeyPair([]byte(m[v1alpha1.CertificateKey]), []byte(m[v1alpha1.PrivateKeyKey])) // an origin that wants one then says so
	return &tls.Config{
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection takes its place
		VerifyConnection: func(state tls.ConnectionState) error {
			// The error of Verify may hold the time, which would change status at every attempt.
			if m.Identity().signed(state.PeerCertificates, time.Now()) != nil {
				return errors.New("its certificate has expired, or is from no CA in the ca.crt of spec.tls")
			}
			return nil
		},
	}
}
