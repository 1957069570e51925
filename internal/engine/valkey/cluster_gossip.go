package valkey

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/resp"
)

// addressBook finds a member by its address.
type addressBook map[netip.AddrPort]engine.ID

func addressBookOf(at engine.Endpoints) addressBook {
	book := make(addressBook, len(at.Members))
	for id, endpoint := range at.Members {
		book[endpoint.Address] = id
	}
	return book
}

// find reads "<ip>:<port>@<bus port>,<host name>". An IPv6 address there has no brackets.
func (b addressBook) find(field string) engine.ID {
	address, _, _ := strings.Cut(field, "@")
	colon := strings.LastIndexByte(address, ':')
	ip, _ := netip.ParseAddr(address[:max(colon, 0)]) // a node may have none
	port, _ := strconv.ParseUint(address[colon+1:], 10, 16)
	return b[netip.AddrPortFrom(ip, uint16(port))]
}

func (c *conn) gossip(ctx context.Context, book addressBook) (*engine.Gossip, error) {
	commands := c.Client.Pipeline()
	nodes, state := commands.ClusterNodes(ctx), commands.ClusterInfo(ctx)
	if _, err := commands.Exec(ctx); err != nil {
		return nil, err
	}
	gossip, err := parseNodes(nodes.Val(), book)
	if err == nil {
		gossip.Serving = resp.ParseInfo(state.Val())["cluster_state"] == "ok"
	}
	return gossip, err
}

// parseNodes reads a reply to CLUSTER NODES. What it cannot read is an error, and never a node without slots.
func parseNodes(text string, book addressBook) (*engine.Gossip, error) {
	const id, address, flags, primary, epoch, firstSlots = 0, 1, 2, 3, 6, 8
	gossip := &engine.Gossip{Nodes: map[engine.NodeID]engine.Node{}}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < firstSlots {
			return nil, fmt.Errorf("CLUSTER NODES has a line of %d fields", len(fields))
		}
		name, is := engine.NodeID(fields[id]), strings.Split(fields[flags], ",")
		node := engine.Node{
			At: book.find(fields[address]), Follows: engine.NodeID(strings.TrimPrefix(fields[primary], "-")),
			Suspect: slices.Contains(is, "fail") || slices.Contains(is, "fail?"),
		}
		if slices.Contains(is, "handshake") {
			gossip.Greeting = append(gossip.Greeting, node.At)
			continue
		}
		var err error
		if node.Epoch, err = strconv.ParseInt(fields[epoch], 10, 64); err != nil {
			return nil, fmt.Errorf("CLUSTER NODES has the epoch %q", fields[epoch])
		}
		for _, field := range fields[firstSlots:] {
			if !readSlots(field, name, &node, gossip) {
				return nil, fmt.Errorf("CLUSTER NODES has the slots %q", field)
			}
		}
		if gossip.Nodes[name] = node; slices.Contains(is, "myself") {
			gossip.Self = name
		}
	}
	if gossip.Self == "" {
		return nil, errors.New("CLUSTER NODES does not name the node itself")
	}
	return gossip, nil
}

// readSlots reads "<slot>", "<first>-<last>", or a slot in transit: "[<slot>->-<receiver>]" or "[<slot>-<-<sender>]".
func readSlots(field string, name engine.NodeID, node *engine.Node, gossip *engine.Gossip) bool {
	field, inTransit := strings.CutPrefix(strings.TrimSuffix(field, "]"), "[")
	first, rest, isSpan := strings.Cut(field, "-")
	span := engine.Span{First: slotNumber(first), Last: slotNumber(first)}
	switch receiver, sending := strings.CutPrefix(rest, ">-"); {
	case sending && inTransit:
		gossip.Transits = append(gossip.Transits, engine.Transit{Slot: span.First, To: engine.NodeID(receiver)})
	case inTransit:
		gossip.Transits = append(gossip.Transits, engine.Transit{Slot: span.First, To: name})
	default:
		if isSpan {
			span.Last = slotNumber(rest)
		}
		// The server lists them in order, and joins those that touch.
		if last := len(node.Slots) - 1; last >= 0 && span.First <= node.Slots[last].Last+1 {
			return false
		}
		node.Slots = append(node.Slots, span)
	}
	return 0 <= span.First && span.First <= span.Last
}

// slotNumber returns -1 for text that is not one.
func slotNumber(text string) int {
	if slot, err := strconv.Atoi(text); err == nil && slot < engine.SlotCount {
		return slot
	}
	return -1
}
