package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// Kind is a kind of event, and how a history prints it.
type Kind string

// What users do. N is a number of replicas or shards less one, or picks a flaw.
const (
	Edit        Kind = "edit a setting"
	BadEdit     Kind = "make a bad edit"
	LiveEdit    Kind = "edit a live setting"
	BadLiveEdit Kind = "give a live setting a value that the server refuses"
	Resize      Kind = "change the memory limit"
	Task        Kind = "create a task:"
	Soak        Kind = "set or remove a soak"
	Windows     Kind = "set or remove a window"
	FleetFull   Kind = "fill or free the fleet's slots"
	NewImage    Kind = "change the image"
	BrokenImage Kind = "change to an image that crashes"
	Revert      Kind = "revert to the last completed spec"
	Scale       Kind = "scale"
	Reshard     Kind = "change the number of shards"
	Grow        Kind = "grow the volumes"
	Restart     Kind = "ask for a restart"
	ApplyHeld   Kind = "apply what is held"
	AutoApply   Kind = "switch operatorChanges"
	Pause       Kind = "pause or resume"
	Stop        Kind = "stop or start"
	Upgrade     Kind = "upgrade the operator"
	DeleteSet   Kind = "delete the StatefulSet"
	Restore     Kind = "restore with no log or status"
	Drain       Kind = "evict"
	DeletePod   Kind = "delete the pod of"
)

// What goes wrong. N is an ordinal, or a number of writes.
const (
	KillOperator  Kind = "kill the operator after writes:"
	StalePlan     Kind = "act on a stale view"
	StaleResource Kind = "read a stale resource"
	Unreadable    Kind = "fail the operator's reads of"
	Slow          Kind = "time out the operator's reads of"
	KillServer    Kind = "kill the server of"
	CutNode       Kind = "cut off the node of"
	KillNode      Kind = "power off the node of"
	Mend          Kind = "mend every node and read"
	// AwaitMove has what follows it happen in the middle of a move, if one comes.
	AwaitMove Kind = "wait until slots are on their way"
)

// Event is something that happens to a cluster, and the time that passes after it.
type Event struct {
	Kind Kind
	// Group is the one that N is an ordinal of. It is empty without shards.
	Group string
	N     int
	Then  time.Duration
}

func (e Event) member(ordinal int) engine.ID {
	return plan.MemberID(cmp.Or(e.Group, clusterName), ordinal)
}

func (e Event) String() string {
	switch e.Kind {
	case BadEdit:
		return fmt.Sprintf("%s: %s", e.Kind, e.flaw())
	case Scale:
		return fmt.Sprintf("scale to %d", e.N+1)
	case Reshard, Rerack:
		return fmt.Sprintf("%s to %d", e.Kind, e.N+1)
	case Resize:
		return fmt.Sprintf("%s to %d", e.Kind, e.limit())
	case Task:
		spec := e.task()
		return fmt.Sprintf("%s %s %s, ignoreWindows %t", e.Kind, spec.Action, spec.Member, spec.IgnoreWindows)
	case KillOperator:
		return fmt.Sprintf("%s %d", e.Kind, e.N)
	case Drain, DeletePod, Unreadable, Slow, KillServer, CutNode, KillNode, LoseVolume:
		return fmt.Sprintf("%s %s", e.Kind, e.member(e.N))
	default:
		return string(e.Kind)
	}
}

func (e Event) flaw() flaw {
	return [maxMembers]flaw{tooBig, noSuchImage, crashes, neverReady, refused}[e.N]
}

// limit may be too low for the data, or too high for a node.
func (e Event) limit() int64 {
	return [maxMembers]int64{2 * firstLimit, firstLimit / 2, firstLimit, dataMemory, 2 * nodeMemory}[e.N]
}

// taskKinds is how many values of N make different tasks.
const taskKinds = 2 * 6 * maxMembers

func (e Event) task() v1alpha1.StatefulTaskSpec {
	member := string(e.member(e.N / 12))
	spec := [6]v1alpha1.StatefulTaskSpec{
		{Action: v1alpha1.Replace, Member: member}, {Action: v1alpha1.Replace, Member: string(e.member(0))},
		{Action: v1alpha1.Switchover, Member: member}, {Action: v1alpha1.Switchover},
		{Action: v1alpha1.Restart}, {Action: v1alpha1.ApplyHeld},
	}[e.N%6]
	spec.IgnoreWindows = e.N/6%2 == 1
	return spec
}

// The window is open for the first half of each minute.
const (
	soakTime   = 6 * time.Second
	windowTime = 30 * time.Second
)

func (w *World) happen(e Event) {
	if w.trace != nil {
		w.trace.event(w.db.now, e)
	}
	w.user(e)
	w.promises.afterFaults(w)
	for range e.Then / time.Second {
		w.tick()
	}
}

// version returns a value that has not been used, and sorts after all that have.
func (w *World) version() string { return fmt.Sprintf("%03d", w.cluster.Generation+1) }

// editPods edits the image, the setting and the knob, each unless its value is empty.
func (w *World) editPods(image, forSetting, forKnob string, limit int64) {
	w.promises.asks++
	w.promises.mayRestart = w.promises.mayRestart || image+forSetting != "" || limit > nodeMemory
	w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
		spec.Image, spec.Resources = cmp.Or(image, spec.Image), memoryLimit(cmp.Or(limit, limitOf(spec)))
		spec.Config = map[string]apiextensionsv1.JSON{
			setting: {Raw: []byte(cmp.Or(forSetting, valueOf(spec, setting)))}, knob: {Raw: []byte(cmp.Or(forKnob, valueOf(spec, knob)))},
		}
	})
}

func (w *World) user(e Event) {
	spec, applies := &w.cluster.Spec, w.cluster.Spec.Rollout.OperatorChanges == v1alpha1.Apply
	w.promises.mayRestart = w.promises.mayRestart || slices.Contains([]Kind{Restart, ApplyHeld, AutoApply, Task}, e.Kind)
	switch e.Kind {
	case Edit:
		w.editPods("", w.version(), "", 0)
	case BadEdit:
		if value := w.version() + " " + string(e.flaw()); e.flaw() == noSuchImage {
			w.editPods(value, "", "", 0)
		} else {
			w.editPods("", value, "", 0)
		}
	case LiveEdit:
		w.editPods("", "", w.version(), 0)
	case BadLiveEdit:
		w.editPods("", "", w.version()+" "+string(crashes), 0)
	case Resize:
		w.editPods("", "", "", e.limit())
	case NewImage:
		w.editPods(w.version(), "", "", 0)
	case BrokenImage:
		w.editPods(w.version()+" "+string(crashes), "", "", 0)
	case Revert:
		if completed := w.log.Completed(); completed != nil {
			was := &completed.Revision.Spec
			w.editPods(was.Image, valueOf(was, setting), valueOf(was, knob), limitOf(was))
		}
	case Task:
		name := w.db.newName()
		w.tasks = append(w.tasks, &v1alpha1.StatefulTask{Spec: e.task(), ObjectMeta: metav1.ObjectMeta{
			Name: "task-" + name, UID: types.UID(name), ResourceVersion: name, CreationTimestamp: metav1.NewTime(w.db.now),
		}})
		w.promises.mayReopen = w.promises.mayReopen || e.task().Action == v1alpha1.Restart
	case Soak:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
			spec.Rollout.Soak = map[bool]v1alpha1.Duration{true: v1alpha1.Duration(soakTime.String())}[spec.Rollout.Soak == ""]
		})
	case Windows:
		window := v1alpha1.Window{Schedule: "* * * * *", Duration: v1alpha1.Duration(windowTime.String())}
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
			spec.Rollout.Windows = map[bool][]v1alpha1.Window{true: {window}}[spec.Rollout.Windows == nil]
		})
	case FleetFull:
		w.fleetFull = !w.fleetFull
	case Scale:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = int32(e.N + 1) }) //nolint:gosec // it is small
	case Reshard:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Shards = int32(e.N + 1) }) //nolint:gosec // it is small
	case Rerack, RackStep, LoseVolume:
		w.changeRing(e)
	case Grow:
		if size := v1alpha1.Quantity(w.version() + "Gi"); !spec.Storage.Ephemeral {
			w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Storage.Size = size })
		}
	case Restart:
		w.requests.Restart, w.promises.mayReopen = w.db.newName(), true
		w.promises.asks++
	case ApplyHeld:
		if held := w.cluster.Status.Held; held != nil {
			w.requests.ApplyHeld = held.Revision
			w.promises.asks++
		}
	case AutoApply:
		w.promises.asks++
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
			spec.Rollout.OperatorChanges = map[bool]v1alpha1.OperatorChanges{true: v1alpha1.Hold, false: v1alpha1.Apply}[applies]
		})
	case Pause:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Rollout.Paused = !spec.Rollout.Paused })
	case Stop:
		w.promises.faulty = w.promises.faulty || w.ring != nil || spec.Storage.Ephemeral // its data ends with its last pod
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Stopped = !spec.Stopped })
	case Upgrade:
		if applies {
			w.promises.asks++
		}
		w.restartOperator(w.operator.version+1, time.Second)
	case DeleteSet:
		// It takes with it the knowledge of what a pod that is being replaced was to become.
		w.seat(e.member(0)).group.set = nil
		clear(w.promises.restarted)
	case Restore:
		w.restore()
	default:
		w.fault(e)
	}
}

// restore is modelled for a cluster whose log is not all that knows of an edit or a failure.
func (w *World) restore() {
	setless := slices.ContainsFunc(w.groups[:len(w.cluster.Spec.Groups(clusterName))], func(g *group) bool { return g.set == nil })
	if head := w.log.Head(); head != nil && head.Completed == head.Sequence && head.Failure == nil && !setless && w.is(v1alpha1.ConditionReady) && w.tasksFinished() {
		w.cluster.UID, w.cluster.Status, w.log = types.UID(w.db.newName()), v1alpha1.StatefulClusterStatus{}, nil
		for _, g := range w.groups {
			if g.set != nil {
				g.set.Edited = true
			}
		}
		w.restartOperator(w.operator.version, 0)
	}
}

func (w *World) fault(e Event) {
	switch s := w.seat(e.member(e.N)); e.Kind {
	case Drain, DeletePod:
		if s.pod != nil && (e.Kind == DeletePod || w.mayEvict(s)) {
			// Deleting goes past the budget, which is all that protects data that has no volume.
			w.promises.faulty = w.promises.faulty || e.Kind == DeletePod && (w.db.persistence == Ephemeral || w.ring != nil)
			w.promises.removing(w, s.group)
			delete(w.promises.restarted, s.id)
			w.terminate(s)
		}
	case KillOperator:
		w.operator.writesLeft = e.N
	case StalePlan:
		w.operator.lags = true
	case StaleResource:
		w.operator.readsStale = true
	case Unreadable:
		s.misread = engine.Unreachable
	case Slow:
		s.misread = engine.Silent
	case KillServer:
		if s.server() != nil {
			w.promises.faulty = true
			w.db.kill(s.pod.host)
		}
	case CutNode, KillNode:
		w.loseNode(s, e.Kind == KillNode)
	case AwaitMove:
		for limit := w.db.now.Add(progressDeadline); w.db.now.Before(limit) && !slices.ContainsFunc(w.db.hosts, w.midMove); {
			w.tick()
		}
	case Mend:
		w.mend()
	default:
		panic("no such event: " + e.Kind)
	}
}

// midMove reports whether a server is streaming slots, or has just sent a key and has another of that slot.
func (w *World) midMove(h *host) bool {
	s := h.server
	return s != nil && (s.job != nil || s.sentKey.Equal(w.db.now) && s.data.keyCount()%2 == 1)
}

func (w *World) loseNode(s *seat, power bool) {
	if w.promises.faulty = true; !s.down() {
		s.downSince = w.db.now
	}
	if s.pod != nil {
		if s.pod.host.cut = true; power {
			w.db.kill(s.pod.host)
		}
	}
}

func (w *World) mend() {
	for i := range w.seats {
		s := &w.seats[i]
		if s.downSince, s.misread = (time.Time{}), engine.Answered; s.pod != nil {
			s.pod.host.cut = false
		}
	}
}
