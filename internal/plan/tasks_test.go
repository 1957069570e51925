package plan_test

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

type taskSpec = v1alpha1.StatefulTaskSpec

var discardData = map[string]v1alpha1.Arg{v1alpha1.DiscardDataArg: "claim-0"}

// ask creates a task, in the same second as any other and with a name that sorts before theirs.
func (f *fixture) ask(spec taskSpec) *v1alpha1.StatefulTask {
	name := strconv.Itoa(9 - len(f.Tasks))
	task := &v1alpha1.StatefulTask{Spec: spec, ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: strconv.Itoa(9 + len(f.Tasks))}}
	f.Tasks = append(f.Tasks, task)
	f.Log.Head().Generation, f.Cluster.Spec.Image = 1, "v1"
	f.Freeze = revision.Input{Generation: 1, Spec: f.Cluster.Spec, Log: f.Log, Render: renderSpec}
	return task
}

// run creates a task, and appends the entry that starts it. The target stays the fixture's own.
func (f *fixture) run(spec taskSpec) *v1alpha1.StatefulTask {
	task := f.ask(spec)
	for _, action := range plan.Next(f.snapshot()).Actions {
		if start, is := action.Ops[0].(plan.Append); is {
			start.Entry.Revision = f.Log.Head().Revision
			f.Log = append(f.Log, start.Entry)
		}
	}
	f.Freeze.Log = f.Log
	return task
}

func (f *fixture) standing(task *v1alpha1.StatefulTask) metav1.Condition {
	return *meta.FindStatusCondition(plan.Next(f.snapshot()).Tasks[task.Name].Conditions, v1alpha1.ConditionComplete)
}

func (f *fixture) alone() {
	f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 1 })
	f.Members, f.Set.Replicas, f.Set.Lone = f.Members[:1], 1, true
	f.Members[0].Pod.Lone, f.Members[0].Server.Fenced, f.Members[0].Server.Followers = true, false, nil
}

func TestATaskThatCannotRunFailsAndSaysWhy(t *testing.T) {
	asIs := func(*fixture) {}
	for _, test := range []struct {
		given  func(*fixture)
		spec   taskSpec
		reason engine.Reason
		says   string
	}{
		{asIs, taskSpec{Action: v1alpha1.Replace}, plan.InvalidSpec, "spec.member: Required"},
		{asIs, taskSpec{Action: v1alpha1.Replace, Member: "db-3"}, plan.InvalidSpec, "db-0 to db-2"},
		{asIs, taskSpec{Action: v1alpha1.Restart, Member: "db-0"}, plan.InvalidSpec, "spec.member: Forbidden"},
		{asIs, taskSpec{Action: v1alpha1.Restart, Args: discardData}, plan.InvalidSpec, "spec.args[discardData]"},
		{asIs, taskSpec{Action: v1alpha1.Replace, Member: "db-0", Args: map[string]v1alpha1.Arg{"discardData": "an-earlier-claim"}}, plan.InvalidSpec, `now "claim-0"`},
		{asIs, taskSpec{Action: "Defragment"}, plan.InvalidSpec, "spec.action"},
		{asIs, taskSpec{Action: v1alpha1.ApplyHeld, Args: map[string]v1alpha1.Arg{"revision": "other"}}, plan.NotHeld, "revision other"},
		{(*fixture).alone, taskSpec{Action: v1alpha1.Switchover}, plan.NoReplica, "no replica"},
		{(*fixture).alone, taskSpec{Action: v1alpha1.Replace, Member: "db-0"}, plan.NoReplica, "only copy"},
		{func(f *fixture) {
			f.run(taskSpec{Action: v1alpha1.Switchover})
			f.Tasks, f.Log.Head().Tasks = nil, nil
		}, taskSpec{Action: v1alpha1.Switchover}, plan.AlreadyRun, "new name"},
	} {
		t.Run(test.says, func(t *testing.T) {
			g, f := NewWithT(t), atRest()
			test.given(f)
			task := f.ask(test.spec)

			g.Expect(f.standing(task)).To(And(HaveField("Reason", string(test.reason)), HaveField("Message", ContainSubstring(test.says))))
			g.Expect(meta.IsStatusConditionTrue(plan.Next(f.snapshot()).Tasks[task.Name].Conditions, v1alpha1.ConditionFailed)).To(BeTrue())
			g.Expect(f.ops()).To(BeEmpty())
		})
	}
}

func TestTasksRunInTheOrderOfTheirCreation(t *testing.T) {
	g, f := NewWithT(t), atRest()
	f.spec(pause)
	first, second := f.ask(taskSpec{Action: v1alpha1.Switchover}), f.run(taskSpec{Action: v1alpha1.Restart})

	g.Expect(f.standing(first)).To(And(HaveField("Reason", "Running"), HaveField("Message", ContainSubstring("paused"))))
	g.Expect(f.standing(second).Reason).To(Equal("Pending"))
	g.Expect(f.ops()).To(BeEmpty())
}

func TestRestartTasksThatFollowEachOtherShareARollout(t *testing.T) {
	g, f := NewWithT(t), rollingTo("v1")
	first, second := f.run(taskSpec{Action: v1alpha1.Restart}), f.run(taskSpec{Action: v1alpha1.Restart})
	g.Expect(f.Log.Head().Tasks).To(HaveLen(2))

	f.Log = append(f.Log, f.Log.RollBack("it crashed"))
	g.Expect([]metav1.Condition{f.standing(first), f.standing(second)}).To(HaveEach(And(HaveField("Reason", "RolloutFailed"), HaveField("Message", "it crashed"))))
}

func TestATaskThatMakesNoProgressFails(t *testing.T) {
	f := atRest()
	f.unlink(2)
	task := f.run(taskSpec{Action: v1alpha1.Switchover})
	f.after(overdue)

	NewWithT(t).Expect(f.standing(task)).To(And(HaveField("Reason", "ProgressDeadlineExceeded"), HaveField("Message", ContainSubstring("db-2"))))
}

func TestASwitchover(t *testing.T) {
	to := func(member string) func(*fixture) {
		return func(f *fixture) { f.run(taskSpec{Action: v1alpha1.Switchover, Member: member}) }
	}
	check(t, atRest, map[string]situation{
		"goes to the member that it names": {to("db-2"),
			[]string{"route writes to db-2", "hand over from db-0 to db-2", "note db-2 as Leading in epoch 2", "have db-1 follow db-2"}, nil},
		"does nothing if that is the primary": {to("db-0"), nil, nil},
		"waits for every member to be healthy": {func(f *fixture) {
			to("db-2")(f)
			f.unlink(1)
		}, nil, map[int]engine.Reason{0: plan.WaitOthersHealthy}},
	})
}

func TestAReplace(t *testing.T) {
	replace := func(member string, args map[string]v1alpha1.Arg) func(*fixture) {
		return func(f *fixture) { f.run(taskSpec{Action: v1alpha1.Replace, Member: member, Args: args}) }
	}
	check(t, atRest, map[string]situation{
		"is bound in the log before anything is deleted": {func(f *fixture) { f.ask(taskSpec{Action: v1alpha1.Replace, Member: "db-1"}) },
			[]string{"append entry 2 (TaskStarted, revision old)"}, nil},
		"deletes the claim, and then the pod": {replace("db-1", nil), []string{"discard the volume of db-1", "evict db-1"}, nil},
		"has a primary hand over first": {replace("db-0", nil),
			[]string{"route writes to db-1", "hand over from db-0 to db-1", "note db-1 as Leading in epoch 2", "have db-2 follow db-1"}, nil},
		"spares a claim that has taken the name": {func(f *fixture) {
			replace("db-1", nil)(f)
			f.Members[1].Claim.UID = "another"
		}, nil, nil},
		"waits for the others to be healthy": {func(f *fixture) {
			replace("db-1", nil)(f)
			f.unlink(2)
		}, nil, map[int]engine.Reason{1: plan.WaitOthersHealthy}},
		"waits for the StatefulSet db to make claims of the new class": {func(f *fixture) {
			f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Storage.StorageClassName = new("fast") })
			replace("db-1", nil)(f)
		}, []string{"remove the StatefulSet db from its pods"}, nil},
		"keeps the volume of a pod that cannot run, while no primary answers": {func(f *fixture) {
			replace("db-1", nil)(f)
			f.strand(1, "no node")
			f.Members[0].Server = engine.Server{Contact: engine.Silent}
		}, nil, nil},
		"discards the only copy where the user says so": {func(f *fixture) {
			f.alone()
			replace("db-0", discardData)(f)
		}, []string{"discard the volume of db-0", "evict db-0"}, nil},
		"ends with its task": {func(f *fixture) {
			replace("db-1", nil)(f)
			f.Tasks = nil
		}, nil, nil},
	})
}
