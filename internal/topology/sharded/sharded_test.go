package sharded_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/topology/sharded"
)

// cluster is a healthy view of the shards a, b and c. In each, member 1 follows member 0. A node is named as its member is.
type cluster struct {
	engine.View
	a0, a1, b0, b1, c0, c1 *engine.Member
}

func span(first, last int) engine.Slots { return engine.Slots{{First: first, Last: last}} }

func healthy() *cluster {
	c := &cluster{View: engine.View{Size: 2}}
	for _, id := range []engine.ID{"a0", "a1", "b0", "b1", "c0", "c1"} {
		m := engine.Member{
			ID: id, Group: string(id[:1]), Ready: true, Volume: true, Record: engine.Record{Epoch: 1, Standing: engine.InSync, Node: engine.NodeID(id)},
			Server: engine.Server{
				Contact: engine.Answered, History: string(id[:1]), Offset: 100, Keys: 10, Journaled: true, Memory: 1 << 20, Room: engine.Unlimited,
				Gossip: &engine.Gossip{Self: engine.NodeID(id), Serving: true, Nodes: map[engine.NodeID]engine.Node{
					"a0": {At: "a0", Epoch: 1, Slots: span(0, 5460)}, "a1": {At: "a1", Epoch: 1, Follows: "a0"},
					"b0": {At: "b0", Epoch: 2, Slots: span(5461, 10921)}, "b1": {At: "b1", Epoch: 2, Follows: "b0"},
					"c0": {At: "c0", Epoch: 3, Slots: span(10922, 16383)}, "c1": {At: "c1", Epoch: 3, Follows: "c0"},
				}},
			},
		}
		if s := &m.Server; id[1] == '0' {
			m.Record.Standing, s.Primary, s.Followers = engine.Leading, true, []engine.ID{id[:1] + "1"}
		} else {
			s.Upstream, s.Linked, s.Streamed = id[:1]+"0", true, true
		}
		c.Members = append(c.Members, m)
	}
	c.a0, c.a1, c.b0, c.b1, c.c0, c.c1 = &c.Members[0], &c.Members[1], &c.Members[2], &c.Members[3], &c.Members[4], &c.Members[5]
	return c
}

// rumour changes what a member believes about a node.
func rumour(m *engine.Member, about engine.NodeID, change func(*engine.Node)) {
	node := m.Server.Gossip.Nodes[about]
	change(&node)
	m.Server.Gossip.Nodes[about] = node
}

// agree changes what every member believes about a node.
func (c *cluster) agree(about engine.NodeID, change func(*engine.Node)) {
	for i := range c.Members {
		if c.Members[i].Server.Gossip != nil {
			rumour(&c.Members[i], about, change)
		}
	}
}

// give has every member agree that slots have moved.
func (c *cluster) give(slots engine.Slots, from, to engine.NodeID) {
	c.agree(from, func(n *engine.Node) { n.Slots = n.Slots.Minus(slots) })
	c.agree(to, func(n *engine.Node) { n.Slots, n.Epoch = n.Slots.Plus(slots), 4 })
}

func lose(contact engine.Contact, members ...*engine.Member) {
	for _, m := range members {
		m.Server, m.Ready = engine.Server{Contact: contact}, contact != engine.Down
	}
}

func unlink(silence time.Duration, members ...*engine.Member) {
	for _, m := range members {
		m.Server.Linked, m.Server.Silence = false, silence
	}
}

// restart brings members back parked, from a journal of so many keys.
func restart(keys int64, members ...*engine.Member) {
	for _, m := range members {
		m.Server = engine.Server{Contact: engine.Answered, Primary: m.Server.Primary, Fenced: true, Keys: keys, Journaled: true, Gossip: m.Server.Gossip}
		m.Ready = false
	}
}

// renew makes a member an empty primary that the others have met.
func (c *cluster) renew(m *engine.Member, epoch int64) {
	restart(0, m)
	m.Server.Primary = true
	c.agree(m.Record.Node, func(n *engine.Node) { n.Follows, n.Epoch = "", epoch })
}

// depose has a1 take over those of a0's slots that it knew of.
func (c *cluster) depose(slots engine.Slots) {
	c.agree("a1", func(n *engine.Node) { n.Follows = "" })
	c.give(slots, "a0", "a1")
	c.a1.Server.Primary, c.a1.Server.Linked, c.a0.Server.Followers = true, false, nil
	c.a0.Record.Standing, c.a1.Record.Standing = engine.Behind, engine.Leading
}

func (c *cluster) dropShard() { c.c0.Surplus, c.c1.Surplus = true, true }

func ops(actions ...engine.Action) (ops []string) {
	for _, action := range actions {
		for _, op := range action.Ops {
			if _, bookkeeping := op.(engine.Note); !bookkeeping {
				ops = append(ops, op.String())
			}
		}
	}
	return ops
}

func TestWhatIsDoneNext(t *testing.T) {
	const nothing = ""
	for name, test := range map[string]struct {
		given func(*cluster)
		want  string
	}{
		"nothing in a healthy cluster": {func(*cluster) {}, nothing},
		"a replica takes over from a primary that has died": {func(c *cluster) {
			lose(engine.Down, c.a0)
			unlink(0, c.a1)
		}, "^have a1 take over$"},
		"one replica at a time, and unelected where most primaries have died": {func(c *cluster) {
			lose(engine.Down, c.a0, c.b0)
			unlink(0, c.a1, c.b1)
		}, "have a1 take over, with no election"},
		"nothing when the operator alone cannot reach a primary": {func(c *cluster) { lose(engine.Unreachable, c.a0) }, nothing},
		"a replica takes over from a primary that is back empty": {func(c *cluster) {
			restart(0, c.a0)
			unlink(0, c.a1)
		}, "have a1 take over"},
		"a deposed primary that has won its slots back gives way to its successor": {func(c *cluster) {
			restart(10, c.a0, c.a1)
			c.a0.Record.Standing, c.a1.Record.Standing = engine.Behind, engine.Leading
		}, "have a1 take over"},
		"a primary serves again after its whole shard has restarted": {func(c *cluster) { restart(10, c.a0, c.a1) }, "unpark a0"},
		"nothing while a primary that may have more than its restarted replica is away": {func(c *cluster) {
			lose(engine.Down, c.a0)
			restart(10, c.a1)
		}, nothing},
		"a member is introduced to one that it has at an old address": {func(c *cluster) {
			rumour(c.a0, "b1", func(n *engine.Node) { n.At = "" })
		}, `have a0 meet \[b1\]`},
		"a node that no member is gets forgotten": {func(c *cluster) { c.b1.Server.Gossip.Nodes["old"] = engine.Node{} }, "have b1 forget old"},
		"nothing while that may be a member whose volume has not been read": {func(c *cluster) {
			lose(engine.Down, c.c1)
			c.c1.Record = engine.Record{}
		}, nothing},
		"slots move out of a shard that leaves": {(*cluster).dropShard, `move slots 10922-\d+ from c0 to a0`},
		"nothing while their receiver has no room": {func(c *cluster) {
			c.dropShard()
			c.a0.Server.Room = 10
		}, nothing},
		"nothing while a member has yet to hear of the last move": {func(c *cluster) {
			c.dropShard()
			rumour(c.b1, "a0", func(n *engine.Node) { n.Slots = span(0, 5000) })
		}, nothing},
		"a move that was cut off is finished, even if it is no longer wanted": {func(c *cluster) {
			c.b0.Server.Gossip.Transits = []engine.Transit{{Slot: 7, To: "b0"}}
		}, "move slots 7-7 from a0 to b0"},
		"a sender that missed the end of a move concedes": {func(c *cluster) {
			c.give(span(7, 7), "a0", "b0")
			c.a0.Server.Gossip.Transits = []engine.Transit{{Slot: 7, To: "b0"}}
		}, "have a0 concede slots 7-7"},
		"slots that a failover has left with the old primary move to the new one": {func(c *cluster) {
			c.depose(span(10, 5460))
		}, "move slots 0-9 from a0 to a1"},
		"nothing while a replica that fell behind may have the only snapshot": {func(c *cluster) {
			restart(0, c.a0)
			lose(engine.Down, c.a1)
			c.a0.Server.Journaled, c.a1.Record.Standing = false, engine.Behind
		}, nothing},
		"a new member follows its shard's primary":           {func(c *cluster) { c.renew(c.c1, 0) }, "have c1 replicate c0"},
		"nothing while a new member has its primary's epoch": {func(c *cluster) { c.renew(c.c1, 3) }, nothing},
		"nothing until the heir has heard of its lost primary's last epoch": {func(c *cluster) {
			lose(engine.Down, c.a0)
			unlink(time.Minute, c.a1)
			rumour(c.b0, "a0", func(n *engine.Node) { n.Epoch = 4 })
		}, nothing},
		"nothing while a new member has yet to hear of its primary's slots": {func(c *cluster) {
			c.renew(c.c1, 0)
			rumour(c.c1, "c0", func(n *engine.Node) { n.Slots = nil })
		}, nothing},
		"nothing while a new member's primary has yet to be assigned its slots": {func(c *cluster) {
			c.agree("c0", func(n *engine.Node) { n.Slots = nil })
			c.renew(c.c1, 0)
			lose(engine.Unreachable, c.a1)
		}, nothing},
		"nothing until the heir has heard of every slot of a primary that is back empty": {func(c *cluster) {
			restart(0, c.a0)
			unlink(0, c.a1)
			rumour(c.a1, "a0", func(n *engine.Node) { n.Slots = span(10, 5460) })
		}, nothing},
		"nothing while the heir would inherit few of a dead primary's slots": {func(c *cluster) {
			lose(engine.Down, c.a0)
			unlink(time.Minute, c.a1)
			rumour(c.a1, "a0", func(n *engine.Node) { n.Slots = span(0, 9) })
		}, nothing},
		"an old primary that is back empty gives up the slots that it has left, and stays parked": {func(c *cluster) {
			c.depose(span(10, 5460))
			restart(0, c.a0)
		}, "move slots 0-9 from a0 to a1"},
		"an old primary that is back with keys is unparked to give them up": {func(c *cluster) {
			c.depose(span(10, 5460))
			restart(10, c.a0)
		}, "unpark a0"},
		"nothing while a primary that is back empty has a predecessor with data, which has yet to hear of it": {func(c *cluster) {
			c.depose(span(0, 5460))
			restart(0, c.a1)
			c.a1.Server.Journaled = false
			rumour(c.a0, "a0", func(n *engine.Node) { n.Slots = span(0, 5460) })
			rumour(c.a0, "a1", func(n *engine.Node) { *n = engine.Node{At: "a1", Epoch: 1, Follows: "a0"} })
		}, nothing},
		"nothing while a claim to free slots would lose to an old one": {func(c *cluster) {
			c.agree("a0", func(n *engine.Node) { n.Slots = span(10, 5460) })
			rumour(c.c1, "b0", func(n *engine.Node) { n.Slots = n.Slots.Plus(span(0, 9)) })
			rumour(c.a0, "b0", func(n *engine.Node) { n.Epoch = 0 })
		}, nothing},
		"a primary takes free slots that it still credits to another": {func(c *cluster) {
			c.agree("a0", func(n *engine.Node) { n.Slots = span(10, 5460) })
			rumour(c.a0, "b0", func(n *engine.Node) { n.Slots = n.Slots.Plus(span(0, 9)) })
		}, "have a0 concede slots 0-9"},
		"a primary that was deposed as it received slots drops their keys": {func(c *cluster) {
			c.renew(c.c1, 0)
			c.c1.Server.Keys, c.c1.Server.Gossip.Transits = 1, []engine.Transit{{Slot: 7, To: "c1"}}
		}, "flush c1"},
		"a primary whose pod is being deleted hands over": {func(c *cluster) { c.b0.Terminating = true }, "hand over from b0 to b1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := healthy()
			test.given(c)
			if got := ops(sharded.Topology{}.Converge(c.View)...); test.want == nothing {
				NewWithT(t).Expect(got).To(BeEmpty())
			} else {
				NewWithT(t).Expect(got).To(ConsistOf(MatchRegexp(test.want)))
			}
		})
	}
}

func TestWhenAMemberMayGo(t *testing.T) {
	const now = ""
	for name, test := range map[string]struct {
		member engine.ID
		why    engine.Departure
		given  func(*cluster)
		// want is the op that must come first, or the reason to wait.
		want engine.Reason
	}{
		"a replica, whatever the replicas of other shards do": {"c1", engine.Restart, func(c *cluster) { lose(engine.Down, c.a1, c.b1) }, now},
		"a primary, after a handover":                         {"c0", engine.Restart, func(*cluster) {}, "hand over from c0 to c1"},
		"not a primary whose replica is out of step":          {"c0", engine.Restart, func(c *cluster) { unlink(0, c.c1) }, engine.WaitReplicaInSync},
		"not a primary while too few others could vote":       {"c0", engine.Restart, func(c *cluster) { lose(engine.Unreachable, c.a0, c.b0) }, sharded.Quorum},
		"not a primary while slots are in transit": {"c0", engine.Restart, func(c *cluster) {
			c.c0.Server.Gossip.Transits = []engine.Transit{{Slot: 7, To: "c0"}}
		}, sharded.Slots},
		"not a primary whose replica has yet to hear of its newest slots": {"c0", engine.Restart, func(c *cluster) {
			rumour(c.c1, "c0", func(n *engine.Node) { n.Slots = span(11000, 16383) })
		}, engine.WaitReplicaInSync},
		"not a primary that is still waiting to serve":        {"c0", engine.Restart, func(c *cluster) { c.c0.Server.Gossip.Serving = false }, sharded.Quorum},
		"no member of a shard that leaves while it has slots": {"c1", engine.Leave, (*cluster).dropShard, sharded.Slots},
		"a member of a shard that has given them all up": {"c1", engine.Leave, func(c *cluster) {
			c.dropShard()
			c.give(span(10922, 16383), "c0", "a0")
		}, now},
	} {
		t.Run(name, func(t *testing.T) {
			c, got := healthy(), engine.Reason(now)
			test.given(c)
			if action, wait := (sharded.Topology{}).Release(c.View, test.member, test.why, []engine.ID{"c1"}); action != nil {
				got = engine.Reason(ops(*action)[0])
			} else if wait != nil {
				got = wait.Reason
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}
