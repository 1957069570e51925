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

const overdue = 11 * time.Minute

func pause(spec *v1alpha1.StatefulClusterSpec) { spec.Rollout.Paused = true }

type situation struct {
	given func(*fixture)
	ops   []string
	// waits is what some of the members wait for, by ordinal.
	waits map[int]engine.Reason
}

func check(t *testing.T, start func() *fixture, situations map[string]situation) {
	t.Helper()
	for name, s := range situations {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), start()
			s.given(f)
			g.Expect(f.ops()).To(Equal(s.ops))
			for ordinal, reason := range s.waits {
				g.Expect(plan.Next(f.snapshot()).Status.Members[ordinal].WaitingFor).To(BeEquivalentTo(reason))
			}
		})
	}
}

func TestWhichPodGoesNext(t *testing.T) {
	check(t, func() *fixture { return rollingTo("v1") }, map[string]situation{
		"one replica, by eviction":      {func(*fixture) {}, []string{"evict db-2"}, map[int]engine.Reason{1: plan.WaitTurn, 2: plan.WaitBudget}},
		"not one that is there already": {func(f *fixture) { f.update(2) }, []string{"evict db-1"}, nil},
		"the primary last, after a handover": {func(f *fixture) { f.update(1, 2) },
			[]string{"route writes to db-1", "hand over from db-0 to db-1", "note db-1 as Leading in epoch 2", "have db-2 follow db-1"},
			map[int]engine.Reason{0: plan.WaitHandover}},
		"not the primary while a replica is outdated, even one that may not go": {func(f *fixture) {
			f.update(2)
			f.Members[1].Server.Loading = true
		}, nil, map[int]engine.Reason{0: plan.WaitReplicas}},
		"the primary first, if it is not ready": {func(f *fixture) { f.Members[0].Pod.Ready = false },
			[]string{"route writes to db-1", "hand over from db-0 to db-1", "note db-1 as Leading in epoch 2", "have db-2 follow db-1"}, nil},
		"no handover straight after one has failed": {func(f *fixture) {
			f.update(1, 2)
			f.HandoverFailed = f.Now.Add(-time.Second)
		}, nil, map[int]engine.Reason{0: plan.WaitHandover}},
		"none until the StatefulSet's controller has seen the template": {func(f *fixture) { f.Set.Observed = false }, nil, map[int]engine.Reason{2: plan.WaitTemplate}},
		"none while another is terminating, not even one that has no copy": {func(f *fixture) {
			f.Members[2].Pod.Terminating = true
			f.unlink(1)
		}, nil, map[int]engine.Reason{0: plan.WaitTurn}},
		"none while an updated pod is in sync and not ready": {func(f *fixture) {
			f.update(2)
			f.Members[2].Pod.Ready = false
		}, nil, map[int]engine.Reason{1: plan.WaitOthersHealthy, 2: plan.WaitReadiness}},
		"none while a member cannot be read": {func(f *fixture) { f.Members[2].Server = engine.Server{Contact: engine.Silent} },
			nil, map[int]engine.Reason{1: plan.WaitOthersHealthy, 2: engine.WaitServer}},
		"none while roles are settling": {func(f *fixture) { f.Members[1].Server.Fenced = false }, []string{"fence db-1"}, map[int]engine.Reason{2: plan.WaitRoles}},
		"none while a Secret cannot be read": {func(f *fixture) { f.Secrets = map[string]plan.Problem{"db-auth": {Message: "timed out"}} },
			nil, map[int]engine.Reason{2: plan.WaitSecret}},
		"none while members are leaving": {func(f *fixture) {
			f.Members = append(f.Members, plan.Member{ID: "db-3", Pod: &plan.Pod{Terminating: true}, Record: engine.Record{Standing: engine.Left}})
		}, nil, map[int]engine.Reason{2: plan.WaitScaleIn}},
		"one with no copy before one in sync": {func(f *fixture) { f.unlink(1) }, []string{"delete db-1"}, nil},
		"not one with no copy, while the revision has another down": {func(f *fixture) {
			f.update(2)
			f.strand(2, "no room")
			f.unlink(1)
		}, nil, nil},
		"all that serve nothing, at once and with no primary": {func(f *fixture) {
			f.strand(1, "no room")
			f.strand(2, "no room")
			f.Members[0].Server = engine.Server{Contact: engine.Silent}
		}, []string{"delete db-2", "delete db-1"}, nil},
		"one that runs and never listens": {func(f *fixture) {
			f.unlink(2)
			f.Members[2].Server, f.Now = engine.Server{}, f.Now.Add(time.Minute)
		}, []string{"delete db-2"}, nil},
		"not one that has only just started": {func(f *fixture) {
			f.unlink(2)
			f.Members[2].Server = engine.Server{}
		}, nil, nil},
		"not one that is loading": {func(f *fixture) {
			f.unlink(2)
			f.Members[2].Server.Loading = true
		}, nil, map[int]engine.Reason{2: engine.WaitDataLoaded}},
		"none for a revision whose pods are the same": {func(f *fixture) { f.Log.Head().Revision.Content = f.Log[0].Revision.Content }, []string{
			`mark db-0 as role "Primary", revision new`, `mark db-1 as role "Replica", revision new`, `mark db-2 as role "Replica", revision new`,
		}, nil},
	})
}

func TestWhatARecreatedPodWouldGet(t *testing.T) {
	const toOld, toNew = "set the StatefulSet db to 3 of revision old", "set the StatefulSet db to 3 of revision new"
	check(t, func() *fixture { return rollingTo("v2") }, map[string]situation{
		"the target, before any pod goes": {func(f *fixture) { f.Set.Revision = "old" }, []string{toNew}, nil},
		"not a target whose dry run is refused": {func(f *fixture) {
			f.Set.Revision, f.Refusal = "old", &plan.Problem{Message: "forbidden"}
		}, nil, map[int]engine.Reason{2: plan.WaitTemplate}},
		"the completed revision during a pause": {func(f *fixture) { f.spec(pause) }, []string{toOld}, map[int]engine.Reason{2: plan.WaitResume}},
		"the target still, for a pod that was being replaced as the pause began": {func(f *fixture) {
			f.spec(pause)
			f.Members[2].Pod.Terminating = true
		}, nil, nil},
		"a new image that has opened data, even during a pause": {func(f *fixture) {
			f.spec(pause)
			f.update(2)
		}, nil, map[int]engine.Reason{1: plan.WaitResume}},
		"what its siblings run, for a member that joins during a pause": {func(f *fixture) {
			f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas, spec.Rollout.Paused = 4, true })
			f.Set.Revision = "old"
		}, []string{"set the StatefulSet db to 4 of revision old"}, nil},
		"the target, where the same edit adds members": {func(f *fixture) {
			f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 4 })
			f.Set.Revision = "old"
		}, []string{"set the StatefulSet db to 4 of revision new"}, nil},
	})
}

func TestARolloutThatMakesNoProgress(t *testing.T) {
	const rollBack = "append entry 3 (RolledBack, revision old)"
	stuck := func() *fixture {
		f := rollingTo("v2")
		f.strand(2, "no room")
		f.Members[2].Pod.Revision, f.Members[2].Pod.Started = "new", false
		return f
	}
	check(t, stuck, map[string]situation{
		"waits for its deadline": {func(f *fixture) { f.after(9 * time.Minute) }, nil, nil},
		"then rolls back":        {func(f *fixture) { f.after(overdue) }, []string{rollBack}, nil},
		"halts if its image has opened a volume": {func(f *fixture) {
			f.update(2)
			f.after(overdue)
		}, []string{"append entry 3 (Halted, revision new)"}, nil},
		"touches no pod once halted": {func(f *fixture) {
			f.update(2)
			f.Log = append(f.Log, f.Log.Halt("it crashed"))
			f.strand(1, "out of memory")
			f.after(overdue)
		}, nil, map[int]engine.Reason{0: plan.WaitRetry}},
		"gets a moment from an operator that has been away": {func(f *fixture) {
			f.after(overdue)
			f.Operator.Since = f.Now
		}, nil, nil},
		"has a whole deadline again after a pause": {func(f *fixture) {
			f.spec(pause)
			f.after(overdue)
			f.Cluster.Spec.Rollout.Paused = false
		}, nil, nil},
		"goes on while a transfer sets new marks": {func(f *fixture) {
			f.after(overdue)
			f.Members[2].Server.Transfer = 1
		}, nil, nil},
		"does not count a transfer that starts over": {func(f *fixture) {
			f.Members[2].Server.Transfer = 9
			f.after(overdue)
			f.Members[2].Server.Transfer = 8
		}, []string{rollBack}, nil},
		"is only reported where it is a plain restart, which going back would only repeat": {func(f *fixture) {
			f.Log.Head().Revision.Content, f.Log.Head().Revision.Restarts = f.Log[0].Revision.Content, 1
			f.after(overdue)
		}, nil, nil},
		"is only reported once its revision has completed": {func(f *fixture) {
			f.update(0, 1, 2)
			f.Log = append(f.Log, f.Log.Complete())
			f.after(overdue)
		}, nil, nil},
	})
}

func TestGoingBackFromAnImageThatHasOpenedAVolume(t *testing.T) {
	reverted := func() *fixture {
		f := rollingTo("v2")
		f.update(2)
		f.strand(2, "crashed")
		back := *f.Log[0]
		back.Sequence, back.Reverted = 3, true
		f.Log = append(f.Log, &back)
		return f
	}
	check(t, reverted, map[string]situation{
		"gives that member a new volume first":            {func(*fixture) {}, []string{"discard the volume of db-2"}, nil},
		"then the old image":                              {func(f *fixture) { f.Members[2].Claim.Deleting = true }, []string{"set the StatefulSet db to 3 of revision old"}, nil},
		"keeps the pod until its volume is discarded":     {func(f *fixture) { f.Set.Revision = "old" }, []string{"discard the volume of db-2"}, nil},
		"discards nothing that the primary cannot refill": {func(f *fixture) { f.update(0) }, nil, map[int]engine.Reason{0: plan.WaitRefill}},
	})
}

func TestScalingAndVolumes(t *testing.T) {
	const toTwo = "set the StatefulSet db to 2 of revision old"
	shrink := func(f *fixture) {
		f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 1 })
		for i := range f.Members {
			f.Members[i].Server.Fenced = false
		}
	}
	grow := func(f *fixture) { f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Storage.Size = "2Gi" }) }
	check(t, atRest, map[string]situation{
		"nothing is written at rest":  {func(*fixture) {}, nil, nil},
		"members leave one at a time": {shrink, []string{"note db-2 as Left in epoch 1", toTwo}, nil},
		"and during a pause too": {func(f *fixture) {
			shrink(f)
			f.spec(pause)
		}, []string{"note db-2 as Left in epoch 1", toTwo}, nil},
		"every member comes up before the surplus leaves": {func(f *fixture) {
			shrink(f)
			f.Set = nil
			for i := range f.Members {
				f.Members[i].Pod, f.Members[i].Server = nil, engine.Server{}
			}
		}, []string{"set the StatefulSet db to 3 of revision old"}, nil},
		"a volume with no record comes up before it leaves": {func(f *fixture) {
			shrink(f)
			for i := range f.Members {
				m := &f.Members[i]
				m.Record, m.Server, m.Pod.Ready, m.Pod.RunningSince = engine.Record{}, engine.Server{}, false, time.Time{}
			}
		}, nil, nil},
		"nobody leaves the data to a member whose claim is being deleted": {func(f *fixture) {
			shrink(f)
			f.Members[0].Claim.Deleting, f.Members[1].Claim.Deleting = true, true
		}, []string{"route writes to db-2", "hand over from db-0 to db-2", "note db-2 as Leading in epoch 2", "have db-1 follow db-2"},
			map[int]engine.Reason{2: plan.WaitRefill}},
		"the only copy is not restarted for the sake of its deleted claim": {func(f *fixture) {
			shrink(f)
			f.Members, f.Set.Replicas, f.Set.Lone = f.Members[:1], 1, true
			f.Members[0].Claim.Deleting, f.Members[0].Pod.Lone = true, true
		}, nil, nil},
		"a stray claim is no member": {func(f *fixture) {
			f.Members = append(f.Members, plan.Member{ID: "db-3"}, plan.Member{ID: "db-4", Claim: &plan.Claim{}})
		}, nil, nil},
		"an edit gets past a name that is taken": {func(f *fixture) {
			f.Taken = "NetworkPolicy db"
			f.propose(func(spec *v1alpha1.StatefulClusterSpec) { spec.NetworkPolicy.Disabled = true })
		}, []string{"append entry 2 (SpecObserved, revision old)"}, nil},
		"scaling the StatefulSet by hand is undone": {func(f *fixture) { f.Set.Replicas, f.Set.Edited = 9, true }, []string{"set the StatefulSet db to 3 of revision old"}, nil},
		"claims grow first":                         {grow, []string{"resize the volume of db-0 to 2Gi", "resize the volume of db-1 to 2Gi", "resize the volume of db-2 to 2Gi"}, nil},
		"then the StatefulSet is made again, without its pods": {func(f *fixture) {
			grow(f)
			for _, m := range f.Members {
				m.Claim.Bytes = 2 * gibibyte
			}
		}, []string{"remove the StatefulSet db from its pods"}, nil},
		"a Secret is not generated again under running servers": {func(f *fixture) {
			f.Secrets = map[string]plan.Problem{"db-auth": {Absent: true, Lasting: true}}
		}, nil, nil},
	})
}

func TestAFailoverGoesOnWhateverElseIsStopped(t *testing.T) {
	for name, stop := range map[string]func(*fixture){
		"paused":        func(f *fixture) { f.spec(pause) },
		"halted":        func(f *fixture) { f.Log = append(f.Log, f.Log.Halt("it crashed")) },
		"newer format":  func(f *fixture) { f.Log.Head().Foreign = true },
		"unknown field": func(f *fixture) { f.UnknownFields = "spec.shards" },
		"name taken":    func(f *fixture) { f.Taken = "Service db-read" },
		"invalid spec":  func(f *fixture) { f.Decision = revision.Decision{Invalid: errInvalid} },
	} {
		t.Run(name, func(t *testing.T) {
			f := rollingTo("v1")
			stop(f)
			f.Members[0].Server, f.Members[1].Server.Linked, f.Members[2].Server.Linked = engine.Server{}, false, false

			NewWithT(t).Expect(f.ops()).To(And(ContainElement("promote db-1"), Not(ContainElement(HavePrefix("evict")))))
		})
	}
}
