package plan_test

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
	"holdfast.dev/holdfast/internal/topology/replicated"
)

const gibibyte = 1 << 30

// fixture is a snapshot that a test bends into shape.
type fixture struct {
	plan.Snapshot
	// Set and Members are those of its first group, and others are any further groups.
	Set     *plan.Set
	Members []plan.Member
	others  []plan.Group
}

func (f *fixture) snapshot() *plan.Snapshot {
	name := "db"
	if f.Cluster.Spec.Shards > 0 {
		name = "db-0"
	} else if len(f.Cluster.Spec.Racks) > 0 {
		name = "db-a"
	}
	f.Groups = append([]plan.Group{{Name: name, Set: f.Set, Members: f.Members}}, f.others...)
	return &f.Snapshot
}

func revisionOf(id revision.ID, image string) revision.Revision {
	return revision.Revision{ID: id, Content: engine.Content{
		Config:  engine.Config{Settings: map[string][]string{"setting": {string(id)}}},
		Pod:     corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: image}}}},
		Secrets: engine.Secrets{Operator: "db-operator-auth", Clients: "db-auth", Generated: true},
	}}
}

// atRest is three healthy members on the completed revision "old". db-0 is the primary.
func atRest() *fixture {
	spec := v1alpha1.StatefulClusterSpec{Engine: v1alpha1.Valkey, Replicas: 3, Storage: v1alpha1.Storage{Size: "1Gi"}}
	storage, now := plan.Storage{Bytes: gibibyte, Class: plan.DefaultClass}, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	f := &fixture{Snapshot: plan.Snapshot{
		Now: now, Operator: plan.Operator{Operator: v1alpha1.Operator{Version: "1"}}, Topology: replicated.Topology{}, Routed: "db-0",
		Tuning: valkey.Valkey, Fleet: plan.Fleet{Slots: 1},
		Cluster: &v1alpha1.StatefulCluster{ObjectMeta: metav1.ObjectMeta{Name: "db", Generation: 1}, Spec: spec},
		Log:     revision.Log{{Sequence: 1, Completed: 1, Operator: "1", Spec: spec, Revision: revisionOf("old", "v1")}},
	}, Set: &plan.Set{Shape: plan.Shape{Revision: "old", Replicas: 3, Storage: storage}, Observed: true}}
	for i := range 3 {
		f.Members = append(f.Members, plan.Member{
			ID:     plan.MemberID("db", i),
			Pod:    &plan.Pod{UID: types.UID(fmt.Sprint("pod-", i)), Marks: plan.Marks{Revision: "old", Role: v1alpha1.Replica, Owned: true}, Node: "node", Ready: true, Started: true, RunningSince: now},
			Claim:  &plan.Claim{UID: types.UID(fmt.Sprint("claim-", i)), Storage: storage, Capacity: gibibyte, OpenedBy: "v1"},
			Record: engine.Record{Epoch: 1, Standing: engine.InSync},
			Server: engine.Server{Contact: engine.Answered, Upstream: "db-0", Linked: true, Streamed: true, Fenced: true},
		})
	}
	primary := &f.Members[0]
	primary.Pod.Role, primary.Record.Standing = v1alpha1.Primary, engine.Leading
	primary.Server = engine.Server{Contact: engine.Answered, Primary: true, Fenced: true, Followers: []engine.ID{"db-1", "db-2"}}
	return f
}

// rollingTo is a cluster whose StatefulSet has just taken the revision "new".
func rollingTo(image string) *fixture {
	f := atRest()
	f.Log = append(f.Log, &revision.Entry{Sequence: 2, Started: 2, Completed: 1, Spec: f.Cluster.Spec, Revision: revisionOf("new", image)})
	f.Set.Revision, f.Set.Restarting = "new", true
	return f
}

// spec edits both the resource and the log, as an edit that has been accepted does.
func (f *fixture) spec(edit func(*v1alpha1.StatefulClusterSpec)) {
	edit(&f.Cluster.Spec)
	f.Log.Head().Spec = f.Cluster.Spec
}

// propose edits the resource, and has the freeze ask for the entry that would accept it.
func (f *fixture) propose(edit func(*v1alpha1.StatefulClusterSpec)) {
	edit(&f.Cluster.Spec)
	next := *f.Log.Head()
	next.Sequence, next.Cause, next.Spec = next.Sequence+1, revision.SpecObserved, f.Cluster.Spec
	f.Decision.Next = &next
}

func (f *fixture) update(ordinals ...int) {
	for _, i := range ordinals {
		f.Members[i].Pod.Revision, f.Members[i].Claim.OpenedBy = "new", f.Log.Find("new").Image()
	}
}

// unlink has a replica run with no copy, and be known for it.
func (f *fixture) unlink(ordinal int) {
	m := &f.Members[ordinal]
	m.Server.Linked, m.Pod.Ready, m.Pod.Role, m.Record.Standing = false, false, "", engine.Behind
	var followers []engine.ID
	for _, id := range f.Members[0].Server.Followers {
		if id != m.ID {
			followers = append(followers, id)
		}
	}
	f.Members[0].Server.Followers = followers
}

// strand leaves a replica's pod unable to run.
func (f *fixture) strand(ordinal int, trouble string) {
	f.unlink(ordinal)
	m := &f.Members[ordinal]
	m.Server, m.Pod.RunningSince, m.Pod.Stuck, m.Pod.Trouble = engine.Server{}, time.Time{}, true, trouble
}

// after stores the status, and lets time pass.
func (f *fixture) after(wait time.Duration) {
	f.Cluster.Status = plan.Next(f.snapshot()).Status
	f.Now = f.Now.Add(wait)
}

// ops returns what is planned once the cluster has taken or given back its slot, which has tests of its own.
func (f *fixture) ops() []string {
	for _, action := range plan.Next(f.snapshot()).Actions {
		if apply, is := action.Ops[len(action.Ops)-1].(plan.ApplySet); is && f.Set != nil {
			f.Set.Restarting = apply.Shape.Restarting
		}
	}
	ops := f.allOps()
	for i := range ops {
		ops[i] = strings.TrimSuffix(ops[i], ", with a slot")
	}
	return ops
}

func (f *fixture) allOps() (ops []string) {
	for _, action := range plan.Next(f.snapshot()).Actions {
		for _, op := range action.Ops {
			ops = append(ops, op.String())
		}
	}
	return ops
}

func (f *fixture) condition(kind string) metav1.Condition {
	return *meta.FindStatusCondition(plan.Next(f.snapshot()).Status.Conditions, kind)
}
