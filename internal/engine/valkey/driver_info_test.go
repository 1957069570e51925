package valkey

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

func serverOf(lines ...string) engine.Server {
	return parseInfo(strings.Join(lines, "\r\n")).server(engine.Endpoints{})
}

func TestTransferOnlyGrowsFromLoadingTheDiskToLoadingACopy(t *testing.T) {
	var transfers []int64
	for _, stage := range [][]string{
		{"loading:1", "loading_loaded_bytes:900"},
		{"loading:0", "master_sync_in_progress:1", "master_sync_read_bytes:5"},
		{"loading:0", "master_sync_in_progress:1", "master_sync_read_bytes:800"},
		{"loading:1", "master_sync_in_progress:1", "loading_loaded_bytes:1"},
	} {
		transfer := serverOf(append(stage, "role:slave")...).Transfer
		NewWithT(t).Expect(transfers).To(Or(BeEmpty(), HaveEach(BeNumerically("<", transfer))))
		transfers = append(transfers, transfer)
	}
}

func FuzzNoReplyToInfoMakesAServerBothPrimaryAndReplica(f *testing.F) {
	f.Add("role:master\r\nslave0:ip=::1,port=6379,state=online\r\ndb0:keys=3,expires=0")
	f.Add("role:slave\r\nmaster_link_status:up\r\nmaster_sync_in_progress:0\r\nmaster_last_io_seconds_ago:-1")
	f.Add("")
	f.Fuzz(func(t *testing.T, reply string) {
		s := serverOf(reply)
		NewWithT(t).Expect(s.Primary && (s.Linked || s.Streamed)).To(BeFalse())
		if !strings.Contains(reply, "role:") {
			NewWithT(t).Expect(s.Contact).To(Equal(engine.Silent))
		}
	})
}
