package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	small = "resources: {limits: {memory: 300Mi}}"
	large = "resources: {limits: {memory: 360Mi}}"
)

func renderSpec(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
	return render.Environment{}.Render(valkey.Valkey, "db", spec)
}

func rendered(id revision.ID, fields string) revision.Revision {
	spec := v1alpha1.StatefulClusterSpec{Image: "v1"}
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &spec); err != nil {
		panic(err)
	}
	rendering, err := renderSpec(spec)
	if err != nil {
		panic(err)
	}
	return revision.Revision{ID: id, Content: rendering.Content}
}

// editing is a Valkey cluster whose log has just taken an edit, as the revision "new".
func editing(from, to string) func() *fixture {
	return func() *fixture {
		f := rollingTo("v1")
		f.Log[0].Revision, f.Log[1].Revision = rendered("old", from), rendered("new", to)
		f.Set.Revision, f.Set.Restarting = "old", false
		for i := range f.Members {
			f.Members[i].Server.Stamp = f.Log[0].Revision.Content.Config.Stamp()
		}
		return f
	}
}

// changedInPlace has members run the target, and the StatefulSet follow.
func (f *fixture) changedInPlace(ordinals ...int) {
	f.update(ordinals...)
	f.Set.Revision = "new"
	for _, i := range ordinals {
		f.Members[i].Server.Stamp = f.Log[1].Revision.Content.Config.Stamp()
	}
}

func resizing(id, role string) []string {
	return []string{"resize " + id, "mark " + id + ` as role "` + role + `", revision old, sized to new`}
}

const toNewTemplate = "set the StatefulSet db to 3 of revision new"

func TestMoreMemory(t *testing.T) {
	sent := func(resize plan.Resize) func(*fixture) {
		return func(f *fixture) { f.Members[2].Pod.Sized, f.Members[2].Pod.Resize = "new", resize }
	}
	check(t, editing(small, large), map[string]situation{
		"goes to one replica's container first":       {func(*fixture) {}, resizing("db-2", "Replica"), map[int]engine.Reason{1: plan.WaitTurn, 2: plan.WaitResize}},
		"waits for the kubelet, and so do the others": {sent(plan.Resize{Unfinished: true}), nil, map[int]engine.Reason{1: plan.WaitTurn, 2: plan.WaitResize}},
		"then goes to its server, and last to its label and file": {sent(plan.Resize{}),
			[]string{"set [maxmemory] on db-2", `mark db-2 as role "Replica", revision new`}, nil},
		"reaches the primary last, with no handover": {func(f *fixture) { f.changedInPlace(1, 2) }, resizing("db-0", "Primary"), nil},
		"does not reach it while a replica cannot be asked": {func(f *fixture) {
			f.changedInPlace(2)
			f.Members[1].Server = engine.Server{Contact: engine.Silent}
		}, nil, map[int]engine.Reason{0: plan.WaitReplicas}},
		"stops where a changed member no longer answers": {func(f *fixture) {
			f.changedInPlace(2)
			f.Members[2].Server = engine.Server{Contact: engine.Silent}
		}, nil, map[int]engine.Reason{1: plan.WaitOthersHealthy}},
		"goes on where one is only out of sync, which the change may cure": {func(f *fixture) {
			f.changedInPlace(2)
			f.unlink(2)
		}, resizing("db-1", "Replica"), nil},
		"replaces a pod whose node has no room": {sent(plan.Resize{Unfinished: true, NoRoom: true}), []string{toNewTemplate}, nil},
		"and resizes no other while that waits for a slot": {func(f *fixture) {
			sent(plan.Resize{Unfinished: true, NoRoom: true})(f)
			f.Fleet.Restarting = 1
		}, nil, map[int]engine.Reason{1: plan.WaitTurn, 2: plan.WaitSlot}},
		"replaces one whose resize has long failed": {func(f *fixture) {
			sent(plan.Resize{Unfinished: true, FailingSince: f.Now.Add(-2 * time.Minute)})(f)
			f.Set.Revision = "new"
		}, []string{"evict db-2"}, nil},
		"replaces one that the API server will not resize": {func(f *fixture) {
			f.Rebuffs, f.Set.Revision = map[types.UID]plan.Rebuff{"pod-2": {Rollout: 2}}, "new"
		}, []string{"evict db-2"}, nil},
		"replaces one that is killed for want of it": {func(f *fixture) {
			f.strand(2, "OOMKilled")
			f.Set.Revision = "new"
		}, []string{"delete db-2"}, nil},
		"is taken back from a pod that got it just as the operator died": {func(f *fixture) {
			given := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("360Mi")}
			f.Members[2].Pod.Resources = corev1.ResourceRequirements{Limits: given, Requests: given}
			f.Log = append(f.Log, f.Log.RollBack("it failed"))
		}, []string{"resize db-2", `mark db-2 as role "Replica", revision old, sized to old`}, nil},
		"waits during a pause":         {func(f *fixture) { f.spec(pause) }, nil, map[int]engine.Reason{2: plan.WaitResume}},
		"takes no slot of the fleet's": {func(f *fixture) { f.Fleet.Restarting = 1 }, resizing("db-2", "Replica"), nil},
	})
}

func TestLessMemory(t *testing.T) {
	check(t, editing(large, small), map[string]situation{
		"goes to the server first": {func(*fixture) {}, append([]string{"set [maxmemory] on db-2"}, resizing("db-2", "Replica")...), nil},
		"touches nothing if the primary would evict keys": {func(f *fixture) { f.Members[0].Server.Memory = 210 << 20 },
			nil, map[int]engine.Reason{2: plan.WaitMemory}},
	})
	for name, to := range map[string]string{"in place": small, "with a restart": small + ", config: {databases: 4}"} {
		t.Run("is reported where the data does not fit, "+name, func(t *testing.T) {
			g, f := NewWithT(t), editing(large, to)()
			f.Members[0].Server.Memory = 210 << 20

			g.Expect(f.ops()).To(BeEmpty())
			g.Expect(f.condition(v1alpha1.ConditionStalled)).To(And(HaveField("Reason", string(plan.MemoryTooLow)), HaveField("Message", ContainSubstring("db-0"))))
		})
	}
	check(t, editing(large, large+", config: {maxmemory: 100mb}"), map[string]situation{
		"evicts where the user has asked for that": {func(f *fixture) { f.Members[0].Server.Memory = 210 << 20 },
			[]string{"set [maxmemory repl-backlog-size] on db-2", `mark db-2 as role "Replica", revision new`}, nil},
	})
}

func TestANewSetting(t *testing.T) {
	check(t, editing("", "config: {hz: 20}"), map[string]situation{
		"is tried on one replica before any file or template has it": {func(*fixture) {},
			[]string{"set [hz] on db-2", `mark db-2 as role "Replica", revision new`}, nil},
		"is rolled back at once when the server refuses it": {func(f *fixture) {
			f.Rebuffs = map[types.UID]plan.Rebuff{"pod-2": {Rollout: 2, Time: f.Now, Message: "no", Final: true}}
		}, []string{"append entry 3 (RolledBack, revision old)"}, nil},
		"is tried again when it is asked for again": {func(f *fixture) {
			f.Rebuffs = map[types.UID]plan.Rebuff{"pod-2": {Rollout: 1, Time: f.Now, Message: "no", Final: true}}
		}, []string{"set [hz] on db-2", `mark db-2 as role "Replica", revision new`}, nil},
		"is set again on a server that has restarted on the old file, even during a pause": {func(f *fixture) {
			f.changedInPlace(0, 1)
			f.update(2)
			f.spec(pause)
			f.Set.Revision = "old"
		}, []string{"set [hz] on db-2", `mark db-2 as role "Replica", revision new`}, nil},
		"waits for a server that is still taking it": {func(f *fixture) {
			f.changedInPlace(2)
			f.Members[2].Server.Adjusting = true
		}, nil, map[int]engine.Reason{1: plan.WaitTurn}},
	})
}

func TestWhichEditsRestartAPod(t *testing.T) {
	const guaranteed = "resources: {limits: {memory: 1Gi, cpu: 1}}"
	const restartsToResize = "podTemplate: {spec: {containers: [{name: db, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]}}, "
	for _, edit := range []struct {
		from, to string
		way      plan.Way
	}{
		{small, large, plan.InPlace},
		{small, "resources: {limits: {memory: 300Mi}, requests: {cpu: 100m}}", plan.InPlace},
		{guaranteed, "resources: {limits: {memory: 2Gi, cpu: 2}}", plan.InPlace},
		{"", "config: {appendonly: no}", plan.InPlace},
		{"config: {hz: 20}", "", plan.InPlace},
		{"config: {set-max-intset-entries: 9}", "", plan.Restart},
		{"", "config: {databases: 4}", plan.Restart},
		{"", small, plan.Restart},
		{small, guaranteed, plan.Restart},
		{guaranteed, "resources: {limits: {memory: 1Gi}}", plan.Restart},
		{small, "resources: {limits: {memory: 300Mi, ephemeral-storage: 1Gi}}", plan.Restart},
		{restartsToResize + small, restartsToResize + large, plan.Restart},
	} {
		steps := plan.Predict(editing(edit.from, edit.to)().snapshot()).Steps
		NewWithT(t).Expect(steps).To(Equal([]plan.Step{
			{Member: "db-2", Way: edit.way}, {Member: "db-1", Way: edit.way}, {Member: "db-0", Way: edit.way, Handover: edit.way == plan.Restart},
		}), "%+v", edit)
	}
}
