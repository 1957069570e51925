package sim

import (
	"fmt"
	"maps"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Kind is a kind of event, and how a history prints it.
type Kind string

// What users do. N is a number of replicas, or picks a flaw.
const (
	Edit        Kind = "edit a setting"
	BadEdit     Kind = "make a bad edit"
	NewImage    Kind = "change the image"
	BrokenImage Kind = "change to an image that crashes"
	Revert      Kind = "revert to the last completed spec"
	Scale       Kind = "scale"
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
)

// Event is something that happens to a cluster, and the time that passes after it.
type Event struct {
	Kind Kind
	N    int
	Then time.Duration
}

func (e Event) String() string {
	switch e.Kind {
	case BadEdit:
		return fmt.Sprintf("%s: %s", e.Kind, e.flaw())
	case Scale:
		return fmt.Sprintf("scale to %d", e.N+1)
	case KillOperator:
		return fmt.Sprintf("%s %d", e.Kind, e.N)
	case Drain, DeletePod, Unreadable, Slow, KillServer, CutNode, KillNode:
		return fmt.Sprintf("%s db-%d", e.Kind, e.N)
	default:
		return string(e.Kind)
	}
}

func (e Event) flaw() flaw {
	return [maxMembers]flaw{tooBig, noSuchImage, crashes, neverReady, refused}[e.N]
}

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

func (w *World) editPods(image, value string) {
	w.promises.asks++
	w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
		spec.Image, spec.Config = image, maps.Clone(spec.Config)
		spec.Config[setting] = apiextensionsv1.JSON{Raw: []byte(value)}
	})
}

func (w *World) user(e Event) {
	spec, applies := &w.cluster.Spec, w.cluster.Spec.Rollout.OperatorChanges == v1alpha1.Apply
	switch e.Kind {
	case Edit:
		w.editPods(spec.Image, w.version())
	case BadEdit:
		if value := w.version() + " " + string(e.flaw()); e.flaw() == noSuchImage {
			w.editPods(value, settingOf(spec))
		} else {
			w.editPods(spec.Image, value)
		}
	case NewImage:
		w.editPods(w.version(), settingOf(spec))
	case BrokenImage:
		w.editPods(w.version()+" "+string(crashes), settingOf(spec))
	case Revert:
		if completed := w.log.Completed(); completed != nil {
			w.editPods(completed.Revision.Spec.Image, settingOf(&completed.Revision.Spec))
		}
	case Scale:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = int32(e.N + 1) }) //nolint:gosec // it is small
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
		w.promises.faulty = w.promises.faulty || spec.Storage.Ephemeral // its data ends with its last pod
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Stopped = !spec.Stopped })
	case Upgrade:
		if applies {
			w.promises.asks++
		}
		w.restartOperator(w.operator.version+1, time.Second)
	case DeleteSet:
		// It takes with it the knowledge of what a pod that is being replaced was to become.
		w.set, w.promises.restarted = nil, [maxMembers]bool{}
	case Restore:
		w.restore()
	default:
		w.fault(e)
	}
}

// restore is modelled for a cluster whose log is not all that knows of an edit or a failure.
func (w *World) restore() {
	if head := w.log.Head(); head != nil && head.Completed == head.Sequence && head.Failure == nil && w.set != nil && w.is(v1alpha1.ConditionReady) {
		w.cluster.UID, w.cluster.Status, w.log = types.UID(w.db.newName()), v1alpha1.StatefulClusterStatus{}, nil
		w.set.Edited = true
		w.restartOperator(w.operator.version, 0)
	}
}

func (w *World) fault(e Event) {
	switch s := &w.seats[e.N]; e.Kind {
	case Drain, DeletePod:
		if s.pod != nil && (e.Kind == DeletePod || w.mayEvict(s)) {
			// Deleting goes past the budget, which is all that protects data that has no volume.
			w.promises.faulty = w.promises.faulty || (e.Kind == DeletePod && w.db.persistence == Ephemeral)
			w.promises.removing(w)
			w.promises.restarted[e.N] = false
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
	case Mend:
		w.mend()
	default:
		panic("no such event: " + e.Kind)
	}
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
