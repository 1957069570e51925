package sim

import (
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// These are the promises of a ring.

func (s *seat) ringNode() *ringNode {
	if s.claim == nil {
		return nil
	}
	return s.claim.disk.ring
}

// holds reports whether the seat's volume has a share of the data.
func (s *seat) holds() bool { return s.ringNode() != nil && s.ringNode().owns() }

func (s *seat) serves() bool { return s.pod != nil && !s.pod.Terminating && s.pod.host.serves() }

// stepRingClients has a writer write every key at quorum, through any member.
func (w *World) stepRingClients() {
	p, r := &w.promises, w.ring
	p.racksDown(w)
	i := slices.IndexFunc(w.db.hosts, (*host).serves)
	for k := range ringKeys {
		p.quorumHas(w, k)
		// Half of the keys are written only once, so that no later write can cover up a loss.
		if version := int(w.db.now.Sub(epoch).Seconds()); i >= 0 && (k%2 == 0 || p.acked[k] == 0) && r.put(w.db.hosts[i], k, version) {
			p.acked[k] = version
		} else if k%2 == 0 && p.acked[k] > 0 && !p.faulty {
			p.breaks(w, "key %d has no quorum", k)
		}
	}
}

// quorumHas: whichever quorum of its replicas is asked for a key, one of them has what was acknowledged.
func (p *promises) quorumHas(w *World, k int) {
	stale := slices.DeleteFunc(w.ring.replicas(k, (*ringNode).owns), func(n *ringNode) bool { return n.data[k] >= p.acked[k] })
	if len(stale) >= quorum {
		p.breaks(w, "%s and %s lack an acknowledged write of key %d", stale[0].id, stale[1].id, k)
	}
}

// racksDown: but for faults, pods of two racks are never down together, whatever the operator and drains do.
func (p *promises) racksDown(w *World) {
	var first *seat
	for i := range w.seats {
		switch s := &w.seats[i]; {
		case !s.holds() || s.serves() || p.faulty:
		case first == nil:
			first = s
		case first.group != s.group || !p.byRacks:
			p.breaks(w, "%s and %s are down together", first.id, s.id)
		}
	}
}

// plannedForRing: even in a fault, no member is taken down while one of another rack is, or seems so to any member.
func (p *promises) plannedForRing(w *World, pass *pass) {
	for _, action := range pass.Actions {
		for i, op := range action.Ops {
			switch op := op.(type) {
			case plan.Evict:
				p.takingFromRing(w, pass, w.seat(op.Member))
			case plan.Delete:
				s := w.seat(op.Member)
				if s.serves() && s.pod.Ready && !plan.Has[plan.Evict](engine.Action{Ops: action.Ops[:i]}) {
					p.breaks(w, "%s is ready, and was deleted past the budget", s.id)
				}
				p.takingFromRing(w, pass, s)
			case engine.Configure:
				p.changing(w, pass, w.seat(op.Member))
			}
		}
	}
}

func (p *promises) takingFromRing(w *World, pass *pass, s *seat) {
	if !s.serves() {
		return
	}
	if pass.snapshot.Cluster.Spec.Rollout.Paused || w.log.Head().Halted() {
		p.breaks(w, "%s was restarted though the rollout stands still", s.id)
	}
	if completed := w.log.Completed(); s.pod.Ready && completed != nil && s.pod.runs.ID == completed.Revision.ID {
		p.onTime(w, pass, s)
	}
	p.byRacks = p.byRacks || w.log.Head().Spec.Rollout.Step == v1alpha1.StepRack
	for i := range w.seats {
		switch other := &w.seats[i]; {
		case other == s || !other.holds():
		case !other.serves() || other.misread != engine.Answered:
			p.breaks(w, "%s was restarted while %s was down or unreadable", s.id, other.id)
		default:
			p.heeding(w, s, other)
		}
	}
}

// heeding: the view of each member counts.
func (p *promises) heeding(w *World, s, other *seat) {
	seen := w.ring.observe(other.pod.host).Ring
	for _, n := range w.ring.nodes {
		if peer := seen.Peers[n.id]; n != s.ringNode() && (peer.Phase != engine.Normal || peer.Liveness == engine.Dead || slices.Contains(seen.Hints, n.id)) {
			p.breaks(w, "%s was restarted while %s found %s down, moving or behind", s.id, other.id, n.id)
		}
	}
}

// discardingFromRing: no volume goes before its member has left, unless a task asks for that.
func (p *promises) discardingFromRing(w *World, s *seat) {
	if !w.replacing(s) && slices.Contains(w.ring.nodes, s.ringNode()) {
		p.breaks(w, "the volume of %s was deleted before it had left", s.id)
	}
}

// ringWhole reports whether the members that the spec asks for, and no others, have a place and serve.
func (w *World) ringWhole() bool {
	for i := range w.seats {
		s := &w.seats[i]
		if !s.wantedBy(&w.cluster.Spec) {
			if s.pod != nil || s.claim != nil && !s.claim.Blank {
				return false
			}
		} else if !s.serves() || !s.pod.Ready || s.ringNode().phase != engine.Normal {
			return false
		}
	}
	return len(w.ring.nodes) == w.cluster.Spec.Members()
}
