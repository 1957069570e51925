package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/topology/ring"
)

// threeRacks is a ring of three racks of two. The StatefulSet of the first has just taken the revision "new".
func threeRacks() *fixture {
	f, racks := rollingTo("v1"), []v1alpha1.Rack{{Name: "a", Zone: "1"}, {Name: "b", Zone: "2"}, {Name: "c", Zone: "3"}}
	f.spec(func(spec *v1alpha1.StatefulClusterSpec) {
		spec.Engine, spec.Racks, spec.Replicas = v1alpha1.Cassandra, racks, 2
	})
	peers, datasets := map[engine.NodeID]engine.Peer{}, []engine.Dataset{{Name: "orders", Copies: 3, ByRack: true}}
	for _, rack := range racks {
		g := plan.Group{Name: "db-" + rack.Name, Set: new(*f.Set)}
		g.Set.Revision, g.Set.Replicas, g.Set.Rack = "old", 2, rack
		for i, m := range f.Members[:2] {
			m.ID, m.Pod, m.Claim = plan.MemberID(g.Name, i), new(*m.Pod), new(*m.Claim)
			m.Pod.Role, m.Record = v1alpha1.RingMember, engine.Record{Standing: engine.InSync, Node: engine.NodeID(m.ID)}
			m.Server = engine.Server{Contact: engine.Answered, Ring: &engine.Ring{Self: m.Record.Node, Phase: engine.Normal, Peers: peers, Datasets: datasets}}
			peers[m.Record.Node], g.Members = engine.Peer{Phase: engine.Normal, Liveness: engine.Alive, Rack: rack.Name}, append(g.Members, m)
		}
		f.others = append(f.others, g)
	}
	f.Topology, f.Set, f.Members, f.others = ring.Topology{}, f.others[0].Set, f.others[0].Members, f.others[1:]
	f.Set.Revision = "new"
	return f
}

func byRacks(spec *v1alpha1.StatefulClusterSpec) { spec.Rollout.Step = v1alpha1.StepRack }

func (f *fixture) secondRacksTurn() {
	f.update(0, 1)
	f.others[0].Set.Revision = "new"
}

func TestRacksRollOneAfterAnother(t *testing.T) {
	check(t, threeRacks, map[string]situation{
		"one pod of the first rack goes":   {func(*fixture) {}, []string{"evict db-a-1"}, map[int]engine.Reason{0: plan.WaitTurn, 3: plan.WaitTurn}},
		"then the other":                   {func(f *fixture) { f.update(1) }, []string{"evict db-a-0"}, nil},
		"then the next gets the template":  {func(f *fixture) { f.update(0, 1) }, []string{"set the StatefulSet db-b to 2 of revision new"}, nil},
		"and a pod of it goes":             {(*fixture).secondRacksTurn, []string{"evict db-b-1"}, nil},
		"not before the first has settled": {func(f *fixture) { f.update(0, 1); f.Members[0].Pod.Ready = false }, nil, nil},
		"not while any status lags":        {func(f *fixture) { f.secondRacksTurn(); f.Set.Observed = false }, nil, nil},
		"not while a pod of another rack is drained": {
			func(f *fixture) { f.others[1].Members[0].Pod.Terminating = true }, nil, map[int]engine.Reason{1: plan.WaitTurn},
		},
		"a rack that has begun is finished first": {func(f *fixture) {
			f.update(1)
			f.others[1].Set.Revision, f.others[1].Members[0].Pod.Revision = "new", "new"
			f.Members[0].Server.Ring.Hints = []engine.NodeID{"db-c-1"} // which holds back every member but that one
		}, nil, map[int]engine.Reason{0: ring.Hints, 5: plan.WaitTurn}},
		"a pod that crashes in a later rack is left alone": {func(f *fixture) {
			f.update(1)
			m := &f.others[1].Members[0]
			m.Server, m.Pod = engine.Server{}, &plan.Pod{Marks: m.Pod.Marks, Created: f.Now, Stuck: true, Trouble: "it crashes"}
		}, nil, map[int]engine.Reason{0: plan.WaitOthersHealthy}},
		"step: Rack evicts one pod, and deletes the rest": {func(f *fixture) { f.spec(byRacks) }, []string{"evict db-a-1", "delete db-a-0"}, nil},
		"but a canary goes alone": {func(f *fixture) {
			f.spec(func(spec *v1alpha1.StatefulClusterSpec) { byRacks(spec); spec.Rollout.Soak = "1m" })
		}, []string{"evict db-a-1"}, nil},
	})
}

func TestARackThatQuorumNeedsGoesPodByPodAndSaysWhy(t *testing.T) {
	g, f := NewWithT(t), threeRacks()
	f.spec(byRacks)
	f.Members[0].Server.Ring.Datasets[0].ByRack = false

	g.Expect(f.ops()).To(Equal([]string{"evict db-a-1"}))
	g.Expect(f.condition(v1alpha1.ConditionReady).Message).To(HaveSuffix("pods go one at a time: orders is replicated with no regard to racks"))
}

func TestAnUnreadableMemberStopsTheRollAndIsNamed(t *testing.T) {
	g, f := NewWithT(t), threeRacks()
	f.others[1].Members[1].Server = engine.Server{Contact: engine.Silent, Error: "timeout"}

	g.Expect(f.ops()).To(BeEmpty())
	g.Expect(f.condition(v1alpha1.ConditionReady).Message).To(Equal("db-c-1 does not answer: timeout"))
}

func TestTheVolumeOfAMemberThatHasLeftIsNeverUsedAgain(t *testing.T) {
	left := func() *fixture {
		f := threeRacks()
		f.Log, f.Set.Revision = f.Log[:1], "old"
		f.Set.Restarting, f.others[0].Set.Restarting, f.others[1].Set.Restarting = false, false, false
		f.spec(func(*v1alpha1.StatefulClusterSpec) {})
		m := &f.Members[1]
		delete(m.Server.Ring.Peers, m.Record.Node)
		m.Record.Standing, m.Server.Ring = engine.Left, &engine.Ring{Phase: engine.Departed}
		return f
	}
	check(t, left, map[string]situation{
		"it goes though the member is wanted again": {func(*fixture) {}, []string{"discard the volume of db-a-1"}, nil},
		"and the pod after it, with no slot":        {func(f *fixture) { f.Members[1].Claim.Deleting, f.Fleet.Restarting = true, 1 }, []string{"delete db-a-1"}, nil},
	})
}

func TestEditsThatARingRefuses(t *testing.T) {
	for message, edit := range map[string]func(*v1alpha1.StatefulClusterSpec){
		"spec.racks[0].zone: Forbidden": func(spec *v1alpha1.StatefulClusterSpec) { spec.Racks = []v1alpha1.Rack{{Name: "a", Zone: "2"}} },
		"spec.racks: Forbidden":         func(spec *v1alpha1.StatefulClusterSpec) { spec.Racks = nil },
		"spec.racks: Invalid value": func(spec *v1alpha1.StatefulClusterSpec) {
			spec.Racks, spec.Replicas = append(spec.Racks, v1alpha1.Rack{Name: "d"}), 100
		},
		"spec.cassandra.datacenter: Forbidden": func(spec *v1alpha1.StatefulClusterSpec) { spec.Cassandra.Datacenter = "east" },
		"spec.storage.ephemeral: Forbidden: a": func(spec *v1alpha1.StatefulClusterSpec) { spec.Storage = v1alpha1.Storage{Ephemeral: true} },
	} {
		f := threeRacks()
		f.propose(edit)
		NewWithT(t).Expect(f.condition(v1alpha1.ConditionStalled).Message).To(HavePrefix(message))
	}
}

func TestOnlyARingHasRacks(t *testing.T) {
	for message, edit := range map[string]func(*v1alpha1.StatefulClusterSpec){
		"spec.racks: Forbidden: Valkey runs without racks":        func(spec *v1alpha1.StatefulClusterSpec) { spec.Racks = []v1alpha1.Rack{{Name: "a"}} },
		"spec.rollout.step: Forbidden: Valkey runs without racks": byRacks,
	} {
		f := atRest()
		f.propose(edit)
		NewWithT(t).Expect(f.condition(v1alpha1.ConditionStalled).Message).To(Equal(message))
	}
}

func TestAnEditOfTheEngineIsCheckedAgainstTheNewOne(t *testing.T) {
	f := atRest()
	f.AskedTopology = ring.Topology{}
	f.propose(func(spec *v1alpha1.StatefulClusterSpec) {
		spec.Engine, spec.Storage = v1alpha1.Cassandra, v1alpha1.Storage{Ephemeral: true}
	})
	NewWithT(t).Expect(f.condition(v1alpha1.ConditionStalled).Message).To(ContainSubstring("a member of a ring needs a volume"))
}
