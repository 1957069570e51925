package plan_test

import (
	"testing"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
	"holdfast.dev/holdfast/internal/topology/sharded"
)

// twoShards is two lone primaries. The StatefulSet of the first has just taken the revision "new", which followed "abandoned".
func twoShards() *fixture {
	f := rollingTo("v1")
	f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Shards, spec.Replicas = 2, 1 })
	f.Log.Head().Sequence, f.Log.Head().Started = 3, 3
	f.Log = revision.Log{f.Log[0], {Sequence: 2, Completed: 1, Revision: revisionOf("abandoned", "v1")}, f.Log[1]}
	half := engine.AllSlots().Lowest(engine.SlotCount / 2)
	nodes := map[engine.NodeID]engine.Node{"db-0-0": {At: "db-0-0", Epoch: 1, Slots: half}, "db-1-0": {At: "db-1-0", Epoch: 2, Slots: engine.AllSlots().Minus(half)}}
	for i, id := range []engine.ID{"db-0-0", "db-1-0"} {
		m := &f.Members[i]
		m.ID, m.Pod.Role, m.Pod.Lone, m.Record = id, v1alpha1.Primary, true, engine.Record{Epoch: 1, Standing: engine.Leading, Node: engine.NodeID(id)}
		m.Server = engine.Server{Contact: engine.Answered, Primary: true, Gossip: &engine.Gossip{Self: m.Record.Node, Serving: true, Nodes: nodes}}
	}
	f.Set.Replicas, f.Set.Lone = 1, true
	second := plan.Group{Name: "db-1", Set: new(*f.Set), Members: f.Members[1:2]}
	second.Set.Revision = "old"
	f.Topology, f.Members, f.others = sharded.Topology{}, f.Members[:1], []plan.Group{second}
	return f
}

func TestWhenARevisionReachesASecondGroup(t *testing.T) {
	reaches := []string{"set the StatefulSet db-1 to 1 of revision new"}
	fail := func(m *plan.Member) {
		m.Server, m.Pod = engine.Server{}, &plan.Pod{Marks: m.Pod.Marks, Stuck: true, Trouble: "it crashes"}
	}
	check(t, twoShards, map[string]situation{
		"not before it has been tried":    {func(*fixture) {}, []string{"evict db-0-0"}, map[int]engine.Reason{1: plan.WaitTurn}},
		"once a member runs it in health": {func(f *fixture) { f.update(0) }, reaches, nil},
		"not while it has taken a member down, even if that makes the others ail": {func(f *fixture) {
			f.update(0)
			fail(&f.Members[0])
			other := &f.others[0].Members[0]
			other.Pod.Revision, other.Pod.Role, other.Server.Gossip.Serving = "abandoned", "", false
		}, nil, nil},
		"at once, where a member cannot run as it is": {func(f *fixture) {
			f.update(0)
			fail(&f.Members[0])
			fail(&f.others[0].Members[0])
		}, reaches, nil},
	})
}
