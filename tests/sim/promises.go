package sim

import (
	"fmt"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// promises watches a world, and keeps the first promise that is broken in it.
// It goes by what the user did and what the servers hold, not by what the operator believes.
type promises struct {
	broken error

	// asks counts what the user has done that may restart pods, and answered how much of it the log has seen.
	asks, answered int
	// restarted tells which members the operator has restarted since the target last moved.
	restarted [maxMembers]bool
	// mayRestart is true once the user has done anything that calls for a restart.
	mayRestart bool
	// started names the tasks that the log has started.
	started []string
	// mayReopen is true where the user has taken it on themselves to start an old image on newer files.
	mayReopen bool
	// provenImage is the newest that every member has run.
	provenImage string

	// safe is the newest acknowledged write that must survive.
	safe *write
	// faulty is true from a crash or a cut until the cluster is whole again. Until then, a tail may be lost.
	faulty bool
}

func (p *promises) breaks(w *World, format string, args ...any) {
	if p.broken == nil {
		p.broken = fmt.Errorf("at %s: %s", w.db.now.Sub(epoch), fmt.Sprintf(format, args...))
	}
}

// appending: no unasked restart, and a log that never goes back.
func (p *promises) appending(w *World, entry *revision.Entry) {
	head := w.log.Head()
	if head == nil {
		p.restarted = [maxMembers]bool{}
		return
	}
	if entry.Cluster == head.Cluster && entry.Generation < head.Generation {
		p.breaks(w, "the log went back from generation %d to %d", head.Generation, entry.Generation)
	}
	if entry.Cause == revision.RolledBack && head.Failure != nil && head.Revision.ID == w.log.Completed().Revision.ID {
		p.breaks(w, "a rollout was stopped twice")
	}
	byTask := len(entry.Tasks) > 0 && (len(head.Tasks) == 0 || entry.Tasks[len(entry.Tasks)-1].UID != head.Tasks[len(head.Tasks)-1].UID)
	if byTask {
		p.starting(w, entry)
	}
	if entry.Cause == revision.Completed {
		p.provenImage = max(p.provenImage, entry.Revision.Image())
	}
	if entry.Revision.ID != head.Revision.ID {
		named := string(entry.Revision.ID) == w.requests.ApplyHeld || entry.Cause == revision.HeldApplied && entry.Spec.Rollout.OperatorChanges == v1alpha1.Apply
		if p.restarted = [maxMembers]bool{}; entry.Cause != revision.RolledBack && !named && !byTask && p.asks == p.answered {
			p.breaks(w, "the target moved to %s (%s) unasked", entry.Revision.ID, entry.Cause)
		}
	}
	if w.operator.pending == nil && entry.Generation == w.cluster.Generation && w.operator.decided.requests == w.requests && entry == w.operator.decision.Next {
		p.answered = p.asks
	}
}

// removing allows for ephemeral data, which ends with its last pod.
func (p *promises) removing(w *World) {
	p.faulty = p.faulty || (w.db.persistence == Ephemeral && (len(w.db.hosts) == 1 || w.set != nil && w.set.Replicas == 1))
}

// restarting: no needless restart, and none twice.
func (p *promises) restarting(w *World, s *seat) {
	if p.removing(w); s.pod.Terminating || !s.pod.Started || (s.claim != nil && s.claim.Deleting) || w.replacing(s) {
		return
	}
	i := w.ordinal(s.id)
	if !p.mayRestart && s.server() != nil {
		p.breaks(w, "%s was restarted for a change that could be made in place", s.id)
	} else if s.pod.runs.ID == w.log.Head().Revision.ID && s.server() != nil {
		p.breaks(w, "%s was restarted though it ran the target", s.id)
	} else if p.restarted[i] {
		p.breaks(w, "%s was restarted twice for one target", s.id)
	}
	p.restarted[i] = true
}

// planned: the budget, and all else that must be true of the world when the operator decides to take a member down.
func (p *promises) planned(w *World, pass *pass) {
	var taken []*seat
	for _, action := range pass.Actions {
		for _, op := range action.Ops {
			switch op := op.(type) {
			case plan.Evict:
				taken = append(taken, &w.seats[w.ordinal(op.Member)])
			case plan.Delete:
				if s := &w.seats[w.ordinal(op.Member)]; s.pod.Ready {
					p.breaks(w, "%s is ready, and was deleted past the budget", s.id)
				} else if s.server() != nil {
					taken = append(taken, s)
				}
			case plan.ApplySet:
				if head := w.log.Head(); op.Shape.Revision == head.Revision.ID && flawOf(&head.Revision) == refused {
					p.breaks(w, "the StatefulSet got a template whose pods are refused")
				}
			case engine.Configure:
				p.changing(w, pass, &w.seats[w.ordinal(op.Member)])
			case engine.Promote:
				if primary := w.primary(); primary != nil && primary.id != op.Member && !p.faulty {
					p.breaks(w, "%s was promoted while %s served", op.Member, primary.id)
				}
			}
		}
	}
	if len(taken) > 1 {
		p.breaks(w, "%d running members were taken down at once", len(taken))
	}
	for _, s := range taken {
		p.takingDown(w, pass, s)
	}
}

func (p *promises) takingDown(w *World, pass *pass, s *seat) {
	head, completed := w.log.Head(), w.log.Completed()
	if pass.snapshot.Cluster.Spec.Rollout.Paused || head.Halted() {
		p.breaks(w, "%s was restarted though the rollout stands still", s.id)
	}
	if s.pod.Ready && s.server() != nil && completed != nil && s.pod.runs.ID == completed.Revision.ID {
		p.onTime(w, pass, s)
		if !w.set.Restarting {
			p.breaks(w, "%s was restarted without a slot", s.id)
		}
	}
	inStep := s.server() != nil && w.primary() != nil && s.server().source == w.primary().server() && w.db.now.Sub(s.server().heard) < engine.FenceAfter
	serving := s.pod.Ready && (s.server() == nil || s.server().primary || inStep)
	for i := range w.set.Replicas {
		switch other := &w.seats[i]; {
		case other == s:
		case s == w.primary():
			p.breaks(w, "%s was restarted while it was the primary", s.id)
		case serving && !p.faulty && (other.server() == nil || other.pod.Terminating || !other.pod.Ready):
			p.breaks(w, "%s was restarted while %s was down", s.id, other.id)
		case other.pod != nil && other.pod.runs.ID == head.Revision.ID && flawOf(other.pod.runs) != sound &&
			!s.down() && (completed == nil || completed.Revision.ID != head.Revision.ID):
			p.breaks(w, "%s was given a revision that had already taken down %s", s.id, other.id)
		}
	}
}

// opening: an old image is not started on what an unproven one has written, if an operator lived to see that.
func (p *promises) opening(w *World, s *seat) {
	c, image := s.pod.claim, s.pod.runs.Image()
	if c == nil {
		return
	}
	if image == p.provenImage && c.format > image && c.OpenedBy == c.format && !p.mayReopen && c.record.Standing != engine.Left {
		p.breaks(w, "image %s was started on the volume of %s, which %s had opened", image, s.id, c.format)
	}
	c.format = image
}

// promoting gives up the writes of a primary whose partition has healed just too late to stop the failover.
func (p *promises) promoting(w *World, s *seat) {
	if p.faulty && w.primary() != nil && s.server() != nil && s.record().Standing == engine.Leading {
		p.safe = common(p.safe, s.server().data)
	}
}

// killed allows for a new image that started just as the template went back, with no operator left to put that right.
func (p *promises) killed(w *World) {
	for _, s := range w.seats {
		p.mayReopen = p.mayReopen || (s.claim != nil && w.set != nil && s.claim.format > w.set.template.Image())
	}
}

// copying: never an empty source.
func (p *promises) copying(w *World, from, to *host) {
	if from.server.data == nil && common(to.server.data, p.safe) != nil {
		p.breaks(w, "%s was wiped by a copy of %s, which is empty", to.id, from.id)
	}
}

// acknowledged: no acknowledged write is lost, but for what afterFaults has given up.
func (p *promises) acknowledged(w *World, by *host) {
	if primary := w.primary(); primary == nil || primary.pod.host != by {
		if p.faulty {
			return // a deposed primary, in the moments before it is told
		}
	}
	if !by.server.data.holds(p.safe) {
		p.breaks(w, "%s takes writes, and lacks %d that were acknowledged", by.id, p.safe.len()-common(by.server.data, p.safe).len())
	}
	p.safe = by.server.data
}

// afterFaults gives up the writes that Holdfast does not promise to keep.
func (p *promises) afterFaults(w *World) {
	if p.faulty && w.whole() && w.is("Ready") && w.operator.pending == nil && w.db.now.After(w.operator.downUntil) {
		p.faulty = false
	}
	chosen := w.db.persistence == Ephemeral && w.set != nil && w.set.Replicas <= 1
	if last := w.seats[0].pod; chosen && last != nil && last.Terminating {
		p.faulty = true
	}
	if primary := w.primary(); (p.faulty || chosen) && (primary == nil || primary.misread != engine.Answered || chosen) {
		p.safe = common(p.safe, w.survivingData(chosen))
	}
}

// survivingData returns what must outlive a lost primary: all that its best replica has, or else what every copy has.
func (w *World) survivingData(bestCopy bool) *write {
	var best, least *write
	var replicas, copies int
	for i := range w.seats {
		s := &w.seats[i]
		var data *write
		switch server := s.server(); {
		case s.record().Standing == engine.Left:
			continue
		case server != nil:
			data = server.data
			if bestCopy || ((server.streamed || server.primary) && !s.down() && !s.pod.Terminating && s.misread == engine.Answered && s.record().Standing == engine.InSync) {
				if replicas++; data.len() > best.len() {
					best = data
				}
			}
		case s.claim != nil && !s.claim.Deleting:
			data = s.claim.disk.data
		}
		if data != nil {
			if copies++; copies == 1 {
				least = data
			}
			least = common(least, data)
		}
	}
	if replicas > 0 {
		return best
	}
	return least
}
