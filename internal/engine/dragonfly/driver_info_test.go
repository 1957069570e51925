package dragonfly

import (
	"net/netip"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

// Most of these states pass too quickly to catch in a running server.
func TestOnlyAnOffsetProvesAWholeCopy(t *testing.T) {
	at := engine.Endpoints{Members: map[engine.ID]engine.Endpoint{"a": {Address: netip.MustParseAddrPort("127.0.0.1:6379")}}}
	type reading struct {
		Linked, Streamed bool
		Upstream         engine.ID
	}
	for name, test := range map[string]struct {
		info, user string
		want       reading
	}{
		"in the handshake":       {"master_link_status:up master_sync_in_progress:0", "on", reading{false, false, "a"}},
		"in a full sync":         {"master_link_status:up master_sync_in_progress:1 loading:1", "on", reading{false, false, "a"}},
		"streaming":              {"master_link_status:up slave_repl_offset:4", "on", reading{true, true, "a"}},
		"cut off after a sync":   {"master_link_status:down slave_repl_offset:4", "on", reading{false, true, "a"}},
		"cut off during a sync":  {"master_link_status:down", "on", reading{false, false, "a"}},
		"halfway through Follow": {"master_link_status:up slave_repl_offset:4", "off", reading{false, true, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			info := strings.ReplaceAll("role:replica master_host:127.0.0.1 master_port:6379 "+test.info, " ", "\r\n")
			s := parseReport(info, []string{"user holdfast-replica " + test.user + " #0123 ~* &* +@all $all"}).server(at)
			NewWithT(t).Expect(reading{s.Linked, s.Streamed, s.Upstream}).To(Equal(test.want))
		})
	}
}
