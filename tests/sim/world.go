// Package sim drives the planner through histories of edits and faults, and checks Holdfast's promises after each second.
//
// The freeze, the planner and the topology are the real code. Kubernetes, the database and the renderer
// are stand-ins: small models made of plain structs.
package sim

import (
	"math/rand/v2"
	"strconv"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

const progressDeadline = 20 * time.Second

// World is one cluster and all around it.
type World struct {
	// random makes the small choices of timing, unless steady has everything happen at the first chance.
	random *rand.Rand
	steady bool

	cluster, staleCluster v1alpha1.StatefulCluster
	requests              revision.Requests
	log                   revision.Log
	set                   *statefulSet
	seats                 [maxMembers]seat
	routed                engine.ID
	tasks                 []*v1alpha1.StatefulTask
	// fleetFull is true while other clusters want every slot.
	fleetFull bool

	db database
	// client is the host that the one writer is connected to.
	client   *host
	operator operator
	promises promises
	trace    *trace
}

func newWorld(h History) *World {
	w := &World{random: rand.New(rand.NewPCG(h.Seed, 1)), steady: h.Steady} //nolint:gosec // a history must repeat
	w.db = database{persistence: h.Persistence, now: epoch, onFullSync: func(from, to *host) { w.promises.copying(w, from, to) }}
	w.cluster = v1alpha1.StatefulCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "first", Generation: 1},
		Spec: v1alpha1.StatefulClusterSpec{
			Image: "001", Replicas: h.Replicas, Storage: v1alpha1.Storage{Size: "1Gi"},
			Config:    map[string]apiextensionsv1.JSON{setting: {Raw: []byte("001")}, knob: {Raw: []byte("001")}},
			Resources: memoryLimit(firstLimit),
			Rollout:   v1alpha1.Rollout{ProgressDeadline: v1alpha1.Duration(progressDeadline.String())},
		},
	}
	if h.Persistence == Ephemeral {
		w.cluster.Spec.Storage = v1alpha1.Storage{Ephemeral: true}
	}
	for i := range w.seats {
		w.seats[i] = seat{id: plan.MemberID(w.cluster.Name, i), misread: engine.Answered}
	}
	w.restartOperator(1, 0)
	return w
}

func memoryLimit(limit int64) v1alpha1.Resources {
	return v1alpha1.Resources{Limits: map[string]v1alpha1.Quantity{"memory": v1alpha1.Quantity(strconv.FormatInt(limit, 10))}}
}

var epoch = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func (w *World) chance(in, of int) bool { return w.steady || w.random.IntN(of) < in }

func (w *World) ordinal(id engine.ID) int {
	for i := range w.seats {
		if w.seats[i].id == id {
			return i
		}
	}
	return -1
}

// tick lets a second pass.
func (w *World) tick() {
	w.db.now = w.db.now.Add(time.Second)
	w.stepStatefulSet()
	for i := range w.seats {
		s := &w.seats[i]
		if s.server() != nil && w.chance(7, 8) {
			w.db.step(s.pod.host)
		}
		w.stepNode(s)
	}
	w.promises.afterFaults(w)
	w.promises.sized(w)
	w.stepClients()
	w.stepOperator()
}

// stepClients has the writer keep its connection for as long as that works, and then come through the Service.
// A primary that is cut off has clients of its own.
func (w *World) stepClients() {
	for _, h := range w.db.hosts {
		if h.cut {
			w.db.write(h)
		}
	}
	for range 2 {
		if w.client != nil && !w.client.cut && w.db.write(w.client) {
			w.promises.acknowledged(w, w.client)
			return
		}
		w.client = nil
		if i := w.ordinal(w.routed); i >= 0 && w.seats[i].pod != nil && w.seats[i].pod.Ready {
			w.client = w.seats[i].pod.host
		}
	}
}

func (w *World) condition(kind string) metav1.Condition {
	if c := meta.FindStatusCondition(w.cluster.Status.Conditions, kind); c != nil && c.ObservedGeneration == w.cluster.Generation {
		return *c
	}
	return metav1.Condition{}
}

func (w *World) is(kind string) bool { return w.condition(kind).Status == metav1.ConditionTrue }

// primary returns the seat that takes the writer's writes, or nil.
func (w *World) primary() *seat {
	if i := w.ordinal(w.routed); i >= 0 && !w.seats[i].down() && w.seats[i].server() != nil && w.seats[i].server().primary {
		return &w.seats[i]
	}
	return nil
}

// whole reports whether the members that the spec asks for, and no others, are up and in step. It does not go by status.
func (w *World) whole() bool {
	primary := w.primary()
	for i := range w.seats {
		s := &w.seats[i]
		if i >= int(w.cluster.Spec.Replicas) {
			if s.pod != nil {
				return false
			}
		} else if primary == nil || s.server() == nil || s.down() || !s.pod.Ready || s.pod.Terminating || (s != primary && s.server().source != primary.server()) {
			return false
		}
	}
	return true
}

// runUntil lets time pass until done, and reports whether that came in time.
func (w *World) runUntil(done func() bool) bool {
	const patience = 10 * progressDeadline
	for limit := w.db.now.Add(patience); w.db.now.Before(limit) && w.promises.broken == nil; {
		if w.tick(); w.operator.pending == nil && w.db.now.After(w.operator.downUntil) && done() {
			return true
		}
	}
	return false
}
