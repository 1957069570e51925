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
	restarted map[engine.ID]bool
	// mayRestart is true once the user has done anything that calls for a restart.
	mayRestart bool
	// started names the tasks that the log has started.
	started []string
	// mayReopen is true where the user has taken it on themselves to start an old image on newer files.
	mayReopen bool
	// provenImage is the newest that every member has run.
	provenImage string

	// safe is, for each group, the newest acknowledged write that must survive.
	safe [maxShards]*write
	// versions are those of a sharded cluster's keys that must survive, wherever their slots go.
	versions keyspace
	// acked are those of a ring's keys, and byRacks is true once it has been asked to roll whole racks.
	acked   versions
	byRacks bool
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
		clear(p.restarted)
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
		if clear(p.restarted); entry.Cause != revision.RolledBack && !named && !byTask && p.asks == p.answered {
			p.breaks(w, "the target moved to %s (%s) unasked", entry.Revision.ID, entry.Cause)
		}
	}
	if w.operator.pending == nil && entry.Generation == w.cluster.Generation && w.operator.decided.requests == w.requests && entry == w.operator.decision.Next {
		p.answered = p.asks
	}
}

// removing allows for ephemeral data, which ends with its last pod.
func (p *promises) removing(w *World, g *group) {
	pods := 0
	for i := range g.seats {
		if g.seats[i].pod != nil {
			pods++
		}
	}
	p.faulty = p.faulty || (w.db.persistence == Ephemeral && (pods == 1 || g.set != nil && g.set.Replicas == 1))
}

// restarting: no needless restart, and none twice.
func (p *promises) restarting(w *World, s *seat) {
	if p.removing(w, s.group); s.pod.Terminating || !s.pod.Started || (s.claim != nil && s.claim.Deleting) || w.replacing(s) {
		return
	}
	switch {
	case !p.mayRestart && s.server() != nil:
		p.breaks(w, "%s was restarted for a change that could be made in place", s.id)
	case s.pod.runs.ID == w.log.Head().Revision.ID && s.server() != nil:
		p.breaks(w, "%s was restarted though it ran the target", s.id)
	case p.restarted[s.id]:
		p.breaks(w, "%s was restarted twice for one target", s.id)
	}
	p.restarted[s.id] = true
}

// planned: the budget, and all else that must be true of the world when the operator decides to take a member down.
func (p *promises) planned(w *World, pass *pass) {
	if w.ring != nil {
		p.plannedForRing(w, pass)
		return
	}
	var taken []*seat
	handovers := 0
	for _, action := range pass.Actions {
		for _, op := range action.Ops {
			switch op := op.(type) {
			case plan.Evict:
				taken = append(taken, w.seat(op.Member))
			case plan.Delete:
				if s := w.seat(op.Member); s.pod.Ready {
					p.breaks(w, "%s is ready, and was deleted past the budget", s.id)
				} else if s.server() != nil {
					taken = append(taken, s)
				}
			case plan.ApplySet:
				if head := w.log.Head(); op.Shape.Revision == head.Revision.ID && flawOf(&head.Revision) == refused {
					p.breaks(w, "the StatefulSet got a template whose pods are refused")
				}
			case engine.Configure:
				p.changing(w, pass, w.seat(op.Member))
			case engine.Promote:
				p.deposing(w, w.seat(op.Member))
			case engine.TakeOver:
				p.deposing(w, w.seat(op.Member))
			case engine.Handover:
				if handovers++; handovers > 1 {
					p.breaks(w, "%d primaries handed over at once", handovers)
				}
				p.handingOver(w, w.seat(op.From))
			case engine.Note:
				if op.Record.Standing == engine.Left {
					p.leaving(w, w.seat(op.Member))
				}
			}
		}
	}
	p.takingAllDown(w, pass, taken)
}

func (p *promises) takingAllDown(w *World, pass *pass, taken []*seat) {
	for i, s := range taken {
		for _, other := range taken[:i] {
			if other.group == s.group || w.badTarget() {
				p.breaks(w, "%s and %s were taken down at once", other.id, s.id)
			}
		}
		p.takingDown(w, pass, s)
	}
}

// badTarget reports whether the target cannot run, and has never been seen to.
func (w *World) badTarget() bool {
	target, completed := &w.log.Head().Revision, w.log.Completed()
	return flawOf(target) != sound && (completed == nil || completed.Revision.ID != target.ID)
}

func (p *promises) deposing(w *World, heir *seat) {
	if primary := w.primary(heir.group); primary != nil && primary != heir && !p.faulty {
		p.breaks(w, "%s was promoted while %s served", heir.id, primary.id)
	}
}

// handingOver: a primary that only has to restart goes after all of its replicas.
func (p *promises) handingOver(w *World, from *seat) {
	head := w.log.Head()
	if p.faulty || !from.pod.Ready || from.pod.Terminating || !from.wantedBy(&head.Spec) || !w.tasksFinished() || from.claim != nil && from.claim.Deleting {
		return
	}
	for _, other := range from.group.seats[:head.Spec.Replicas] {
		if other.id != from.id && (other.pod == nil || other.pod.runs.ID != head.Revision.ID && !revision.SameSpecs(other.pod.runs, &head.Revision)) {
			p.breaks(w, "%s handed over before %s had been changed", from.id, other.id)
		}
	}
}

func (p *promises) takingDown(w *World, pass *pass, s *seat) {
	head, completed := w.log.Head(), w.log.Completed()
	if pass.snapshot.Cluster.Spec.Rollout.Paused || head.Halted() {
		p.breaks(w, "%s was restarted though the rollout stands still", s.id)
	}
	if s.pod.Ready && s.server() != nil && completed != nil && s.pod.runs.ID == completed.Revision.ID {
		p.onTime(w, pass, s)
		hurried := w.replacing(s) && w.running(func(t *v1alpha1.StatefulTask) bool { return t.Spec.IgnoreWindows })
		if !s.group.set.Restarting && !hurried {
			p.breaks(w, "%s was restarted without a slot", s.id)
		}
	}
	primary := w.primary(s.group)
	inStep := s.server() != nil && primary != nil && s.server().source == primary.server() && w.db.now.Sub(s.server().heard) < engine.FenceAfter
	serving := s.pod.Ready && (s.server() == nil || s.server().primary || inStep)
	for i := range w.seats {
		other := &w.seats[i]
		switch sibling := other.group == s.group; {
		case other == s || other.group.set == nil || other.ordinal >= other.group.set.Replicas:
		case sibling && s == primary:
			p.breaks(w, "%s was restarted while it was the primary", s.id)
		case sibling && serving && !p.faulty && (other.server() == nil || other.pod.Terminating || !other.pod.Ready):
			p.breaks(w, "%s was restarted while %s was down", s.id, other.id)
		case other.pod != nil && other.pod.runs.ID == head.Revision.ID && w.badTarget() && !s.down():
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
	if p.faulty && w.primary(s.group) != nil && s.server() != nil && s.record().Standing == engine.Leading {
		p.keepOnly(s.group, s.server().data)
	}
}

// killed allows for a new image that started just as the template went back, with no operator left to put that right.
func (p *promises) killed(w *World) {
	for _, s := range w.seats {
		p.mayReopen = p.mayReopen || (s.claim != nil && s.group.set != nil && s.claim.format > s.group.set.template.Image())
	}
}

// copying: never an empty source.
func (p *promises) copying(w *World, from, to *host) {
	if from.server.data == nil && common(to.server.data, p.safe[w.seat(to.id).group.index]) != nil {
		p.breaks(w, "%s was wiped by a copy of %s, which is empty", to.id, from.id)
	}
}

// acknowledged: no acknowledged write is lost, but for what afterFaults has given up.
func (p *promises) acknowledged(w *World, by *host) {
	g := w.seat(by.id).group
	if primary := w.primary(g); p.faulty && (primary == nil || primary.pod.host != by) {
		return // a deposed primary, in the moments before it is told
	}
	safe := &p.safe[g.index]
	if !by.server.data.holds(*safe) {
		p.breaks(w, "%s takes writes, and lacks %d that were acknowledged", by.id, (*safe).len()-common(by.server.data, *safe).len())
	}
	if *safe = by.server.data; w.shards != nil && by.server.data.keyCount() == 0 {
		*safe = nil // other shards have it all
	}
}

// keepOnly gives up those of a group's writes that are not in data.
func (p *promises) keepOnly(g *group, data *write) {
	safe := &p.safe[g.index]
	for kept := common(*safe, data); *safe != kept; *safe = (*safe).before {
		p.versions[(*safe).key] = 0
	}
}

// afterFaults gives up the writes that Holdfast does not promise to keep.
func (p *promises) afterFaults(w *World) {
	if p.faulty && w.is("Ready") && w.whole() && w.operator.pending == nil && w.db.now.After(w.operator.downUntil) {
		p.faulty = false
	}
	for _, g := range w.groups {
		chosen := w.db.persistence == Ephemeral && g.set != nil && g.set.Replicas <= 1
		if last := g.seats[0].pod; chosen && last != nil && last.Terminating && last.record.Standing != engine.Left {
			p.faulty = true
		}
		if !p.faulty && !chosen {
			continue
		}
		if primary := w.primary(g); primary == nil || primary.misread != engine.Answered || chosen {
			p.keepOnly(g, g.survivingData(chosen))
		}
	}
}

// survivingData returns what must outlive a lost primary: all that its best replica has, or else what every copy has.
func (g *group) survivingData(bestCopy bool) *write {
	var best, least *write
	var replicas, copies int
	for i := range g.seats {
		s := &g.seats[i]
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
