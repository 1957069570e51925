package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"
)

// ErrHandshake means that something accepted the connection, and did not prove to be the server.
var ErrHandshake = errors.New("TLS handshake")

// endingTimeout keeps the dead address of one member from holding up work on the others.
const endingTimeout = 100 * time.Millisecond

// Dial connects to a server, and verifies it if it has TLS. Each of the two may take the timeout.
func (e Endpoint) Dial(ctx context.Context, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	if e.Ending {
		dialer.Timeout = endingTimeout
	}
	socket, err := dialer.DialContext(ctx, "tcp", e.Address.String())
	if err != nil || e.TLS == nil {
		return socket, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	secured := tls.Client(socket, e.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%w: %w", ErrHandshake, err)
	}
	return secured, nil
}
