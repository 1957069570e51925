package ring_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/topology/ring"
)

// fixture is a view that a test bends into shape. The node of the member a0, which is in rack a, is A0.
type fixture struct{ engine.View }

func nodeOf(id engine.ID) engine.NodeID { return engine.NodeID(strings.ToUpper(string(id))) }

// formed is a healthy ring that keeps three copies, by rack.
func formed(ids ...engine.ID) *fixture {
	f := &fixture{}
	for _, id := range ids {
		peers := map[engine.NodeID]engine.Peer{}
		for _, peer := range ids {
			peers[nodeOf(peer)] = engine.Peer{Phase: engine.Normal, Liveness: engine.Alive, Rack: string(peer[:1]), Address: "address"}
		}
		f.Members = append(f.Members, engine.Member{
			ID: id, Rack: string(id[:1]), Ready: true, Volume: true, Record: engine.Record{Standing: engine.InSync, Node: nodeOf(id)},
			Server: engine.Server{Contact: engine.Answered, Ring: &engine.Ring{Self: nodeOf(id), Phase: engine.Normal, Peers: peers}},
		})
	}
	f.keep(engine.Dataset{Copies: 3, ByRack: true})
	return f
}

func three() *fixture { return formed("a0", "b0", "c0") }

func six() *fixture { return formed("a0", "a1", "b0", "b1", "c0", "c1") }

func (f *fixture) at(id engine.ID) *engine.Member {
	return &f.Members[slices.IndexFunc(f.Members, func(m engine.Member) bool { return m.ID == id })]
}

func (f *fixture) ring(id engine.ID) *engine.Ring { return f.at(id).Server.Ring }

func (f *fixture) keep(dataset engine.Dataset) {
	dataset.Name = "orders"
	for _, m := range f.Members {
		m.Server.Ring.Datasets = []engine.Dataset{{Name: "traces", Copies: 1, Minor: true}, dataset}
	}
}

// believe changes what some members, or else all, think of a node.
func (f *fixture) believe(id engine.ID, change func(*engine.Peer), by ...engine.ID) {
	for _, m := range f.Members {
		if r := m.Server.Ring; r != nil && r.Peers != nil && (by == nil || slices.Contains(by, m.ID)) {
			peer := r.Peers[nodeOf(id)]
			if change(&peer); peer.Phase == "" {
				delete(r.Peers, nodeOf(id))
			} else {
				r.Peers[nodeOf(id)] = peer
			}
		}
	}
}

func dead(p *engine.Peer)     { p.Liveness = engine.Dead }
func unlisted(p *engine.Peer) { p.Phase = "" }

func (f *fixture) silence(id engine.ID) {
	f.at(id).Server = engine.Server{Contact: engine.Silent, Error: "timeout"}
}

func (f *fixture) kill(id engine.ID) {
	f.at(id).Server = engine.Server{}
	f.believe(id, dead)
}

// vacant gives members empty volumes, and adds those that are new.
func (f *fixture) vacant(ids ...engine.ID) {
	for _, id := range ids {
		if f.Member(id).ID == "" {
			f.Members = append(f.Members, engine.Member{ID: id, Rack: string(id[:1]), Volume: true})
		}
		f.at(id).Record, f.at(id).Server = engine.Record{}, engine.Server{Contact: engine.Answered, Ring: &engine.Ring{Phase: engine.Vacant}}
	}
}

func (f *fixture) loseVolume(id engine.ID) {
	f.kill(id)
	f.vacant(id)
}

func (f *fixture) surplus(ids ...engine.ID) {
	for _, id := range ids {
		f.at(id).Surplus = true
	}
}

// depart has a surplus member finish what it was told to.
func (f *fixture) depart(id engine.ID) {
	f.surplus(id)
	f.at(id).Record.Standing, *f.ring(id) = engine.Dismissed, engine.Ring{Phase: engine.Departed}
	f.believe(id, unlisted)
}

func (f *fixture) chore(id engine.ID, urgency engine.Urgency, running bool) {
	f.ring(id).Chores = append(f.ring(id).Chores, engine.Chore{Name: "sweep", Urgency: urgency, Running: running})
}

func (f *fixture) ops() string {
	var ops []string
	for _, action := range (ring.Topology{}).Converge(f.View) {
		for _, op := range action.Ops {
			ops = append(ops, strings.TrimSuffix(op.String(), " in epoch 0"))
		}
	}
	return strings.Join(ops, "; ")
}

func text(wait *engine.Wait) string {
	if wait == nil {
		return ""
	}
	return fmt.Sprintf("%s: %s", wait.Reason, wait.Message)
}

type table map[string]struct {
	given func(*fixture)
	// want is the whole answer or, if it ends in "…", its beginning.
	want string
}

func (cases table) check(t *testing.T, start func() *fixture, ask func(*fixture) string) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := start()
			c.given(f)
			if prefix, open := strings.CutSuffix(c.want, "…"); open {
				NewWithT(t).Expect(ask(f)).To(HavePrefix(prefix))
			} else {
				NewWithT(t).Expect(ask(f)).To(Equal(c.want))
			}
		})
	}
}

func releasing(id engine.ID, why engine.Departure) func(*fixture) string {
	return func(f *fixture) string {
		_, wait := ring.Topology{}.Release(f.View, id, why, nil)
		return text(wait)
	}
}

func asItIs(*fixture) {}

func TestWhenARingIsFounded(t *testing.T) {
	start := func() *fixture {
		f := &fixture{}
		f.vacant("a0", "b0", "c0")
		return f
	}
	table{
		"once every member is known to be empty": {asItIs, "note a0 as Founder; found the ring on a0"},
		"on the member that was told before":     {func(f *fixture) { f.at("b0").Record.Standing = engine.Founder }, "found the ring on b0"},
		"not while a member is silent":           {func(f *fixture) { f.silence("c0") }, ""},
		"not if a volume has had a place":        {func(f *fixture) { f.at("c0").Record = engine.Record{Standing: engine.InSync, Node: "C0"} }, ""},
		"not if a member knows of a ring":        {func(f *fixture) { f.ring("c0").Peers = three().ring("a0").Peers }, ""},
	}.check(t, start, (*fixture).ops)
}

func TestWhoEntersNext(t *testing.T) {
	table{
		"nobody, at rest":              {asItIs, ""},
		"one member at a time":         {func(f *fixture) { f.vacant("a1", "b1") }, "note a1 as Admitted; have a1 join"},
		"one of the smallest rack":     {func(f *fixture) { f.vacant("a1", "d0") }, "note d0 as Admitted; have d0 join"},
		"no other, if that is not up":  {func(f *fixture) { f.vacant("a1", "d0"); f.silence("d0") }, ""},
		"the one that was told before": {func(f *fixture) { f.vacant("d0", "a1"); f.at("a1").Record.Standing = engine.Admitted }, "have a1 join"},
		"nobody, while one that was told is silent": {func(f *fixture) {
			f.vacant("d0", "a1")
			f.at("a1").Record.Standing = engine.Admitted
			f.silence("a1")
		}, ""},
		"nobody, while a member is down":      {func(f *fixture) { f.vacant("a1"); f.kill("b0") }, ""},
		"nobody, while a job runs":            {func(f *fixture) { f.vacant("a1"); f.at("b0").Server.Job.State = engine.JobRunning }, ""},
		"an empty member, in its old place":   {func(f *fixture) { f.vacant("d0"); f.loseVolume("b0") }, "note b0 as Admitted; have b0 replace B0"},
		"not while any hears from the old":    {func(f *fixture) { f.vacant("b0"); f.believe("b0", dead, "a0") }, ""},
		"not in the place of another rack":    {func(f *fixture) { f.loseVolume("b0"); f.at("b0").Rack = "d" }, ""},
		"not if a silent volume may be that":  {func(f *fixture) { f.loseVolume("b0"); f.silence("b0"); f.vacant("b1") }, ""},
		"not while another rack is down":      {func(f *fixture) { f.loseVolume("b0"); f.kill("c0") }, ""},
		"one whose volume was wiped in place": {func(f *fixture) { f.loseVolume("b0"); f.at("b0").Record = three().at("b0").Record }, "note b0 as Admitted; have b0 replace B0"},
	}.check(t, three, (*fixture).ops)
	table{
		"one of two dead members of a rack": {func(f *fixture) { f.loseVolume("b0"); f.kill("b1") }, "note b0 as Admitted; have b0 replace B0"},
	}.check(t, six, (*fixture).ops)
}

func TestWhoLeavesNext(t *testing.T) {
	table{
		"one member at a time": {func(f *fixture) { f.surplus("a1", "b1", "c1") }, "note c1 as Dismissed; decommission c1"},
		"one of the biggest rack": {func(f *fixture) {
			f.surplus("a1", "c0")
			f.depart("c1")
			f.at("c1").Record.Standing = engine.Left
			f.keep(engine.Dataset{Copies: 2})
		}, "note a1 as Dismissed; decommission a1"},
		"the one that was told before":    {func(f *fixture) { f.surplus("a1", "c1"); f.at("a1").Record.Standing = engine.Dismissed }, "decommission a1"},
		"nobody, if it is wanted again":   {func(f *fixture) { f.at("a1").Record.Standing = engine.Dismissed }, "note a1 as InSync"},
		"nobody, before new members join": {func(f *fixture) { f.surplus("c1"); f.vacant("d0"); f.silence("d0") }, ""},
		"nobody, while a member is down":  {func(f *fixture) { f.surplus("c1"); f.kill("a0") }, ""},
		"nobody that holds hints":         {func(f *fixture) { f.surplus("c1"); f.ring("c1").Hints = []engine.NodeID{"A0"} }, ""},
		"nobody, below the copies":        {func(f *fixture) { f.surplus("a1", "b1"); f.keep(engine.Dataset{Copies: 5}) }, ""},
	}.check(t, six, (*fixture).ops)
}

func TestWhatProvesThatAMemberHasLeft(t *testing.T) {
	start := func() *fixture {
		f := six()
		f.depart("c1")
		return f
	}
	const left = "note c1 as Left"
	table{
		"its word, and that of all others":       {asItIs, left},
		"theirs alone, if it was told to leave":  {func(f *fixture) { f.silence("c1") }, left},
		"the same, if it is wanted again":        {func(f *fixture) { f.at("c1").Surplus = false }, left},
		"not while one still lists it":           {func(f *fixture) { f.believe("c1", func(p *engine.Peer) { p.Phase = engine.Leaving }, "b0") }, ""},
		"not while one cannot be asked":          {func(f *fixture) { f.silence("b0") }, ""},
		"not theirs alone, if it was never told": {func(f *fixture) { f.silence("c1"); f.at("c1").Record.Standing = engine.InSync }, ""},
	}.check(t, start, (*fixture).ops)
	table{
		"it stays until that is on record": {asItIs, "Leave: c1 has yet to leave the ring"},
		"and then goes":                    {func(f *fixture) { f.at("c1").Record.Standing = engine.Left }, ""},
		"one that never joined goes":       {func(f *fixture) { f.vacant("c1") }, ""},
		"unless it has a place to fill":    {func(f *fixture) { f.vacant("c1"); f.loseVolume("c0") }, "LostNode: the node C0 at address…"},
	}.check(t, start, releasing("c1", engine.Leave))
}

func TestWhenAMemberMayRestart(t *testing.T) {
	remote := func(p *engine.Peer) { *p = engine.Peer{Phase: engine.Normal, Remote: true, Address: "far"} }
	table{
		"when all agree":                     {asItIs, ""},
		"not while another cannot be asked":  {func(f *fixture) { f.silence("c0") }, "Server: c0 does not answer: timeout"},
		"not while it cannot be asked":       {func(f *fixture) { f.silence("a0") }, "Server: a0 does not answer: timeout"},
		"not while another gives no view":    {func(f *fixture) { f.ring("c0").Peers = nil }, "Peers: c0 does not say which nodes it knows"},
		"not while another terminates":       {func(f *fixture) { f.at("c0").Terminating = true }, "Peers: c0 is terminating"},
		"not while one sees another down":    {func(f *fixture) { f.believe("c0", dead, "b0") }, "Peers: b0 sees c0 as down"},
		"not while it sees another down":     {func(f *fixture) { f.believe("c0", dead, "a0") }, "Peers: a0 sees c0 as down"},
		"not while one does not know all":    {func(f *fixture) { f.believe("c0", unlisted, "b0") }, "Peers: b0 does not know c0"},
		"not while one sees a move":          {func(f *fixture) { f.believe("c0", func(p *engine.Peer) { p.Phase = engine.Leaving }, "b0") }, "Peers: b0 sees c0 as Leaving"},
		"not while a place is empty":         {func(f *fixture) { f.loseVolume("c0") }, "LostNode: the node C0…"},
		"not while a remote node is down":    {func(f *fixture) { f.believe("x0", remote) }, "Peers: a0 sees the node X0 at far as down"},
		"not while schemas differ":           {func(f *fixture) { f.ring("c0").Schema = "other" }, "Schema: a0 and c0 disagree on the schema"},
		"though those of two releases do":    {func(f *fixture) { f.ring("c0").Schema, f.at("c0").Server.Release = "other", "next" }, ""},
		"not while another lacks writes":     {func(f *fixture) { f.ring("b0").Hints = []engine.NodeID{"C0"} }, "Hints: b0 still holds writes that c0 has missed"},
		"though it lacks some itself":        {func(f *fixture) { f.ring("b0").Hints = []engine.NodeID{"A0"} }, ""},
		"not while a chore is due":           {func(f *fixture) { f.chore("b0", engine.WhenWhole, true) }, "Chore: b0 has to sweep"},
		"unless that can wait":               {func(f *fixture) { f.chore("b0", engine.WhenIdle, true) }, ""},
		"not while it joins":                 {func(f *fixture) { f.ring("a0").Phase = engine.Joining }, "Join: a0 is joining the ring"},
		"if it holds nothing":                {func(f *fixture) { f.vacant("a0"); f.kill("b0") }, ""},
		"if most have given it up":           {func(f *fixture) { f.kill("a0"); f.silence("a0") }, ""},
		"not if only a minority can be read": {func(f *fixture) { f.kill("a0"); f.silence("a0"); f.silence("b0") }, "Server: a0…"},
	}.check(t, three, releasing("a0", engine.Restart))
}

func TestWhenAVolumeMayBeGivenUp(t *testing.T) {
	table{
		"when all agree":                 {asItIs, ""},
		"when its member is dead":        {func(f *fixture) { f.kill("a0") }, ""},
		"when its whole rack is":         {func(f *fixture) { f.kill("a0"); f.kill("a1") }, ""},
		"not while another rack is down": {func(f *fixture) { f.kill("a0"); f.kill("b1") }, "Server: b1…"},
		"not while it holds hints":       {func(f *fixture) { f.ring("a0").Hints = []engine.NodeID{"B0"} }, "Hints: a0…"},
		"not if it holds an only copy":   {func(f *fixture) { f.keep(engine.Dataset{Copies: 1}) }, "ReplicationFactor: a0 holds the only copy of part of orders"},
	}.check(t, six, func(f *fixture) string { return text(ring.Topology{}.Refillable(f.View, "a0")) })
}

func TestWhenAWholeRackMayBeDown(t *testing.T) {
	table{
		"with three copies in three racks": {asItIs, ""},
		"with five in four":                {func(f *fixture) { f.at("c1").Rack = "d"; f.keep(engine.Dataset{Copies: 5, ByRack: true}) }, ""},
		"not with five in three":           {func(f *fixture) { f.keep(engine.Dataset{Copies: 5, ByRack: true}) }, "ReplicationFactor: a rack may hold 3 of the 5 copies of orders, and a quorum can spare 2"},
		"not with two":                     {func(f *fixture) { f.keep(engine.Dataset{Copies: 2, ByRack: true}) }, "ReplicationFactor: a rack may hold 1 of the 2…"},
		"not with three in two":            {func(f *fixture) { f.Members = f.Members[:4] }, "ReplicationFactor: a rack may hold 2 of the 3…"},
		"not if racks are ignored":         {func(f *fixture) { f.keep(engine.Dataset{Copies: 3}) }, "ReplicationFactor: orders is replicated with no regard to racks"},
	}.check(t, six, func(f *fixture) string { return text(ring.Topology{}.RackAtOnce(f.View)) })
}

func TestWhenAChoreIsStarted(t *testing.T) {
	table{
		"at once, if it must be":      {func(f *fixture) { f.chore("a0", engine.AtOnce, false); f.vacant("a1"); f.kill("b0") }, "have a0 sweep"},
		"otherwise after joins":       {func(f *fixture) { f.chore("a0", engine.WhenWhole, false); f.vacant("a1"); f.silence("a1") }, ""},
		"on one member at a time":     {func(f *fixture) { f.chore("a0", engine.WhenWhole, false); f.chore("b0", engine.WhenWhole, false) }, "have a0 sweep"},
		"not while another's runs":    {func(f *fixture) { f.chore("a0", engine.WhenIdle, false); f.chore("b0", engine.WhenIdle, true) }, ""},
		"the more urgent first":       {func(f *fixture) { f.chore("a0", engine.WhenIdle, false); f.chore("b0", engine.WhenWhole, false) }, "have b0 sweep"},
		"and a taken address is left": {func(f *fixture) { f.ring("b0").Phase = engine.Displaced }, "recreate b0"},
	}.check(t, three, (*fixture).ops)
}

func TestHealth(t *testing.T) {
	assess := func(f *fixture) engine.Health { return ring.Topology{}.Assess(f.View) }
	table{
		"available with a rack down":      {func(f *fixture) { f.kill("a0"); f.kill("a1") }, ""},
		"available while peers hear them": {func(f *fixture) { f.silence("a0"); f.silence("b0") }, ""},
		"not with two racks down":         {func(f *fixture) { f.kill("a0"); f.kill("b1") }, "Quorum: part of orders has no quorum while b1 is down"},
	}.check(t, six, func(f *fixture) string { return text(assess(f).Unavailable) })
	table{
		"not stalled by a scale-in that fits": {func(f *fixture) { f.surplus("a1", "b1", "c1") }, ""},
		"stalled by too few members": {
			func(f *fixture) { f.surplus("a1", "b1"); f.keep(engine.Dataset{Copies: 5, Minor: true}) },
			"ReplicationFactor: spec.replicas: 4 members cannot hold the 5 copies of orders…",
		},
		"stalled by too few racks": {func(f *fixture) { f.surplus("c0", "c1") }, "ReplicationFactor: spec.racks: 2 racks cannot keep the 3 copies of orders apart…"},
		"stalled by a member taken out by hand": {func(f *fixture) {
			f.believe("a0", unlisted)
			f.ring("a0").Phase = engine.Vacant
		}, "NotInRing: a0…"},
	}.check(t, six, func(f *fixture) string { return text(assess(f).Stalled) })

	t.Run("a member that is cut off is blamed, and no other", func(t *testing.T) {
		g, f := NewWithT(t), three()
		f.believe("a0", dead, "b0", "c0")
		g.Expect(assess(f).Members).To(Equal(map[engine.ID]engine.MemberHealth{
			"a0": {Role: v1alpha1.RingMember, Wait: engine.Waitf(ring.Peers, "a0 is out of touch with most of the ring")},
			"b0": {Role: v1alpha1.RingMember}, "c0": {Role: v1alpha1.RingMember},
		}))
	})
}

func TestEditsThatDataForbids(t *testing.T) {
	was := v1alpha1.StatefulClusterSpec{Cassandra: v1alpha1.CassandraSpec{ClusterName: "shop"}, M3DB: v1alpha1.M3DBSpec{NumberOfShards: 64}}
	for field, edit := range map[string]func(*v1alpha1.StatefulClusterSpec){
		"spec.cassandra.clusterName": func(spec *v1alpha1.StatefulClusterSpec) { spec.Cassandra.ClusterName = "" },
		"spec.cassandra.datacenter":  func(spec *v1alpha1.StatefulClusterSpec) { spec.Cassandra.Datacenter = "east" },
		"spec.m3db.numberOfShards":   func(spec *v1alpha1.StatefulClusterSpec) { spec.M3DB.NumberOfShards = 128 },
	} {
		g, spec := NewWithT(t), was
		edit(&spec)
		g.Expect(ring.Topology{}.Admit(&spec, &was)).To(MatchError(HavePrefix(field + ": Forbidden")))
		g.Expect(ring.Topology{}.Admit(&spec, nil)).To(Succeed(), "there is no data yet")
	}
}
