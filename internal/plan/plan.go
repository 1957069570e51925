// Package plan decides when things happen to a cluster. Next turns a snapshot into the actions to take,
// a named reason for each pod that must wait, and the status to report. It is pure.
package plan

import (
	"fmt"
	"slices"
	"time"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// Plan is what to do about a snapshot.
type Plan struct {
	// Actions must come from a snapshot that was read past any cache.
	Actions []engine.Action
	// Pressing is true where they give the database a primary, which no slow question may hold up.
	Pressing bool
	Status   v1alpha1.StatefulClusterStatus
	// Events tell of how Status differs from the cluster's. They are for when it has been stored.
	Events []Event
	// Tasks holds the status of each unfinished task, by name.
	Tasks map[string]v1alpha1.StatefulTaskStatus
	Stake Stake
	// Recheck is when to look again, since a database sends no word of its changes.
	Recheck time.Duration
}

// Event is something to tell the user.
type Event struct {
	Warning bool
	Reason  engine.Reason
	Message string
}

// Next returns the plan for a snapshot.
func Next(s *Snapshot) Plan {
	p := newPlanner(s)
	p.heal()
	pressing := Has[engine.Promote](p.actions...) || Has[engine.TakeOver](p.actions...) || Has[engine.Handover](p.actions...)
	if p.blocked = p.obstacle(); p.blocked == nil {
		p.deploy()
	}
	plan := p.report()
	plan.Pressing = pressing
	return plan
}

// planner is a snapshot, what follows from it, and the plan so far.
type planner struct {
	*Snapshot
	// head is the newest entry of the log. Its spec is the last that was accepted, and so the one in force.
	head *revision.Entry
	// completed is the last revision that every member ran in health, or nil.
	completed *revision.Revision
	// plainRestart is true where the target's pods are as those of that revision.
	plainRestart bool
	groups       []group
	// members are those of every group.
	members members
	// racked is nil unless the topology is of that kind.
	racked   engine.Racked
	storage  Storage
	deadline time.Duration
	soak     time.Duration
	view     engine.View
	health   engine.Health
	progress *v1alpha1.Progress
	canary   *v1alpha1.Canary
	// tasks are in order. Running are those that the log has started.
	tasks, running []*task
	// maintenance is a started task that disrupts nothing, or nil. It is not among those running.
	maintenance *task
	// deferred is why planned changes wait for their time.
	deferred *deferral
	// tooSmall is why the data does not fit the target.
	tooSmall *engine.Wait

	actions []engine.Action
	// restarting is true where the cluster should have one of the fleet's slots.
	restarting bool
	// blocked is why nothing but healing can be done.
	blocked *engine.Wait
	// rejected is why the spec in the resource is not accepted.
	rejected *engine.Wait
	// settling is true while the topology has work to do.
	settling bool
}

func newPlanner(s *Snapshot) *planner {
	p := &planner{Snapshot: s, head: s.Log.Head()}
	p.racked, _ = s.Topology.(engine.Racked)
	if p.lineUp(); p.head == nil {
		return p
	}
	if entry := s.Log.Completed(); entry != nil {
		p.completed = &entry.Revision
		p.plainRestart = !p.proven() && revision.SameSpecs(p.completed, &p.head.Revision)
	}
	// The spec was checked as it entered the log.
	p.storage, _ = storageOf(&p.head.Spec)
	p.deadline, p.soak, _ = durationsOf(&p.head.Spec)
	p.formGroups()
	p.view = engine.View{Size: int(p.head.Spec.Replicas), Routed: s.Routed, Origin: s.Origin, Members: make([]engine.Member, len(p.members))}
	for i := range p.members {
		m := &p.members[i]
		m.condemned = p.condemns(m)
		p.view.Members[i] = m.forTopology()
	}
	p.health = s.Topology.Assess(p.view)
	known := map[revision.ID]likeness{}
	for i := range p.members {
		m := &p.members[i]
		m.role, m.ailing = p.health.Members[m.ID].Role, m.ailment(p.health.Members[m.ID].Wait)
		if m.Pod != nil {
			m.state = p.stateOf(m, known)
			m.way = p.wayOf(m)
			m.changing = m.way == InPlace && m.state.size.ID == p.head.Revision.ID && !p.changed(m)
		}
	}
	p.tooSmall = p.outgrown()
	p.schedule()
	p.progress = p.measureProgress()
	return p
}

// deploy plans all that needs the log. A new entry goes alone: the rest is planned from it once it is stored.
func (p *planner) deploy() {
	if next := p.nextEntry(); next != nil {
		p.do(engine.Reason(next.Cause), describeEntry(next), Append{next})
		return
	}
	if p.head != nil {
		p.move()
	}
}

// move plans the next steps towards the head of the log.
func (p *planner) move() {
	p.keepSurroundings()
	p.keepVolumes()
	p.restarting = p.shouldHaveSlot()
	for i := range p.groups {
		if g := &p.groups[i]; p.keepSet(g) && !p.head.Spec.Stopped {
			p.scaleIn(g)
		}
	}
	p.switchOver()
	p.roll()
	p.maintain()
}

func (p *planner) nextEntry() *revision.Entry {
	if p.rejected = p.rejection(); p.rejected == nil && p.Decision.Next != nil {
		return p.Decision.Next
	}
	if p.head == nil {
		return nil
	}
	if p.Decision.Unasked != nil {
		if why, _ := p.trialWait(); why == "" {
			return p.Decision.Unasked
		}
	}
	if p.head.Completed != p.head.Sequence && p.rolledOut() {
		return p.Log.Complete()
	}
	if entry := p.stopFailedRollout(); entry != nil {
		return entry
	}
	return p.startTask()
}

func describeEntry(e *revision.Entry) string {
	switch e.Cause {
	case revision.Completed:
		return fmt.Sprintf("every member runs revision %s", e.Revision.ID)
	case revision.TaskStarted:
		return fmt.Sprintf("the task %s has started", e.Tasks[len(e.Tasks)-1].Name)
	case revision.SpecObserved, revision.RolledBack, revision.Halted:
		return "" // the first is no news, and the Stalled condition tells of the others
	default:
		return fmt.Sprintf("the target is revision %s", e.Revision.ID)
	}
}

// keepSurroundings looks after what is not a pod. Nothing holds that back.
func (p *planner) keepSurroundings() {
	if p.Ownerless {
		p.quietly(AdoptLog{})
	}
	for _, name := range p.secretsToGenerate() {
		p.quietly(Generate{name})
	}
	if p.Unpublished {
		p.quietly(Publish{})
	}
	var inUse []revision.ID
	for _, g := range p.Groups {
		for _, m := range g.Members {
			if m.Pod != nil {
				inUse = append(inUse, m.Pod.Revision, m.Pod.Sized)
			}
		}
		if g.Set != nil {
			inUse = append(inUse, g.Set.Revision)
		}
	}
	for _, m := range p.members {
		if m.state != nil {
			inUse = append(inUse, m.state.config.ID, m.state.size.ID)
		}
	}
	for _, entry := range p.Log.Surplus(inUse) {
		p.quietly(Trim{entry.Sequence})
	}
}

// do plans an action. With no message, the user is not told.
func (p *planner) do(reason engine.Reason, message string, ops ...engine.Op) {
	if message == "" {
		reason = ""
	}
	p.actions = append(p.actions, engine.Action{Reason: reason, Message: message, Ops: ops})
}

func (p *planner) quietly(ops ...engine.Op) { p.do("", "", ops...) }

// Has reports whether any of the actions has an op of type T.
func Has[T engine.Op](actions ...engine.Action) bool {
	return slices.ContainsFunc(actions, func(action engine.Action) bool {
		return slices.ContainsFunc(action.Ops, func(op engine.Op) bool {
			_, is := op.(T)
			return is
		})
	})
}
