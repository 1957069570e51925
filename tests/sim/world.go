// Package sim drives the planner through histories of edits and faults, and checks Holdfast's promises after each second.
//
// The freeze, the planner and the topology are the real code. Kubernetes, the database and the renderer
// are stand-ins: small models made of plain structs.
package sim

import (
	"math/rand/v2"
	"slices"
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

const (
	clusterName      = "db"
	progressDeadline = 20 * time.Second
)

// World is one cluster and all around it.
type World struct {
	// random makes the small choices of timing, unless steady has everything happen at the first chance.
	random *rand.Rand
	steady bool

	cluster, staleCluster v1alpha1.StatefulCluster
	requests              revision.Requests
	log                   revision.Log
	groups                []*group
	// seats are those of every group.
	seats  []seat
	routed engine.ID
	tasks  []*v1alpha1.StatefulTask
	// fleetFull is true while other clusters want every slot.
	fleetFull bool

	db   database
	mode mode
	// shards is the mode of a sharded cluster, or nil.
	shards *clusterMode
	// ring is the mode of a ring, or nil.
	ring *ringMode
	// client is the host that the one writer is connected to.
	client   *host
	operator operator
	promises promises
	trace    *trace
}

func newWorld(h History) *World {
	w := &World{random: rand.New(rand.NewPCG(h.Seed, 1)), steady: h.Steady} //nolint:gosec // a history must repeat
	w.promises.restarted = map[engine.ID]bool{}
	w.db = database{persistence: h.Persistence, now: epoch, onFullSync: func(from, to *host) { w.promises.copying(w, from, to) }}
	w.cluster = v1alpha1.StatefulCluster{
		ObjectMeta: metav1.ObjectMeta{Name: clusterName, UID: "first", Generation: 1},
		Spec: v1alpha1.StatefulClusterSpec{
			Image: "001", Shards: h.Shards, Replicas: h.Replicas, Storage: v1alpha1.Storage{Size: "1Gi"},
			Config:    map[string]apiextensionsv1.JSON{setting: {Raw: []byte("001")}, knob: {Raw: []byte("001")}},
			Resources: memoryLimit(firstLimit),
			Rollout:   v1alpha1.Rollout{ProgressDeadline: v1alpha1.Duration(progressDeadline.String())},
		},
	}
	if h.Persistence == Ephemeral {
		w.cluster.Spec.Storage = v1alpha1.Storage{Ephemeral: true}
	}
	most := w.cluster.Spec
	if w.mode = &w.db; h.Shards > 0 {
		w.shards = &clusterMode{
			database: &w.db, streams: h.Streams, lags: h.Lags, prompt: func() bool { return w.chance(15, 16) }, proceed: w.survive,
			onTakeOver: func(h *host) { w.promises.takingOver(w, w.seat(h.id)) },
			onMigrate:  func(k key, from, to *host) { w.promises.migrated(w, k, from, to) },
		}
		w.mode, most.Shards = w.shards, maxShards
	}
	if h.Ring != 0 {
		most.Racks = w.makeRing(h)
	}
	w.seats = make([]seat, 0, maxMembers*len(most.Groups(clusterName)))
	for _, name := range most.Groups(w.cluster.Name) {
		g := &group{name: name, index: len(w.groups)}
		for i := range maxMembers {
			w.seats = append(w.seats, seat{id: plan.MemberID(name, i), group: g, ordinal: i, misread: engine.Answered})
		}
		g.seats, w.groups = w.seats[len(w.seats)-maxMembers:], append(w.groups, g)
	}
	w.restartOperator(1, 0)
	return w
}

func memoryLimit(limit int64) v1alpha1.Resources {
	return v1alpha1.Resources{Limits: map[string]v1alpha1.Quantity{"memory": v1alpha1.Quantity(strconv.FormatInt(limit, 10))}}
}

var epoch = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func (w *World) chance(in, of int) bool { return w.steady || w.random.IntN(of) < in }

// seat returns nil for a name that no member has.
func (w *World) seat(id engine.ID) *seat {
	for i := range w.seats {
		if w.seats[i].id == id {
			return &w.seats[i]
		}
	}
	return nil
}

func (w *World) group(name string) *group {
	return w.groups[slices.IndexFunc(w.groups, func(g *group) bool { return g.name == name })]
}

// wantedBy reports whether a spec asks for the member.
func (s *seat) wantedBy(spec *v1alpha1.StatefulClusterSpec) bool {
	return s.group.index < max(int(spec.Shards), len(spec.Racks), 1) && s.ordinal < int(spec.Replicas)
}

// tick lets a second pass.
func (w *World) tick() {
	w.db.now = w.db.now.Add(time.Second)
	for _, g := range w.groups {
		w.stepStatefulSet(g)
	}
	for i := range w.seats {
		s := &w.seats[i]
		if s.server() != nil && w.chance(7, 8) {
			w.mode.step(s.pod.host)
		}
		w.stepNode(s)
	}
	w.promises.afterFaults(w)
	w.promises.sized(w)
	switch {
	case w.ring != nil:
		w.stepRingClients()
	case w.shards != nil:
		w.stepClusterClients()
	default:
		w.stepClients()
	}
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
		if s := w.seat(w.routed); s != nil && s.pod != nil && s.pod.Ready {
			w.client = s.pod.host
		}
	}
}

// stepClusterClients has the writer begin at any member. It writes the first key of each slot all the time, and the other only once.
func (w *World) stepClusterClients() {
	if len(w.db.hosts) == 0 {
		return
	}
	first := pick(w.random, w.db.hosts)
	for k := range keyCount {
		if h := w.shards.locate(first, k); h != nil {
			if w.promises.reading(w, k, h); k%2 == 0 || h.server.data.version(k) == 0 {
				w.shards.put(h, k, int32(w.db.now.Sub(epoch)/time.Second)) //nolint:gosec // a history is short
				w.promises.wrote(w, k, h)
			}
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

// primary returns the seat that takes the writer's writes in a group, or nil.
func (w *World) primary(g *group) *seat {
	s := w.seat(w.routed)
	if w.shards != nil {
		s = g.owner()
	}
	if s == nil || s.down() || s.server() == nil || !s.server().primary || s.server().parked {
		return nil
	}
	return s
}

// owner returns the member of a shard whose claim to slots is the newest, be it running or not.
func (g *group) owner() (owner *seat) {
	for i := range g.seats {
		if n := g.seats[i].node(); n != nil && len(n.slots) > 0 && (owner == nil || n.epoch > owner.node().epoch) {
			owner = &g.seats[i]
		}
	}
	return owner
}

// whole reports whether the members that the spec asks for, and no others, are up and in step. It does not go by status.
func (w *World) whole() bool {
	if w.ring != nil {
		return w.ringWhole()
	}
	for _, g := range w.groups {
		primary := w.primary(g)
		for i := range g.seats {
			s := &g.seats[i]
			if !s.wantedBy(&w.cluster.Spec) {
				if s.pod != nil {
					return false
				}
			} else if primary == nil || s.server() == nil || s.down() || !s.pod.Ready || s.pod.Terminating || (s != primary && s.server().source != primary.server()) {
				return false
			}
		}
	}
	return w.shards == nil || w.settled()
}

// settled reports whether the slots are served, evenly spread and at rest, and each member knows that and every node, and no others.
func (w *World) settled() bool {
	var served engine.Slots
	spec := &w.cluster.Spec
	for _, g := range w.groups[:spec.Shards] {
		slots := g.owner().node().slots
		if over := slots.Count() - engine.SlotCount/int(spec.Shards); over < 0 || over > 1 {
			return false
		}
		served = served.Plus(slots)
	}
	return served.Count() == engine.SlotCount && !slices.ContainsFunc(w.db.hosts, func(h *host) bool {
		n := h.disk.node
		return !w.shards.serving(h) || len(n.sending)+len(n.receiving) > 0 || len(n.peers) != spec.Members() || slices.ContainsFunc(n.peers, func(p *peer) bool {
			return p.at.gone || p.id != p.at.disk.node.id || !slices.Equal(p.slots, p.at.disk.node.slots)
		})
	})
}

// runUntil lets time pass until done, and reports whether that came in time.
func (w *World) runUntil(done func() bool) bool {
	const patience = 20 * progressDeadline
	for limit := w.db.now.Add(patience); w.db.now.Before(limit) && w.promises.broken == nil; {
		if w.tick(); w.operator.pending == nil && w.db.now.After(w.operator.downUntil) && done() {
			return true
		}
	}
	return false
}
