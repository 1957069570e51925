package replicated_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/topology/replicated"
)

// group is a healthy view: a leads epoch 3, and b and c follow it at offset 100.
type group struct {
	engine.View
	a, b, c *engine.Member
}

func healthy() *group {
	g := &group{View: engine.View{Size: 3, Routed: "a"}}
	for _, id := range []engine.ID{"a", "b", "c"} {
		g.Members = append(g.Members, engine.Member{
			ID: id, Ready: true, Volume: true, Record: engine.Record{Epoch: 3, Standing: engine.InSync},
			Server: engine.Server{
				Contact: engine.Answered, Upstream: "a", Linked: true, Streamed: true, Fenced: true,
				History: "h3", Offset: 100, Keys: 10, Journaled: true,
			},
		})
	}
	g.a, g.b, g.c = &g.Members[0], &g.Members[1], &g.Members[2]
	g.a.Record.Standing = engine.Leading
	lead(g.a, "h3", 100, "b", "c")
	return g
}

func lead(m *engine.Member, history string, offset int64, followers ...engine.ID) {
	m.Server = engine.Server{Contact: engine.Answered, Primary: true, Fenced: true, Followers: followers, History: history, Offset: offset, Keys: 10, Journaled: true}
}

func lose(contact engine.Contact, members ...*engine.Member) {
	for _, m := range members {
		m.Server = engine.Server{Contact: contact}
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
		m.Server = engine.Server{Contact: engine.Answered, History: "new " + string(m.ID), Keys: keys, Journaled: true}
	}
}

func (g *group) ops() []string {
	var ops []string
	for _, action := range (replicated.Topology{}).Converge(g.View) {
		for _, op := range action.Ops {
			ops = append(ops, op.String())
		}
	}
	return ops
}

func TestWhoIsPromoted(t *testing.T) {
	const nobody = ""
	for name, test := range map[string]struct {
		given func(*group)
		want  string
	}{
		"nobody in a healthy group": {func(*group) {}, nobody},
		"the replica that is furthest ahead, when the primary has died": {func(g *group) {
			lose(engine.Down, g.a)
			unlink(0, g.b, g.c)
			g.c.Server.Offset++
		}, "c"},
		"nobody when the operator alone cannot reach the primary": {func(g *group) { lose(engine.Unreachable, g.a) }, nobody},
		"nobody when the operator alone is refused":               {func(g *group) { lose(engine.Down, g.a) }, nobody},
		"nobody when the primary is slow, for however long": {func(g *group) {
			lose(engine.Silent, g.a)
			unlink(time.Hour, g.b, g.c)
		}, nobody},
		"nobody until a cut-off primary's fence has closed": {func(g *group) {
			lose(engine.Unreachable, g.a)
			unlink(engine.FenceAfter+time.Second, g.b, g.c)
		}, nobody},
		"nobody while one replica still hears a cut-off primary": {func(g *group) {
			lose(engine.Unreachable, g.a)
			unlink(time.Minute, g.b)
		}, nobody},
		"a replica once all have lost a cut-off primary": {func(g *group) {
			lose(engine.Unreachable, g.a)
			g.b.Server.Silence, g.c.Server.Silence = 8*time.Second, 8*time.Second
		}, "b"},
		"nobody at first while a replica that may be ahead cannot be read": {func(g *group) {
			lose(engine.Down, g.a)
			lose(engine.Unreachable, g.c)
			unlink(time.Second, g.b)
		}, nobody},
		"the replica that can be read, after a while": {func(g *group) {
			lose(engine.Down, g.a)
			lose(engine.Unreachable, g.c)
			unlink(11*time.Second, g.b)
		}, "b"},
		"a replica, over a primary that is back empty": {func(g *group) {
			restart(0, g.a)
			unlink(time.Second, g.b, g.c)
		}, "b"},
		"a primary that is back with its journal, over replicas that had fallen behind": {func(g *group) {
			restart(10, g.a)
			unlink(time.Hour, g.b, g.c)
			g.b.Record.Standing, g.c.Record.Standing = engine.Behind, engine.Behind
		}, "a"},
		"a primary that is back with its journal, over replicas that lost it long ago unnoticed": {func(g *group) {
			restart(10, g.a)
			unlink(time.Hour, g.b, g.c)
		}, "a"},
		"nobody while the primary is away and every replica had fallen behind": {func(g *group) {
			lose(engine.Down, g.a)
			unlink(time.Hour, g.b, g.c)
			g.b.Record.Standing, g.c.Record.Standing = engine.Behind, engine.Behind
		}, nobody},
		"the last primary after a cold start": {func(g *group) {
			restart(10, g.a, g.b, g.c)
			g.a.Record.Standing, g.c.Record.Standing = engine.InSync, engine.Leading
		}, "c"},
		"the heir after a cold start, if a handover went through and was not noted": {func(g *group) {
			restart(10, g.a, g.b, g.c)
			g.Routed, g.a.Server.SteppedDown = "c", true
		}, "c"},
		"the last primary after a cold start, if a handover got no further than the Service": {func(g *group) {
			restart(10, g.a, g.b, g.c)
			g.Routed = "c"
		}, "a"},
		"nobody while a new primary restarts that no replica was seen to follow": {func(g *group) {
			lose(engine.Down, g.a)
			unlink(0, g.b, g.c)
			g.a.Record.Epoch++
		}, nobody},
		"nobody whose volume is being deleted, while the primary may be back with its own": {func(g *group) {
			lose(engine.Down, g.a)
			unlink(0, g.b, g.c)
			g.b.Volume, g.c.Volume = false, false
		}, nobody},
		"nobody after a cold start until the last primary is up": {func(g *group) {
			lose(engine.Down, g.a)
			restart(10, g.b, g.c)
		}, nobody},
		"a replica after a cold start, if the last primary's volume is empty": {func(g *group) {
			restart(0, g.a)
			restart(10, g.b, g.c)
		}, "b"},
		"nobody empty while a member with a volume is away": {func(g *group) {
			restart(0, g.a, g.b)
			lose(engine.Down, g.c)
		}, nobody},
		"the successor after a cold start, though the deposed primary took more writes": {func(g *group) {
			restart(10, g.b, g.c)
			g.a.Server = engine.Server{Contact: engine.Answered, History: "h3", Offset: 9000, Keys: 900}
			g.b.Server = engine.Server{Contact: engine.Answered, History: "h4", Offset: 200, Keys: 20}
			g.b.Record = engine.Record{Epoch: 4, Standing: engine.Leading}
		}, "b"},
		"a replica with a newer snapshot than the last primary's": {func(g *group) {
			for i, offset := range []int64{50, 100, 70} {
				g.Members[i].Server = engine.Server{Contact: engine.Answered, History: "h3", Offset: offset, Keys: 5}
			}
		}, "b"},
		"an empty primary, over the old data of a member that had left": {func(g *group) {
			restart(0, g.a, g.b)
			restart(10, g.c)
			g.c.Record.Standing = engine.Left
		}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			g := healthy()
			test.given(g)
			if test.want == nobody {
				NewWithT(t).Expect(g.ops()).NotTo(ContainElement(HavePrefix("promote")))
			} else {
				NewWithT(t).Expect(g.ops()).To(ContainElement("promote " + test.want))
			}
		})
	}
}

func TestWhatConvergeDoes(t *testing.T) {
	for name, test := range map[string]struct {
		given func(*group)
		want  []string
	}{
		"nothing at rest": {func(*group) {}, nil},
		"it notes the epoch before it promotes, and promotes before it routes": {func(g *group) {
			lose(engine.Down, g.a)
			unlink(0, g.b, g.c)
		}, []string{"note b as Leading in epoch 4", "note a as Behind in epoch 3", "promote b", "route writes to b", "have c follow b"}},
		"it demotes a deposed primary that returns": {func(g *group) {
			g.Routed, g.a.Record.Standing, g.b.Record = "b", engine.Behind, engine.Record{Epoch: 4, Standing: engine.Leading}
			lead(g.b, "h4", 50)
			lose(engine.Down, g.c)
			g.c.Record.Standing = engine.Behind
		}, []string{"have a follow b"}},
		"it parks a deposed primary while the successor is away": {func(g *group) {
			g.Routed, g.a.Record.Standing, g.b.Record = "b", engine.Behind, engine.Record{Epoch: 4, Standing: engine.Leading}
			lose(engine.Down, g.b, g.c)
		}, []string{"park a"}},
		"it keeps a primary whose failover was noted and never happened": {func(g *group) {
			g.a.Record.Standing, g.b.Record = engine.Behind, engine.Record{Epoch: 4, Standing: engine.Leading}
			restart(10, g.b)
		}, []string{"disconnect the clients of b", "note a as Leading in epoch 5"}},
		"it takes back the route of a handover that never began": {func(g *group) { g.Routed = "b" }, []string{"route writes to a"}},
		"it notes a handover that the servers finished alone": {func(g *group) {
			g.Routed, g.a.Server = "b", g.c.Server
			g.a.Server.Upstream = "b"
			lead(g.b, "h4", 100, "a")
		}, []string{"disconnect the clients of a", "note b as Leading in epoch 4"}},
		"it cancels a handover that is stuck with no primary": {func(g *group) {
			g.Routed, g.a.Server = "b", engine.Server{Contact: engine.Answered, HandingOver: true, Upstream: "b"}
			lose(engine.Silent, g.b)
		}, []string{"route writes to a", "cancel the handover of a"}},
		"it hands over from a primary that is being deleted": {func(g *group) { g.a.Terminating, g.b.Ready = true, false },
			[]string{"route writes to c", "hand over from a to c", "note c as Leading in epoch 4", "have b follow c"}},
		"it hands over from a primary that the Service has dropped": {func(g *group) { g.a.Ready, g.a.Shunned = false, true },
			[]string{"route writes to b", "hand over from a to b", "note b as Leading in epoch 4", "have c follow b"}},
		"it lets nobody fall behind a primary that takes no writes": {func(g *group) {
			unlink(0, g.b, g.c)
			g.a.Server.Followers, g.a.Server.Isolated = nil, true
		}, nil},
		"it gives no replica to a primary that could restart as a lone one": {func(g *group) {
			g.a.Lone, g.a.Server.Followers, g.b.Record, g.c.Record = true, nil, engine.Record{}, engine.Record{}
			restart(0, g.b, g.c)
		}, nil},
		"it fences a group of three":                   {func(g *group) { g.a.Server.Fenced = false }, []string{"fence a"}},
		"it asks for no fence where there can be none": {func(g *group) { g.a.Server.Fenced, g.a.Server.CannotFence = false, true }, nil},
		"it keeps the fence up when the replicas are gone": {func(g *group) {
			lose(engine.Down, g.b, g.c)
			g.a.Server.Followers = nil
		}, []string{"note b as Behind in epoch 3", "note c as Behind in epoch 3"}},
		"it lifts the fence before a group shrinks to two": {func(g *group) { g.Size = 2 }, []string{"unfence a", "unfence b", "unfence c"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := healthy()
			test.given(g)
			NewWithT(t).Expect(g.ops()).To(Equal(test.want))
		})
	}
}

func TestWhoMayGo(t *testing.T) {
	const goes, handsOver engine.Reason = "goes", "hands over"
	for name, test := range map[string]struct {
		given func(*group)
		who   engine.ID
		want  engine.Reason
	}{
		"a replica":                         {func(*group) {}, "c", goes},
		"a primary only after a handover":   {func(*group) {}, "a", handsOver},
		"a lone primary":                    {func(g *group) { g.Members, g.Size = g.Members[:1], 1 }, "a", goes},
		"not a member that cannot be read":  {func(g *group) { lose(engine.Unreachable, g.c) }, "c", engine.WaitServer},
		"not a member that is loading":      {func(g *group) { g.c.Server.Loading = true }, "c", engine.WaitDataLoaded},
		"not a replica with no primary":     {func(g *group) { lose(engine.Silent, g.a) }, "c", engine.WaitPrimary},
		"not the last replica in sync":      {func(g *group) { unlink(0, g.b) }, "c", engine.WaitReplicaInSync},
		"not while another cannot be read":  {func(g *group) { lose(engine.Silent, g.b) }, "c", engine.WaitServer},
		"not a primary whose heir lags far": {func(g *group) { g.a.Server.Offset, g.c.Server.Offset = 1<<30, 1<<30 }, "a", engine.WaitReplicaInSync},
		"a replica that has no copy, though another has none": {func(g *group) {
			unlink(0, g.b, g.c)
			g.a.Server.Followers = nil
		}, "c", goes},
	} {
		t.Run(name, func(t *testing.T) {
			g := healthy()
			test.given(g)
			got := goes
			switch handover, wait := (replicated.Topology{}).Release(g.View, test.who, engine.Restart, []engine.ID{"b"}); {
			case wait != nil:
				got = wait.Reason
			case handover != nil && slices.Contains(handover.Ops, engine.Op(engine.Handover{From: "a", To: "b"})):
				got = handsOver
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}
