package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// member is a Member with what the plan makes of it.
type member struct {
	Member
	group *group
	// surplus is true for a member that is to leave.
	surplus bool
	role    v1alpha1.Role
	// state is nil where it has no pod, or one that the log knows nothing of.
	state *state
	way   Way
	// condemned is true where a task is to give it a new volume.
	condemned bool
	// changing is true once a change in place has begun on it.
	changing bool
	// ailing is why it is not healthy, or nil.
	ailing *engine.Wait
	// waiting is why it does not restart or leave yet, where it has to.
	waiting *engine.Wait
}

func (m *member) outdated() bool { return m.way != "" }

func (m *member) ails() bool { return m.ailing != nil }

// MemberID names the pod of an ordinal.
func MemberID(group string, ordinal int) engine.ID {
	return engine.ID(fmt.Sprintf("%s-%d", group, ordinal))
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

func (m *member) forTopology() engine.Member {
	seen := engine.Member{
		ID: m.ID, Group: m.group.Name, Rack: m.group.rack.Name, Record: m.Record, Server: m.Server,
		Surplus: m.surplus, Condemned: m.condemned || m.doomed(), Volume: m.keepsClaim() && !m.Claim.Blank,
	}
	if m.Pod != nil {
		seen.Ready, seen.Shunned, seen.Terminating, seen.Lone = m.Pod.Ready, m.Pod.Shunned, m.Pod.Terminating, m.Pod.Lone
	}
	if m.doomed() && m.Server.Contact != engine.Answered {
		seen.Record = engine.Record{} // its data has been given up, so nobody waits for it
	}
	return seen
}

func (m *Member) ailment(byTopology *engine.Wait) *engine.Wait {
	switch pod := m.Pod; {
	case pod == nil:
		return engine.Waitf(WaitPod, "%s has no pod", m.ID)
	case pod.Terminating:
		return engine.Waitf(WaitPod, "%s is terminating on node %s", m.ID, pod.Node)
	case pod.RunningSince.IsZero():
		return engine.Waitf(WaitPod, "%s: %s", m.ID, cmp.Or(pod.Trouble, "it is starting"))
	case byTopology != nil && !pod.Ready && pod.Trouble != "":
		return engine.Waitf(byTopology.Reason, "%s; %s", byTopology.Message, pod.Trouble)
	case byTopology == nil && !pod.Ready:
		return engine.Waitf(WaitReadiness, "%s: %s", m.ID, cmp.Or(pod.Trouble, "its pod is not ready"))
	default:
		return byTopology
	}
}

// doomed reports whether the member's data ends with its pod, though it has a volume.
func (m *Member) doomed() bool { return m.Claim != nil && m.Claim.Deleting }

func (m *Member) keepsClaim() bool { return m.Claim != nil && !m.Claim.Deleting }

// data identifies what holds the member's data: its claim, or else its pod.
func (m *Member) data() types.UID {
	switch {
	case m.Claim != nil:
		return m.Claim.UID
	case m.Pod != nil:
		return m.Pod.UID
	default:
		return ""
	}
}

// present reports whether the member has a pod that is not on its way out.
func (m *Member) present() bool { return m.Pod != nil && !m.Pod.Terminating }

// heal keeps the database serving. It goes on whatever else is paused, frozen or wrong.
func (p *planner) heal() {
	if p.head == nil {
		return
	}
	if !p.head.Spec.Stopped {
		p.actions = p.Topology.Converge(p.view)
		p.settling = len(p.actions) > 0
		p.actions = slices.DeleteFunc(p.actions, p.tooSoon)
	}
	for i := range p.members {
		m := &p.members[i]
		if image := p.opener(m); m.keepsClaim() && image != m.Claim.OpenedBy {
			p.quietly(NoteImage{m.ID, image})
		}
		if m.present() {
			if marks := p.marks(m); marks != m.Pod.Marks {
				p.quietly(Mark{m.ID, marks})
			}
		}
	}
}

func (p *planner) marks(m *member) Marks {
	marks := m.Pod.Marks
	marks.Lone, marks.Owned = p.lone(len(m.group.members)), marks.Owned || m.Pod.Started
	marks.Certificate, marks.Nudge = cmp.Or(m.Server.Certificate, marks.Certificate), cmp.Or(p.nudge(m), marks.Nudge)
	if !m.outdated() {
		marks.Revision = p.head.Revision.ID
	}
	switch {
	case p.health.Members[m.ID].Wait == nil:
		marks.Role = m.role
	case m.group.primary() != nil && (m.Record.Standing != engine.InSync || marks.Role == v1alpha1.Primary):
		marks.Role = "" // only on the primary's word: a pod that the operator cannot see may be serving well
	}
	return marks
}
