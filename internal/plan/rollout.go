package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// handoverBackoff spaces out handovers that fail, since each pauses writes.
const handoverBackoff = 5 * time.Second

// rule says why an outdated pod must stay for now, or returns nil.
type rule func(*planner, *member) *engine.Wait

var (
	// rolloutRules are about the target, and the same for every member.
	rolloutRules = []rule{notHalted, notPaused, podsAdmitted, secretsSound, dataFits}
	// inPlaceRules are for a pod that is changed as it runs, and turnRules say when that may begin.
	inPlaceRules = slices.Concat(rolloutRules, []rule{itsTime, serverListens})
	turnRules    = slices.Concat(inPlaceRules, []rule{canaryFirst, rackByRack, oneAtATime, oneChangeAtATime, replicasFirst, changedOnesServe})
	// mendRules put right a pod that is labelled with the target and has strayed from it. Nothing holds that back.
	mendRules = []rule{dataFits, serverListens}
	// everyPodRules are for a pod that is replaced, even one that serves nothing.
	everyPodRules = slices.Concat(rolloutRules, []rule{itsTime, volumeReadable, dataElsewhere, canaryFirst, templateInPlace, slotTaken})
	// servingPodRules protect the database. The topology has the last word after them.
	servingPodRules = []rule{scaleInFirst, oneAtATime, oneChangeAtATime, replicasFirst, othersHealthy, rackByRack}
)

// roll changes the outdated pods whose turn it is, and gives each of the others its reason to wait.
func (p *planner) roll() {
	if p.head.Spec.Stopped {
		return
	}
	for _, m := range p.queue() {
		switch {
		case m.way == Restart:
			m.waiting = p.replace(m)
		case !m.surplus:
			m.waiting = p.change(m)
		}
	}
}

func (p *planner) change(m *member) *engine.Wait {
	rules := turnRules
	if p.changed(m) {
		rules = mendRules
	} else if m.changing {
		rules = inPlaceRules
	}
	if wait := p.check(rules, m); wait != nil {
		return wait
	}
	m.changing = true
	return p.adjust(m)
}

func (p *planner) replace(m *member) *engine.Wait {
	switch wait := p.check(everyPodRules, m); {
	case wait != nil:
		return wait
	case p.servesNothing(m):
		p.remove(m, fmt.Sprintf("%s serves nothing, and is replaced with revision %s", m.ID, p.head.Revision.ID), Delete{m.ID})
	case !m.surplus:
		return p.restart(m)
	}
	return nil
}

// remove plans the end of a pod. A condemned claim goes first, so that the next pod cannot get it.
func (p *planner) remove(m *member, message string, ops ...engine.Op) {
	if m.condemned && m.Claim != nil {
		p.do(Refilling, fmt.Sprintf("%s gets a new volume", m.ID), append([]engine.Op{Discard{m.ID}}, ops...)...)
	} else {
		p.do(Restarting, message, ops...)
	}
}

// queue returns the outdated members, those that the database would miss least first.
func (p *planner) queue() []*member {
	var queue []*member
	for i := range slices.Backward(p.members) {
		if m := &p.members[i]; m.present() && m.outdated() {
			queue = append(queue, m)
		}
	}
	if p.racked != nil {
		slices.SortStableFunc(queue, func(a, b *member) int { return a.group.index - b.group.index })
	}
	worth := func(m *member) int {
		switch {
		case m.changing:
			return -1 // it goes on to the end
		case m.role == v1alpha1.Primary:
			return 2
		case m.ailing == nil:
			return 1
		default:
			return 0
		}
	}
	slices.SortStableFunc(queue, func(a, b *member) int { return cmp.Compare(worth(a), worth(b)) })
	return queue
}

func (p *planner) check(rules []rule, m *member) *engine.Wait {
	for _, rule := range rules {
		if wait := rule(p, m); wait != nil {
			return wait
		}
	}
	return nil
}

// proven reports whether every member has run the target in health.
func (p *planner) proven() bool { return p.completed != nil && p.completed.ID == p.head.Revision.ID }

func (p *planner) restart(m *member) *engine.Wait {
	if wait := p.check(servingPodRules, m); wait != nil {
		return wait
	}
	pressed := m.ailing != nil || m.doomed()
	if wait := p.release(m, engine.Restart, func(heir *member) bool { return !heir.outdated() || pressed && !heir.doomed() }); wait != nil {
		return wait
	}
	message := fmt.Sprintf("%s restarts into revision %s", m.ID, p.head.Revision.ID)
	if !m.Pod.Ready {
		// It takes nothing from the budget, and would be refused if its siblings shared its fault.
		p.remove(m, message, Delete{m.ID})
		return nil
	}
	ops := []engine.Op{Evict{m.ID}}
	for _, mate := range p.rackMates(m) {
		ops = append(ops, Delete{mate.ID}) // only once the eviction has gone through, and holds every drain back
	}
	if len(ops) > 1 {
		message = fmt.Sprintf("%d members of %s restart into revision %s", len(ops), m.group.Name, p.head.Revision.ID)
	}
	p.remove(m, message+after("; ", p.podByPod()), ops...)
	budget := m.group.Name
	if p.racked != nil {
		budget = p.Cluster.Name
	}
	return engine.Waitf(WaitBudget, "%s is to be evicted, as soon as the PodDisruptionBudget %s allows", m.ID, budget)
}

// release asks the topology whether a member may go, and plans the handover that must come first.
func (p *planner) release(m *member, why engine.Departure, mayInherit func(*member) bool) *engine.Wait {
	if p.settling && m.ailing == nil {
		return engine.Waitf(WaitRoles, "the members are still taking up their roles")
	}
	if wait := p.view.Maintaining(); wait != nil && m.ailing == nil {
		return wait
	}
	var heirs []engine.ID
	for i := range m.group.members {
		if heir := &m.group.members[i]; heir != m && mayInherit(heir) {
			heirs = append(heirs, heir.ID)
		}
	}
	handover, wait := p.Topology.Release(p.view, m.ID, why, heirs)
	if handover == nil {
		return wait
	}
	// One handover at a time, in the whole cluster: those of shards compete for votes.
	if !p.settling && !p.tooSoon(*handover) && !Has[engine.Handover](p.actions...) {
		p.actions = append(p.actions, *handover)
	}
	return engine.Waitf(WaitHandover, "%s has to hand its role to a replica", m.ID)
}

func (p *planner) tooSoon(action engine.Action) bool {
	return Has[engine.Handover](action) && p.Now.Sub(p.HandoverFailed) < handoverBackoff
}

func notHalted(p *planner, _ *member) *engine.Wait {
	if p.head.Halted() {
		return engine.Waitf(WaitRetry, "the rollout has halted")
	}
	return nil
}

func notPaused(p *planner, _ *member) *engine.Wait {
	if p.Cluster.Spec.Rollout.Paused {
		return engine.Waitf(WaitResume, "spec.rollout.paused is set")
	}
	return nil
}

// podsAdmitted stops at a template whose pods would be refused, or a change that has been.
func podsAdmitted(p *planner, _ *member) *engine.Wait {
	if p.Refusal != nil {
		return &engine.Wait{Reason: WaitTemplate, Message: p.Refusal.Message}
	}
	if refusal := p.refusal(); refusal != "" {
		return &engine.Wait{Reason: WaitRetry, Message: refusal}
	}
	return nil
}

func dataFits(p *planner, _ *member) *engine.Wait {
	if p.tooSmall != nil {
		return &engine.Wait{Reason: WaitMemory, Message: p.tooSmall.Message}
	}
	return nil
}

// volumeReadable keeps an old image off files that a newer one has opened.
func volumeReadable(p *planner, m *member) *engine.Wait {
	if p.tainted(m) {
		return engine.Waitf(WaitRefill, "%s has opened the volume of %s", p.opener(m), m.ID)
	}
	return nil
}

// templateInPlace makes sure that the pod comes back as the target. Until the StatefulSet's controller
// has observed the latest generation, it may still make pods from the template before.
func templateInPlace(p *planner, m *member) *engine.Wait {
	g, s, target := m.group, m.group.Set, p.head.Revision.ID
	orphaned := slices.ContainsFunc(p.actions, func(a engine.Action) bool {
		orphan, is := a.Ops[0].(OrphanSet)
		return is && orphan.Group == g.Name
	})
	if s == nil || s.Revision != target || g.template.ID != target || s.Edited || s.Deleting || orphaned ||
		p.anyGroup(func(g *group) bool { return g.Set != nil && !g.Set.Observed }) {
		return engine.Waitf(WaitTemplate, "the StatefulSet %s does not make pods of revision %s yet", g.Name, target)
	}
	if (m.condemned || m.doomed()) && s.Storage != p.storage && m.ailing == nil {
		return engine.Waitf(WaitTemplate, "the StatefulSet does not make volumes of the new size and class yet")
	}
	return nil
}

// scaleInFirst keeps the two kinds of disruption apart. An ailing or doomed member is exempt: the scale-in may be waiting for it.
func scaleInFirst(_ *planner, m *member) *engine.Wait {
	if m.ailing == nil && !m.doomed() && m.group.scope.any(func(o *member) bool { return o.surplus || o.group.leftovers() }) {
		return engine.Waitf(WaitScaleIn, "surplus members leave first")
	}
	return nil
}

func oneAtATime(p *planner, m *member) *engine.Wait {
	if p.disturbs(m.group) {
		return engine.Waitf(WaitTurn, "another member goes before %s", m.ID)
	}
	if other := m.group.scope.find(func(o *member) bool { return o.Pod != nil && o.Pod.Terminating }); other != nil {
		return &engine.Wait{Reason: WaitTurn, Message: other.ailing.Message}
	}
	return nil
}

// replicasFirst has the role move only once, and only to a revision that every replica runs in health.
// A primary that is not ready cannot wait for that: no replica may go before it is.
func replicasFirst(_ *planner, m *member) *engine.Wait {
	canWait := m.ailing == nil || m.way == InPlace && m.Pod.Ready
	if m.role == v1alpha1.Primary && canWait && m.group.members.any(func(o *member) bool { return o != m && o.outdated() && !o.surplus }) {
		return engine.Waitf(WaitReplicas, "%s is the primary, and goes last", m.ID)
	}
	return nil
}

// othersHealthy lets a bad revision take down one member of a scope at most. An ailing member need not wait for
// others that are as outdated as itself, nor for any on the way back to a revision that is known to work.
func othersHealthy(p *planner, m *member) *engine.Wait {
	other := m.group.scope.find(func(o *member) bool {
		return o != m && o.ailing != nil && (m.ailing == nil || !p.proven() && !o.outdated())
	})
	if other != nil {
		return &engine.Wait{Reason: WaitOthersHealthy, Message: other.ailing.Message}
	}
	return nil
}
