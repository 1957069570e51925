package valkey

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

const someNodes = `a 10.0.0.1:6379@16379,,tls-port=0 myself,master - 0 0 3 connected 0-99 101 [7->-b] [200-<-b]
b fd00::2:6379@16379 master,fail? - 5 4 2 disconnected 100 102-16383
c :0@0 slave,fail,noaddr a 5 4 3 disconnected
d 10.0.0.4:6379@16379 handshake - 0 0 0 disconnected
`

var someAddresses = addressBook{
	netip.MustParseAddrPort("10.0.0.1:6379"): "db-0-0", netip.MustParseAddrPort("[fd00::2]:6379"): "db-1-0", netip.MustParseAddrPort("10.0.0.4:6379"): "db-1-1",
}

func TestNodesAreReadWithTheirSlotsAndTransits(t *testing.T) {
	NewWithT(t).Expect(parseNodes(someNodes, someAddresses)).To(Equal(&engine.Gossip{
		Self: "a", Greeting: []engine.ID{"db-1-1"}, Transits: []engine.Transit{{Slot: 7, To: "b"}, {Slot: 200, To: "a"}},
		Nodes: map[engine.NodeID]engine.Node{
			"a": {At: "db-0-0", Epoch: 3, Slots: engine.Slots{{First: 0, Last: 99}, {First: 101, Last: 101}}},
			"b": {At: "db-1-0", Epoch: 2, Slots: engine.Slots{{First: 100, Last: 100}, {First: 102, Last: 16383}}, Suspect: true},
			"c": {Follows: "a", Epoch: 3, Suspect: true},
		},
	}))
}

// The topology counts on a node that knows itself, and on slots that are in range and in order.
func FuzzParseNodes(f *testing.F) {
	f.Add(someNodes)
	for _, slots := range []string{"9-3", "16384", "5 6", "0-", "-1", "[16384-<-b]", "[1->-]", "["} {
		f.Add("a :0@0 myself,master - 0 0 0 connected " + slots)
	}
	f.Fuzz(func(t *testing.T, text string) {
		gossip, err := parseNodes(text, someAddresses)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(gossip.Nodes).To(HaveKey(gossip.Self))
		for _, node := range gossip.Nodes {
			g.Expect(node.Slots).To(Equal(node.Slots.Plus(nil)))
		}
		for _, transit := range gossip.Transits {
			g.Expect(engine.AllSlots().Has(transit.Slot)).To(BeTrue())
		}
	})
}
