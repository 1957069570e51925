package sim

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

var update = flag.Bool("update", false, "rewrite the golden traces")

// A change of behaviour shows in these traces, where a reviewer can read it.
func TestGoldenTraces(t *testing.T) {
	const s = time.Second
	histories := map[string]History{
		"shards-roll":                     {Shards: 3, Replicas: 2, Events: []Event{{Kind: Edit}}},
		"shards-edit-that-cannot-run":     {Shards: 3, Replicas: 2, Events: []Event{{Kind: Drain, Group: "db-0", Then: 9 * s}, {Kind: BadEdit, N: 0}}},
		"ring-roll":                       {Ring: Gossiping, Racks: 3, Replicas: 2, Events: []Event{{Kind: Edit, Then: 7 * s}, {Kind: Pause, Then: 9 * s}}},
		"ring-roll-by-racks":              {Ring: Gossiping, Racks: 3, Replicas: 2, Events: []Event{{Kind: RackStep}, {Kind: Edit}}},
		"ring-shrinks-and-loses-a-volume": {Ring: Gossiping, Racks: 3, Replicas: 2, Events: []Event{{Kind: Scale, N: 0, Then: 20 * s}, {Kind: LoseVolume, Group: "db-b"}}},
		"shard-leaves-and-sender-crashes": {Shards: 3, Replicas: 2, Events: []Event{
			{Kind: Reshard, N: 1}, {Kind: AwaitMove}, {Kind: KillServer, Group: "db-2"}, {Kind: KillOperator, N: 4},
		}},
	}
	for name, events := range map[string][]Event{
		"upgrade-then-restart":           {{Kind: Upgrade, Then: 3 * s}, {Kind: Scale, N: 3, Then: 6 * s}, {Kind: Restart}},
		"edit-that-cannot-run":           {{Kind: BadEdit, N: 0}},
		"image-that-crashes":             {{Kind: BrokenImage, Then: 25 * s}, {Kind: Revert}},
		"memory-up-then-refused-setting": {{Kind: Resize, N: 0, Then: 9 * s}, {Kind: BadLiveEdit}},
		"soak-then-window":               {{Kind: Soak}, {Kind: Windows, Then: 15 * s}, {Kind: Edit}},
		"primary-replaced":               {{Kind: Task, N: 1}},
		"primary-cut-off":                {{Kind: CutNode, N: 0, Then: 15 * s}},
		"primary-killed":                 {{Kind: KillServer, N: 0}},
		"operator-cannot-reach":          {{Kind: Unreadable, N: 0, Then: 15 * s}},
		"primary-drained":                {{Kind: Drain, N: 0}},
		"shrunk-while-stopped":           {{Kind: Drain, N: 0, Then: 9 * s}, {Kind: Stop, Then: 6 * s}, {Kind: Scale, N: 0, Then: s}},
	} {
		histories[name] = History{Replicas: 3, Events: events}
	}
	for name, h := range histories {
		t.Run(name, func(t *testing.T) {
			g, path := NewWithT(t), filepath.Join("testdata", name+".txt")
			h.Steady = true
			trace := h.Trace()
			if *update {
				g.Expect(os.WriteFile(path, []byte(trace), 0o600)).To(Succeed())
			}
			g.Expect(trace).NotTo(ContainSubstring("BROKEN"))
			golden, err := os.ReadFile(path)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(trace).To(Equal(string(golden)), "if that is meant: go test ./tests/sim -run Golden -update")
		})
	}
}
