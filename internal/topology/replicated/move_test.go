package replicated_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/topology/replicated"
)

// following is a healthy view of a move: a follows the origin over a latched link, and b and c follow a.
func following() *group {
	g := healthy()
	g.Origin = &engine.Origin{Name: "old:6379", Keys: 10, History: "h3", Offset: 100}
	g.a.Server = g.b.Server
	g.a.Server.Upstream, g.a.Server.Tap, g.a.Server.Followers = "", engine.Latched, []engine.ID{"b", "c"}
	for i := range g.Members {
		g.Members[i].Record, g.Members[i].Server.Fenced = engine.Record{Standing: engine.Copied}, false
	}
	return g
}

func (g *group) anew() {
	g.Routed = ""
	restart(0, g.a, g.b, g.c)
	g.record(engine.Record{})
}

// enlist leaves the members empty, and given over to the origin.
func (g *group) enlist() {
	restart(0, g.a, g.b, g.c)
	g.record(engine.Record{Standing: engine.Copying})
}

func (g *group) record(record engine.Record) {
	for i := range g.Members {
		g.Members[i].Record = record
	}
}

func (g *group) emptyOrigin() {
	unlink(time.Second, g.a)
	g.Origin.Keys, g.Origin.History = 1, "restarted"
}

func TestWhatAMoveDoes(t *testing.T) {
	const (
		openA   = "have a follow the outside primary"
		healthy = engine.Following
	)
	promoteA := []string{"note a as Leading in epoch 1", "promote a"}
	for name, test := range map[string]struct {
		given   func(*group)
		ops     []string
		status  engine.Reason
		stalled bool
	}{
		"nothing at rest":        {given: func(*group) {}, status: healthy},
		"it first picks a relay": {given: (*group).anew, ops: []string{"route writes to a"}, status: engine.WaitServer},
		"it notes a member before that copies anything": {given: func(g *group) { g.anew(); g.Routed = "a" },
			ops:    []string{"note a as Copying in epoch 0", openA, "note b as Copying in epoch 0", "note c as Copying in epoch 0"},
			status: replicated.OriginLink},
		"it copies nothing until every volume is known to be empty": {given: func(g *group) { g.anew(); lose(engine.Down, g.c) }, status: engine.WaitServer},
		"it makes a first copy though the operator cannot reach the origin": {given: func(g *group) { g.enlist(); g.Origin.Error = "timeout" },
			ops: []string{openA}, status: replicated.OriginLink},
		"it latches the link once that is up, and only then has the others follow": {given: func(g *group) {
			g.a.Server.Tap, g.a.Server.Followers, g.b.Record.Standing, g.c.Record.Standing = engine.Open, nil, engine.Copying, engine.Copying
			restart(0, g.b, g.c)
		}, ops: []string{"latch the outside link of a", "have b follow a", "have c follow a"}, status: healthy},
		"a copy that trails far is not whole yet": {given: func(g *group) {
			g.record(engine.Record{Standing: engine.Copying})
			g.Origin.Offset = 1 << 30
		}, status: replicated.CatchingUp},
		"it notes a replica that has lost the relay": {given: func(g *group) { unlink(0, g.c) }, ops: []string{"note c as Copying in epoch 0"}, status: healthy},
		"it makes a lost link again":                 {given: func(g *group) { unlink(0, g.a) }, ops: []string{openA}, status: replicated.OriginLink},
		"it leaves a transfer alone":                 {given: func(g *group) { unlink(0, g.a); g.a.Server.Transfer = 1 }, status: engine.WaitDataLoaded},
		"it keeps the link latched while the origin is down": {given: func(g *group) { unlink(0, g.a); g.Origin.Error = "connection refused" },
			status: replicated.OriginLink},
		"it keeps the copy from an origin that is back empty": {given: (*group).emptyOrigin, status: replicated.OriginEmptied, stalled: true},
		"it latches an open link to an origin that is back empty": {given: func(g *group) { g.emptyOrigin(); g.a.Server.Tap = engine.Open },
			ops: []string{"latch the outside link of a"}, status: replicated.OriginEmptied, stalled: true},
		"it follows an origin that has restarted with its data": {given: func(g *group) { g.emptyOrigin(); g.Origin.Keys = 9 },
			ops: []string{openA}, status: replicated.OriginLink},
		"it follows an origin that has deleted its keys": {given: func(g *group) { g.emptyOrigin(); g.Origin.History = "h3" },
			ops: []string{openA}, status: replicated.OriginLink},
		"it goes over to a new host that has the data": {given: func(g *group) { g.a.Server.Tap = engine.StaleTap },
			ops: []string{openA}, status: replicated.OriginLink},
		"it leaves the old host, and keeps the copy, where the new one lacks the data": {given: func(g *group) {
			g.a.Server.Tap, g.Origin.Keys, g.Origin.History = engine.StaleTap, 0, "other"
		}, ops: []string{"park a"}, status: replicated.OriginEmptied, stalled: true},
		"it does not try a password that is refused": {given: func(g *group) { g.enlist(); g.Origin.Error, g.Origin.Lasting = "WRONGPASS", true },
			status: replicated.OriginUnusable, stalled: true},
		"it does not ask for a snapshot that cannot be read": {given: func(g *group) {
			g.enlist()
			g.Origin.Unreadable = map[engine.ID]string{"a": "too new", "b": "too new", "c": "too new"}
		}, status: replicated.OriginUnusable, stalled: true},
		"it picks the first member whose new image can read it": {given: func(g *group) {
			g.enlist()
			g.Origin.Unreadable = map[engine.ID]string{"a": "too new", "b": "too new"}
		}, ops: []string{"route writes to c"}, status: replicated.OriginUnusable, stalled: true},
		"a replica takes over from a relay that is back empty": {given: func(g *group) { restart(0, g.a); unlink(0, g.b, g.c) },
			ops: []string{"route writes to b"}, status: replicated.OriginLink},
		"a replica takes over from a relay that is being deleted": {given: func(g *group) { g.a.Terminating = true },
			ops: []string{"route writes to b"}, status: healthy},
		"a relay that only the operator cannot reach stays": {given: func(g *group) { lose(engine.Unreachable, g.a) }, status: engine.WaitServer},
		"it makes no copy while the only one is away": {given: func(g *group) { restart(0, g.a, g.b); lose(engine.Down, g.c) },
			status: engine.WaitNewestData},

		"removing the origin promotes the relay": {given: func(g *group) { g.Origin, g.a.Server.Tap = nil, engine.StaleTap },
			ops: promoteA, status: engine.WaitPrimary},
		"also when the origin is gone": {given: func(g *group) { g.Origin = nil; unlink(time.Hour, g.a) }, ops: promoteA, status: engine.WaitPrimary},
		"or a replica, when the relay is back empty": {given: func(g *group) { g.Origin = nil; restart(0, g.a); unlink(0, g.b, g.c) },
			ops: []string{"note b as Leading in epoch 1", "promote b", "route writes to b", "have a follow b", "have c follow b"}, status: engine.WaitPrimary},
		"but nobody while the relay may be ahead": {given: func(g *group) { g.Origin = nil; lose(engine.Unreachable, g.a) }, status: engine.WaitNewestData},
		"and never half a copy": {given: func(g *group) {
			g.enlist()
			g.Origin, g.a.Server.Tap, g.a.Server.Keys = nil, engine.StaleTap, 5
		}, ops: []string{"park a"}, status: replicated.CopyIncomplete, stalled: true},
		"nor members that have lost theirs": {given: func(g *group) { g.Origin = nil; restart(0, g.a, g.b, g.c) },
			status: replicated.CopyIncomplete, stalled: true},
		"a promotion that was noted goes through, though the origin is named again": {given: func(g *group) {
			g.a.Record = engine.Record{Epoch: 1, Standing: engine.Leading}
		}, ops: []string{"note a as Leading in epoch 2", "promote a"}, status: engine.WaitPrimary, stalled: true},
	} {
		t.Run(name, func(t *testing.T) {
			expect, g := NewWithT(t).Expect, following()
			test.given(g)
			health := replicated.Topology{}.Assess(g.View)
			expect(g.ops()).To(Equal(test.ops))
			expect(health.Unavailable.Reason).To(Equal(test.status), health.Unavailable.Message)
			expect(health.Stalled != nil).To(Equal(test.stalled), "stalled")
		})
	}
}

func TestAGroupWithDataOfItsOwnIgnoresAnOrigin(t *testing.T) {
	for name, given := range map[string]func(*group){
		"a running one":                        func(*group) {},
		"one that is restored, and empty":      func(g *group) { restart(0, g.a, g.b, g.c) },
		"one that is restored with no records": func(g *group) { g.anew(); restart(10, g.b) },
		"one whose lone member has started":    func(g *group) { g.anew(); g.a.Server.Primary = true },
		"one with a stale copy beside its own data": func(g *group) {
			restart(10, g.a, g.b, g.c)
			g.b.Record = engine.Record{Standing: engine.Copied}
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect, g := NewWithT(t).Expect, healthy()
			given(g)
			without := g.ops()
			g.Origin = &engine.Origin{Name: "old:6379", Keys: 1000}

			expect(g.ops()).To(Equal(without))
			expect(replicated.Topology{}.Assess(g.View)).To(And(HaveField("Copying", false), HaveField("Stalled.Reason", replicated.HasOwnData)))
		})
	}
}

func TestARelayThatWasPromotedByHandGetsItsOwnLoginBack(t *testing.T) {
	g := following()
	g.a.Server.Primary = true
	NewWithT(t).Expect(g.ops()).To(Equal([]string{"promote a", "note a as Leading in epoch 1"}))
}

func TestWhoMayGoInAMove(t *testing.T) {
	const goes, handsOver engine.Reason = "goes", "hands over"
	alone := func(g *group) { g.Members, g.Size = g.Members[:1], 1 }
	for name, test := range map[string]struct {
		given func(*group)
		who   engine.ID
		want  engine.Reason
	}{
		"a replica": {func(*group) {}, "c", goes},
		"the relay only once another has its link":  {func(*group) {}, "a", handsOver},
		"not while its heir could not make a link":  {func(g *group) { g.Origin.Error = "timeout" }, "a", replicated.OriginLink},
		"not a copy while another member has none":  {func(g *group) { unlink(0, g.b) }, "c", engine.WaitReplicaInSync},
		"not a copy that the origin cannot replace": {(*group).emptyOrigin, "c", replicated.OriginEmptied},
		"any member that holds nothing":             {(*group).enlist, "a", goes},
		"a lone member with a volume":               {func(g *group) { alone(g); g.emptyOrigin() }, "a", goes},
		"a lone one with none, if it can copy anew": {func(g *group) { alone(g); g.a.Volume = false }, "a", goes},
		"and not otherwise":                         {func(g *group) { alone(g); g.a.Volume = false; g.emptyOrigin() }, "a", replicated.OriginEmptied},
	} {
		t.Run(name, func(t *testing.T) {
			g := following()
			test.given(g)
			got := goes
			switch action, wait := (replicated.Topology{}).Release(g.View, test.who, engine.Restart, []engine.ID{"b"}); {
			case wait != nil:
				got = wait.Reason
			case action != nil:
				got = handsOver
				NewWithT(t).Expect(action.Ops).To(HaveExactElements(engine.Route{To: "b"}, engine.OpenTap{Member: "b"}))
			}
			NewWithT(t).Expect(got).To(Equal(test.want))
		})
	}
}
