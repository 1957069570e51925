package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// maxSharing bounds how many Restart tasks share one rollout.
const maxSharing = 32

// task is an unfinished StatefulTask, with what the plan makes of it.
type task struct {
	*v1alpha1.StatefulTask
	// started is its record in the log, or nil.
	started *revision.Task
	// record is how far maintenance has come. It is nil where the plan has no news of that.
	record *v1alpha1.MaintenanceStatus
	// waiting is why it has not started, or what maintenance is at.
	waiting string
	// result is nil until it has ended.
	result *engine.Wait
}

func (t *task) rolls() bool {
	return t.Spec.Action == v1alpha1.Restart || t.Spec.Action == v1alpha1.ApplyHeld
}

// lineUp puts the tasks in order, and finds those that the log has started.
func (p *planner) lineUp() {
	for _, object := range p.Tasks {
		p.tasks = append(p.tasks, &task{StatefulTask: object})
	}
	slices.SortFunc(p.tasks, func(a, b *task) int { return CompareTasks(a.StatefulTask, b.StatefulTask) })
	if p.head == nil || p.head.Foreign {
		return
	}
	for _, t := range p.tasks {
		i := slices.IndexFunc(p.head.Tasks, func(started revision.Task) bool { return started.UID == t.UID })
		if i < 0 {
			continue
		}
		t.started = &p.head.Tasks[i]
		if _, maintains := p.Maintenance[t.Spec.Action]; maintains {
			p.maintenance = t
		} else {
			p.running = append(p.running, t)
		}
	}
}

// CompareTasks orders tasks as they run.
func CompareTasks(a, b *v1alpha1.StatefulTask) int {
	order, _ := resourceversion.CompareResourceVersion(position(a), position(b)) // or else by name
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), order, cmp.Compare(a.Name, b.Name))
}

func position(t *v1alpha1.StatefulTask) string { return cmp.Or(t.Status.Position, t.ResourceVersion) }

// runningTask returns the task with that action which the log has started, or nil.
func (p *planner) runningTask(action v1alpha1.Action) *task {
	if len(p.running) > 0 && p.running[0].Spec.Action == action {
		return p.running[0]
	}
	return nil
}

// startTask returns the entry that starts the next task, or nil. A task starts once the result of the one before it is stored,
// but Restart tasks that follow each other share a rollout, as restart requests do.
func (p *planner) startTask() *revision.Entry {
	i := slices.IndexFunc(p.tasks, func(t *task) bool { return t.started == nil })
	if i < 0 || p.maintenance != nil {
		return nil
	}
	t := p.tasks[i]
	shares := t.Spec.Action == v1alpha1.Restart && p.runningTask(v1alpha1.Restart) != nil && len(p.running) < maxSharing &&
		p.outcome(p.running[0]) == nil
	if len(p.running) > 0 && !shares {
		return nil
	}
	if t.result = p.objection(t); t.result != nil {
		return nil
	}
	var records []revision.Task
	for _, running := range p.running {
		records = append(records, *running.started)
	}
	records = append(records, revision.Task{Name: t.Name, UID: t.UID})
	entry := p.bind(t, records)
	if entry == nil {
		t.waiting = cmp.Or(t.waiting, "the cluster's spec has not been accepted")
	}
	return entry
}

// bind returns the entry that starts a task, whose record is the last, or nil if it cannot start yet.
func (p *planner) bind(t *task, records []revision.Task) *revision.Entry {
	record := &records[len(records)-1]
	switch t.Spec.Action {
	case v1alpha1.Restart:
		return p.Freeze.StartRestart(records)
	case v1alpha1.ApplyHeld:
		return p.Freeze.StartApplyHeld(records)
	case v1alpha1.Switchover:
		primary := p.groupOf(t).primary()
		if primary == nil {
			t.waiting = "there is no primary"
			return nil
		}
		record.From = primary.ID
	case v1alpha1.Replace:
		m := p.named(t.Spec.Member)
		if record.Data = m.data(); record.Data == "" {
			t.waiting = fmt.Sprintf("%s has no pod or volume yet", m.ID)
			return nil
		}
	default: // maintenance keeps its progress in the task's status
	}
	return p.Freeze.Start(records)
}

func (p *planner) named(name string) *member {
	return p.members.find(func(m *member) bool { return string(m.ID) == name && !m.surplus })
}

// groupOf returns the group of the member that a task names, or else the first.
func (p *planner) groupOf(t *task) *group {
	if m := p.named(t.Spec.Member); m != nil {
		return m.group
	}
	return &p.groups[0]
}

// outcome returns the result of a running task, or nil while it has none.
func (p *planner) outcome(t *task) *engine.Wait {
	if success := p.success(t); success != "" {
		return &engine.Wait{Reason: Succeeded, Message: success}
	}
	switch {
	case t.rolls() && t.started.Failure != "":
		return &engine.Wait{Reason: RolloutFailed, Message: t.started.Failure}
	case !p.dormant() && p.late() && p.stopFailedRollout() == nil:
		return engine.Waitf(ProgressDeadlineExceeded, "no progress for %s: %s", p.deadline, p.cause())
	default:
		return p.impossible(t)
	}
}

// success says what a task has achieved, once it has.
func (p *planner) success(t *task) string {
	switch t.Spec.Action {
	case v1alpha1.Switchover:
		if now := p.groupOf(t).primary(); p.switched(t) && now.ailing == nil && p.health.Unavailable == nil && !p.settling {
			return fmt.Sprintf("%s is the primary", now.ID)
		}
	case v1alpha1.Replace:
		if m := p.named(t.Spec.Member); m != nil && m.data() != t.started.Data && m.ailing == nil && !p.settling {
			return fmt.Sprintf("%s has been replaced, and is healthy", m.ID)
		}
	case v1alpha1.Restart, v1alpha1.ApplyHeld:
		if p.head.Completed == p.head.Sequence && t.started.Failure == "" {
			return fmt.Sprintf("every member runs revision %s", p.head.Revision.ID)
		}
	default: // maintenance ends with its last job
	}
	return ""
}

func (p *planner) switched(t *task) bool {
	now := p.groupOf(t).primary()
	return now != nil && (string(now.ID) == t.Spec.Member || t.Spec.Member == "" && now.ID != t.started.From)
}

// switchOver plans the handover that a task asks for, through the gate of a rollout.
func (p *planner) switchOver() {
	t := p.runningTask(v1alpha1.Switchover)
	if t == nil || p.groupOf(t).primary() == nil || p.switched(t) || p.impossible(t) != nil {
		return
	}
	m := p.groupOf(t).primary()
	rules := []rule{notPaused, oneAtATime, oneChangeAtATime, othersHealthy}
	if !t.Spec.IgnoreWindows {
		rules = append(rules, itsTime)
	}
	if m.waiting = p.check(rules, m); m.waiting == nil {
		// The role never goes back to a revision that the primary has left.
		m.waiting = p.release(m, engine.Restart, func(heir *member) bool {
			fit := !heir.surplus && !heir.doomed() && !p.tainted(heir) && (!heir.outdated() || heir.Pod.Revision == m.Pod.Revision)
			return fit && (t.Spec.Member == "" || t.Spec.Member == string(heir.ID))
		})
	}
}

// replaceTask returns the running Replace task that is bound to the data which the member still has, or nil.
func (p *planner) replaceTask(m *member) *task {
	if t := p.runningTask(v1alpha1.Replace); t != nil && m.data() == t.started.Data {
		return t
	}
	return nil
}

// condemns reports whether a task has yet to take the member's data away.
func (p *planner) condemns(m *member) bool { return p.replaceTask(m) != nil && !m.doomed() }

// discardsData reports whether the user has given up a member's data, even if no other member holds it.
func (p *planner) discardsData(m *member) bool {
	t := p.replaceTask(m)
	return t != nil && string(t.Spec.Args[v1alpha1.DiscardDataArg]) == string(m.data())
}

// dataElsewhere keeps a volume until healthy members on others hold all of its data. A primary first hands over.
func dataElsewhere(p *planner, m *member) *engine.Wait {
	switch primary := m.group.primary(); {
	case !m.condemned || p.discardsData(m):
		return nil
	case p.racked != nil:
		return p.racked.Refillable(p.view, m.ID)
	case primary == nil || primary != m && (primary.ailing != nil || primary.doomed() || p.settling):
		return engine.Waitf(WaitRefill, "no healthy primary holds the data of %s", m.ID)
	default:
		return nil
	}
}
