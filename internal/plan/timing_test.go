package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// atTwo opens two hours after a fixture begins.
func atTwo(spec *v1alpha1.StatefulClusterSpec) {
	spec.Rollout.Windows = []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: "1h"}}
}

func soak(spec *v1alpha1.StatefulClusterSpec) { spec.Rollout.Soak = "1h" }

// waiting has a new target that has reached no pod or template.
func waiting(edit func(*v1alpha1.StatefulClusterSpec)) func() *fixture {
	return func() *fixture {
		f := rollingTo("v1")
		f.spec(edit)
		f.Set.Revision, f.Set.Restarting = "old", false
		return f
	}
}

func TestOutsideAWindow(t *testing.T) {
	check(t, waiting(atTwo), map[string]situation{
		"no pod goes, and a recreated one gets what it had": {func(*fixture) {}, nil, map[int]engine.Reason{2: plan.WaitWindow}},
		"the deadline does not run":                         {func(f *fixture) { f.after(time.Hour) }, nil, nil},
		"not even while an unchanged member is down": {func(f *fixture) {
			f.Members[2].Server = engine.Server{Contact: engine.Silent}
			f.after(time.Hour)
		}, nil, nil},
		"a changed member that is down is rolled back": {func(f *fixture) {
			f.update(2)
			f.strand(2, "crashed")
			f.after(overdue)
		}, []string{"append entry 3 (RolledBack, revision old)"}, nil},
		"the rollout begins when it opens": {func(f *fixture) { f.after(2 * time.Hour) }, []string{toNewTemplate}, nil},
		"a pod that cannot run is repaired": {func(f *fixture) {
			f.strand(2, "crashed")
			f.Set.Revision = "new"
		}, []string{"delete db-2"}, nil},
		"not one that is just waiting for a node, as after a drain": {func(f *fixture) {
			f.strand(2, "no node")
			f.Members[2].Pod.Created = f.Now
		}, nil, nil},
		"a switchover that ignores it takes no pod along": {func(f *fixture) { f.run(v1alpha1.StatefulTaskSpec{Action: v1alpha1.Switchover, IgnoreWindows: true}) },
			[]string{"route writes to db-1", "hand over from db-0 to db-1", "note db-1 as Leading in epoch 2", "have db-2 follow db-1"}, nil},
		"nor does a Replace": {func(f *fixture) {
			f.run(v1alpha1.StatefulTaskSpec{Action: v1alpha1.Replace, Member: "db-1", IgnoreWindows: true})
			f.Set.Revision = "new"
		}, []string{"discard the volume of db-1", "evict db-1"}, nil},
		"one that is only out of sync is not": {func(f *fixture) { f.unlink(2) }, nil, nil},
		"members still join": {func(f *fixture) { f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 4 }) },
			[]string{"set the StatefulSet db to 4 of revision old"}, nil},
		"a task can have it ignored": {func(f *fixture) { f.run(v1alpha1.StatefulTaskSpec{Action: v1alpha1.Restart, IgnoreWindows: true}) },
			[]string{toNewTemplate}, nil},
		"other tasks wait": {func(f *fixture) { f.run(v1alpha1.StatefulTaskSpec{Action: v1alpha1.Switchover}) }, nil, nil},
	})

	g, f := NewWithT(t), waiting(atTwo)()
	g.Expect(plan.Next(f.snapshot()).Status.WaitingUntil.Time).To(BeTemporally("==", f.Now.Add(2*time.Hour)))
	g.Expect(f.condition(v1alpha1.ConditionReconciling)).To(And(HaveField("Reason", "OutsideWindow"), HaveField("Message", ContainSubstring("02:00:00Z"))))
}

func TestDuringASoak(t *testing.T) {
	canary := func() *fixture {
		f := waiting(soak)()
		f.update(2)
		f.after(time.Second)
		return f
	}
	relapse := func(f *fixture) {
		f.after(time.Minute)
		f.Members[2].Pod.RunningSince = f.Now
		f.after(time.Minute)
		f.after(time.Second)
	}
	check(t, canary, map[string]situation{
		"the next pod waits, past the deadline": {func(f *fixture) { f.after(59 * time.Minute) }, nil, map[int]engine.Reason{1: plan.WaitSoak}},
		"and then goes":                         {func(f *fixture) { f.after(time.Hour) }, []string{toNewTemplate}, nil},
		"with no second soak": {func(f *fixture) {
			f.after(time.Hour)
			f.after(0)
			f.update(1)
			f.unlink(1)
			f.after(0)
		}, []string{toNewTemplate}, nil},
		"a canary that restarts begins again": {func(f *fixture) {
			relapse(f)
			f.after(59 * time.Minute)
		}, nil, map[int]engine.Reason{1: plan.WaitSoak}},
		"and fails the third time": {func(f *fixture) {
			relapse(f)
			relapse(f)
			relapse(f)
		}, []string{"append entry 3 (RolledBack, revision old)"}, nil},
		"one that cannot be asked begins again, and does not fail": {func(f *fixture) {
			for range 4 {
				seen := f.Members[2].Server
				f.Members[2].Server = engine.Server{Contact: engine.Silent}
				f.after(time.Second)
				f.Members[2].Server = seen
				f.after(30 * time.Minute)
			}
		}, nil, map[int]engine.Reason{1: plan.WaitSoak}},
		"a node's clock that is ahead is no restart": {func(f *fixture) {
			f.Cluster.Status.Canary, f.Members[2].Pod.RunningSince = nil, f.Now.Add(time.Minute)
			for range 9 {
				f.after(time.Second)
			}
		}, nil, map[int]engine.Reason{1: plan.WaitSoak}},
		"a lost status begins it again": {func(f *fixture) {
			f.after(time.Hour)
			f.Cluster.Status = v1alpha1.StatefulClusterStatus{}
		}, nil, map[int]engine.Reason{1: plan.WaitSoak}},
	})
}

func TestTheFleetsSlots(t *testing.T) {
	const taking = toNewTemplate + ", with a slot"
	for name, test := range map[string]struct {
		given func(*fixture)
		ops   []string
		stake plan.Stake
	}{
		"one is taken with the template": {func(*fixture) {}, []string{taking}, plan.Stake{Restarting: true}},
		"with none free, nothing moves":  {func(f *fixture) { f.Fleet.Restarting = 1 }, nil, plan.Stake{AwaitsSlot: true}},
		"nor before the fleet is known":  {func(f *fixture) { f.Fleet.Slots = 0 }, nil, plan.Stake{AwaitsSlot: true}},
		"no pod goes until it is stored": {func(f *fixture) { f.Set.Revision = "new" }, []string{taking}, plan.Stake{Restarting: true}},
		"one that is stored is found by the next operator": {func(f *fixture) { f.Set.Revision, f.Set.Restarting, f.Fleet.Slots = "new", true, 0 },
			[]string{"evict db-2"}, plan.Stake{Restarting: true}},
		"it is kept until the last pod is back": {func(f *fixture) {
			f.update(0, 1, 2)
			f.unlink(2)
			f.Set.Revision, f.Set.Restarting = "new", true
		}, nil, plan.Stake{Restarting: true}},
		"and then given back": {func(f *fixture) {
			f.update(0, 1, 2)
			f.Set.Revision, f.Set.Restarting = "new", true
		}, []string{toNewTemplate}, plan.Stake{Restarting: true}},
		"a paused cluster takes none": {func(f *fixture) { f.spec(pause) }, nil, plan.Stake{}},
		"a repair needs none": {func(f *fixture) {
			f.strand(2, "crashed")
			f.Set.Revision, f.Fleet.Restarting = "new", 1
		}, []string{"delete db-2"}, plan.Stake{AwaitsSlot: true}},
		"nor does a rollback": {func(f *fixture) {
			f.update(2)
			f.Log, f.Fleet.Restarting = append(f.Log, f.Log.RollBack("it failed")), 1
		}, []string{"evict db-2"}, plan.Stake{}},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), waiting(func(*v1alpha1.StatefulClusterSpec) {})()
			test.given(f)
			g.Expect(f.allOps()).To(Equal(test.ops))
			g.Expect(plan.Next(f.snapshot()).Stake).To(Equal(test.stake))
		})
	}
}

func TestAnOperatorChangeIsAppliedUnasked(t *testing.T) {
	applying := []string{"append entry 2 (HeldChangesApplied, revision new)"}
	trials := func(begun, passed, failed int) func(*fixture) {
		return func(f *fixture) {
			f.Fleet.Trials = map[revision.Outcome][]string{
				revision.Begun: make([]string, begun), revision.Passed: make([]string, passed), revision.Failed: make([]string, failed),
			}
		}
	}
	check(t, func() *fixture {
		f := atRest()
		f.Fleet.Slots, f.Decision.Unasked = 2, &revision.Entry{Sequence: 2, Cause: revision.HeldApplied, Revision: revisionOf("new", "v1")}
		return f
	}, map[string]situation{
		"on one cluster first":       {trials(0, 0, 0), applying, nil},
		"which goes alone":           {trials(1, 0, 0), nil, nil},
		"then on others":             {trials(1, 1, 0), applying, nil},
		"as many as there are slots": {trials(2, 1, 0), nil, nil},
		"on none once it has failed": {trials(0, 5, 1), nil, nil},
		"not first on one that ails": {func(f *fixture) { f.unlink(2) }, nil, nil},
		"beside the first on one that has never run": {func(f *fixture) {
			trials(1, 0, 0)(f)
			f.Log.Head().Completed = 0
		}, applying, nil},
		"not on a cluster that is paused": {func(f *fixture) { f.spec(pause) }, nil, nil},
		"nor outside its window":          {func(f *fixture) { f.spec(atTwo) }, nil, nil},
	})
}
