package plan_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

type args = map[string]v1alpha1.Arg

var word = engine.Param{Pattern: regexp.MustCompile(`^\w+$`), Want: "a word"}

// maintained gives the fixture's engine some maintenance.
func (f *fixture) maintained() *fixture {
	source := word
	source.Required = true
	f.Maintenance = engine.Maintenance{v1alpha1.Repair: {"keyspace": word}, v1alpha1.Rebuild: {"source": source}}
	return f
}

// repair starts a task, and stores its first turn.
func (f *fixture) repair(member string) *v1alpha1.StatefulTask {
	task := f.maintained().run(taskSpec{Action: v1alpha1.Repair, Member: member, Args: args{"keyspace": "shop"}})
	f.storeTasks()
	return task
}

func (f *fixture) storeTasks() {
	statuses := plan.Next(f.snapshot()).Tasks
	for _, task := range f.Tasks {
		task.Status = statuses[task.Name]
	}
}

// job has a member tell of its part of the first task.
func (f *fixture) job(ordinal int, state engine.JobState, message string) {
	f.Members[ordinal].Server.Job = engine.JobStatus{ID: engine.JobID(f.Tasks[0].UID), State: state, Message: message}
}

// restartServer has the first member come back and know of no job.
func (f *fixture) restartServer() {
	server := &f.Members[0].Server
	server.Process, server.Job = server.Process+"+", engine.JobStatus{}
}

func stands(reason engine.Reason, message string) types.GomegaMatcher {
	return And(HaveField("Reason", string(reason)), HaveField("Message", ContainSubstring(message)))
}

func TestMaintenanceTakesOnlyWhatTheEngineNames(t *testing.T) {
	for says, spec := range map[string]taskSpec{
		`spec.action: Invalid value: "Flush": Valkey has only the actions`: {Action: v1alpha1.Flush},
		`spec.args[table]: Forbidden: Repair takes the args ["keyspace"]`:  {Action: v1alpha1.Repair, Args: args{"table": "t"}},
		`spec.args[keyspace]: Invalid value: "a b": must be a word`:        {Action: v1alpha1.Repair, Args: args{"keyspace": "a b"}},
		`spec.args[keyspace]: Too long`:                                    {Action: v1alpha1.Repair, Args: args{"keyspace": v1alpha1.Arg(strings.Repeat("a", 1025))}},
		`spec.args[source]: Required value: Rebuild needs a word`:          {Action: v1alpha1.Rebuild},
		`spec.member: Invalid value: "db-3"`:                               {Action: v1alpha1.Repair, Member: "db-3"},
	} {
		g, f := NewWithT(t), atRest().maintained()
		g.Expect(f.standing(f.ask(spec))).To(stands(plan.InvalidSpec, says))
		g.Expect(f.ops()).To(BeEmpty())
	}
}

func TestMaintenanceGoesMemberByMemberAndStoresEachTurnFirst(t *testing.T) {
	g, f := NewWithT(t), atRest().maintained()
	task := f.run(taskSpec{Action: v1alpha1.Repair, Args: args{"keyspace": "shop"}})
	for i, m := range f.Members {
		g.Expect(f.ops()).To(BeEmpty())
		f.storeTasks()
		g.Expect(plan.Next(f.snapshot()).Actions).To(HaveExactElements(HaveField("Ops", HaveExactElements(engine.StartJob{
			Member: m.ID, Job: engine.Job{ID: engine.JobID(task.UID), Task: task.Name, Action: v1alpha1.Repair, Args: args{"keyspace": "shop"}},
		}))))
		g.Expect(f.condition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionTrue))

		f.job(i, engine.JobRunning, "42%")
		g.Expect(plan.Next(f.snapshot()).Recheck).To(BeNumerically("<", time.Second))
		f.after(24 * time.Hour)
		g.Expect(f.ops()).To(BeEmpty())
		g.Expect(f.standing(task)).To(stands(plan.Running, "Repair is running on "+string(m.ID)+": 42%"))
		g.Expect(f.condition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionTrue))
		f.job(i, engine.JobSucceeded, "")
		f.storeTasks()
	}
	g.Expect(f.standing(task)).To(stands(plan.Succeeded, "every member"))
	g.Expect(task.Status.Maintenance).To(Equal(&v1alpha1.MaintenanceStatus{Progress: "3/3", Done: []string{"db-0", "db-1", "db-2"}}))
}

func TestAJob(t *testing.T) {
	start := func(member string) []string { return []string{"start Repair on " + member} }
	for name, test := range map[string]struct {
		given  func(*fixture)
		ops    []string
		reason engine.Reason
		says   string
	}{
		"starts while the cluster is paused": {func(f *fixture) { f.spec(pause) }, start("db-0"), plan.Running, "db-0"},
		"starts outside the windows": {func(f *fixture) {
			f.spec(func(spec *v1alpha1.StatefulClusterSpec) {
				spec.Rollout.Windows = []v1alpha1.Window{{Schedule: "0 12 * * *", Duration: "1h"}}
			})
		}, start("db-0"), plan.Running, "db-0"},
		"leaves held changes held":             {func(f *fixture) { f.Decision.Held = &revision.Held{ID: "new"} }, start("db-0"), plan.Running, "db-0"},
		"waits for every member to be healthy": {func(f *fixture) { f.unlink(2) }, nil, plan.Running, "db-2"},
		"waits for another job": {func(f *fixture) {
			f.Members[2].Server.Job = engine.JobStatus{ID: "other", State: engine.JobRunning}
		}, nil, plan.Running, "db-2 is busy"},
		"waits for a chore": {func(f *fixture) {
			f.Members[1].Server.Ring = &engine.Ring{Chores: []engine.Chore{{Running: true}}}
		}, nil, plan.Running, "db-1 is busy"},
		"is not taken for done by another's result": {func(f *fixture) {
			f.Members[0].Server.Job = engine.JobStatus{ID: "other", State: engine.JobSucceeded}
		}, start("db-0"), plan.Running, "db-0"},
		"starts again on a member that has restarted": {func(f *fixture) {
			f.job(0, engine.JobRunning, "")
			f.after(overdue)
			f.restartServer()
			f.storeTasks()
		}, start("db-0"), plan.Running, "db-0"},
		"is not done twice by a member that restarts afterwards": {func(f *fixture) {
			f.job(0, engine.JobSucceeded, "")
			f.storeTasks()
			f.restartServer()
			f.storeTasks()
		}, start("db-1"), plan.Running, "db-1"},
		"is given up on a member that restarts each time": {func(f *fixture) {
			for range 2 {
				f.restartServer()
				f.storeTasks()
			}
			f.restartServer()
		}, nil, plan.JobFailed, "db-0, which restarted during each of 3 attempts"},
		"fails its task": {func(f *fixture) { f.job(0, engine.JobFailed, "no space left") }, nil, plan.JobFailed, "Repair failed on db-0: no space left"},
		"fails its task if it never starts": {func(f *fixture) {
			f.Setback = &plan.Problem{Message: "connection refused"}
			f.after(overdue)
		}, nil, plan.ProgressDeadlineExceeded, "db-0; connection refused"},
		"is still started by an operator that has been away": {func(f *fixture) {
			f.after(overdue)
			f.Operator.Since = f.Now
		}, start("db-0"), plan.Running, "db-0"},
		"fails its task if a member stays ill": {func(f *fixture) {
			f.unlink(2)
			f.after(overdue)
		}, nil, plan.ProgressDeadlineExceeded, "db-2"},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), atRest()
			task := f.repair("")
			test.given(f)

			g.Expect(f.ops()).To(Equal(test.ops))
			g.Expect(f.standing(task)).To(stands(test.reason, test.says))
		})
	}
}

func TestAJobThatFailsAsItsPodStopsDoesNotFailItsTask(t *testing.T) {
	f := atRest()
	task := f.repair("db-2")
	f.job(2, engine.JobFailed, "shutting down")
	f.Members[2].Pod.Terminating = true

	NewWithT(t).Expect(f.standing(task)).To(stands(plan.Running, "db-2 is terminating"))
}

func TestMaintenanceOfOneMemberLeavesTheOthersAlone(t *testing.T) {
	g, f := NewWithT(t), atRest()
	task, next := f.repair("db-1"), f.ask(taskSpec{Action: v1alpha1.Switchover})
	g.Expect(f.ops()).To(HaveExactElements("start Repair on db-1"))
	g.Expect(f.standing(next)).To(stands(plan.Pending, "other tasks go first"))

	f.job(1, engine.JobSucceeded, "")
	g.Expect(f.standing(task)).To(stands(plan.Succeeded, "Repair is done on db-1"))
}

func TestMaintenanceAndDisruptionTakeTurns(t *testing.T) {
	running := func(f *fixture) {
		f.Members[1].Server.Job = engine.JobStatus{ID: "of-a-deleted-task", State: engine.JobRunning}
	}
	shrink := func(f *fixture) {
		f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 2 })
		for i := range f.Members {
			f.Members[i].Server.Fenced = false
		}
	}
	check(t, func() *fixture { return rollingTo("v1") }, map[string]situation{
		"a rollout goes before the next job": {func(f *fixture) { f.repair("") }, []string{"evict db-2"}, nil},
		"a paused rollout does not": {func(f *fixture) {
			f.spec(pause)
			f.Set.Revision, f.Set.Restarting = "old", false
			f.repair("")
		}, []string{"start Repair on db-0"}, nil},
		"a rollout waits for a running job, however long": {func(f *fixture) {
			running(f)
			f.Set.Revision, f.Set.Restarting = "old", false
			f.after(overdue)
		}, nil, map[int]engine.Reason{2: engine.WaitMaintenance}},
		"a rollout waits for a job's result to be stored": {func(f *fixture) {
			f.spec(pause)
			f.Set.Revision, f.Set.Restarting = "old", false
			f.repair("")
			f.Cluster.Spec.Rollout.Paused = false
			f.job(0, engine.JobSucceeded, "")
		}, nil, map[int]engine.Reason{2: engine.WaitMaintenance}},
	})
	check(t, atRest, map[string]situation{
		"a member leaves before the next job": {func(f *fixture) {
			f.repair("")
			shrink(f)
		}, []string{"note db-2 as Left in epoch 1", "set the StatefulSet db to 2 of revision old"}, nil},
		"no member leaves during a job": {func(f *fixture) {
			running(f)
			shrink(f)
		}, nil, map[int]engine.Reason{2: engine.WaitMaintenance}},
	})
}
