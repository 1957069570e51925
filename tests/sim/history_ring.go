package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// What happens only to a ring.
const (
	Rerack     Kind = "change the number of racks"
	RackStep   Kind = "switch rollout.step"
	LoseVolume Kind = "lose the volume of"
)

var racks = [maxShards]v1alpha1.Rack{{Name: "a", Zone: "1"}, {Name: "b", Zone: "2"}, {Name: "c", Zone: "3"}, {Name: "d", Zone: "4"}}

// RandomRing returns the history of a seed for a ring.
func RandomRing(seed uint64) History {
	random := rand.New(rand.NewPCG(seed, 2)) //nolint:gosec // a history must repeat
	h := History{Seed: seed, Ring: pick(random, []Ring{Gossiping, Gossiping, Placed}), Racks: pick(random, []int{0, 2, 3, 3, 3, 3})}
	h.Replicas = [...]int32{3, 0, 2, 1}[h.Racks] + random.Int32N(2)
	h.RackBlind = random.IntN(5) == 0
	kinds := slices.Concat(pick(random, [][]Kind{planned, planned, faulty}), []Kind{Edit, Restart, Drain, Drain, Scale, RackStep, RackStep, RackStep, LoseVolume, LoseVolume})
	if h.Racks > 0 {
		kinds = append(kinds, Rerack, Rerack, Rerack)
	}
	for range 2 + random.IntN(9) {
		e := Event{Kind: pick(random, kinds), N: random.IntN(int(h.Replicas)), Then: time.Duration(pick(random, pauses)) * time.Second}
		if h.Racks > 0 {
			e.Group = clusterName + "-" + racks[random.IntN(h.Racks)].Name
		}
		switch e.Kind {
		case BadEdit, KillOperator, Resize:
			e.N = random.IntN(maxMembers)
		case Scale:
			e.N = random.IntN(int(h.Replicas) + 1)
		case Task:
			e.N = random.IntN(taskKinds * int(h.Replicas) / maxMembers)
		case Rerack:
			e.N = 1 + random.IntN(maxShards-1)
		default:
		}
		h.Events = append(h.Events, e)
	}
	return h
}

func (h History) describeRing() string {
	return fmt.Sprintf("%d racks of %d members, %s, copies by rack: %t\n", h.Racks, h.Replicas, [...]string{Gossiping: "gossiping", Placed: "placed"}[h.Ring], !h.RackBlind)
}

// makeRing returns all the racks that the ring may come to have.
func (w *World) makeRing(h History) []v1alpha1.Rack {
	w.ring = &ringMode{
		database: &w.db, kind: h.Ring, byRack: !h.RackBlind, prompt: func() bool { return w.chance(3, 4) },
		breaks: func(format string, args ...any) { w.promises.breaks(w, format, args...) },
		rackOf: func(*host) string { return "" },
	}
	if w.mode = w.ring; h.Racks == 0 {
		return nil
	}
	w.ring.rackOf = func(h *host) string { return racks[w.seat(h.id).group.index].Name }
	w.cluster.Spec.Racks = racks[:h.Racks]
	return racks[:]
}

func (w *World) changeRing(e Event) {
	switch e.Kind {
	case Rerack:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Racks = racks[:e.N+1] })
	case RackStep:
		w.editSpec(func(spec *v1alpha1.StatefulClusterSpec) {
			spec.Rollout.Step = map[bool]v1alpha1.Step{true: v1alpha1.StepRack}[spec.Rollout.Step == ""]
		})
	default:
		// No ring survives the loss of any number of volumes.
		if s := w.seat(e.member(e.N)); s.claim != nil && w.ringWhole() && w.tasksFinished() && w.operator.pending == nil {
			w.promises.faulty, s.claim.Deleting = true, true
			delete(w.promises.restarted, s.id)
			w.terminate(s)
		}
	}
}

// regrow takes back a shape that the replication factor forbids.
func (w *World) regrow() {
	if racks := len(w.cluster.Spec.Racks); w.ring.byRack && racks == copies-1 && (w.groups[racks].set != nil || w.groups[racks].size() > 0) {
		w.happen(Event{Kind: Rerack, N: copies - 1})
	}
	if w.cluster.Spec.Members() < copies {
		w.happen(Event{Kind: Scale, N: copies - 1})
	}
}

// recreate is the controller's part of engine.Recreate.
func (w *World) recreate(p *pass, op engine.Recreate) error {
	s := w.seat(op.Member)
	if s.pod != p.seen(s).pod {
		return errConflict
	}
	delete(w.promises.restarted, s.id) // as after a drain, it gets whatever template there is
	w.terminate(s)
	return nil
}
