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
	ordinal int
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

// MemberID names the pod of an ordinal.
func MemberID(cluster string, ordinal int) engine.ID {
	return engine.ID(fmt.Sprintf("%s-%d", cluster, ordinal))
}

func newPlanner(s *Snapshot) *planner {
	p := &planner{Snapshot: s, head: s.Log.Head()}
	if p.lineUp(); p.head == nil {
		return p
	}
	if entry := s.Log.Completed(); entry != nil {
		p.completed = &entry.Revision
	}
	// The spec was checked as it entered the log.
	p.wanted = int(p.head.Spec.Replicas)
	p.storage, _ = storageOf(&p.head.Spec)
	p.deadline, p.soak, _ = durationsOf(&p.head.Spec)
	p.members = make([]member, p.groupSize())
	p.view = engine.View{Size: p.wanted, Routed: s.Routed, Members: make([]engine.Member, len(p.members))}
	for i := range p.members {
		m := &p.members[i]
		if m.ordinal = i; i < len(s.Members) {
			m.Member = s.Members[i]
		} else {
			m.ID = MemberID(s.Cluster.Name, i)
		}
		p.view.Members[i] = m.forTopology()
	}
	p.health = s.Topology.Assess(p.view)
	known := map[revision.ID]likeness{}
	for i := range p.members {
		m := &p.members[i]
		m.role, m.ailing = p.health.Members[m.ID].Role, m.ailment(p.health.Members[m.ID].Wait)
		if m.condemned = p.condemns(m); m.Pod != nil {
			m.state = p.stateOf(m, known)
			m.way = p.wayOf(m)
			m.changing = m.way == InPlace && m.Pod.Sized != "" && !p.changed(m)
		}
	}
	p.tooSmall = p.outgrown()
	p.schedule()
	p.progress = p.measureProgress()
	return p
}

// groupSize counts every member that has not left in order, so that no edit of the spec or the StatefulSet,
// and no deleting and creating again, can drop one that holds the newest data.
func (p *planner) groupSize() int {
	size := p.wanted
	if p.Set != nil && !p.Set.Edited {
		size = max(size, p.Set.Replicas)
	}
	for i, m := range p.Members {
		hasClaim := m.Claim != nil && !m.Claim.Deleting
		hasPod := m.Pod != nil && (!m.Pod.Terminating || m.Record.Standing != "")
		// With no record, and a gap below it, it is a stray with a member's name.
		if m.Record.Standing != engine.Left && (hasClaim || hasPod) && (m.Record.Standing != "" || i <= size) {
			size = max(size, i+1)
		}
	}
	return size
}

func (m *Member) forTopology() engine.Member {
	seen := engine.Member{ID: m.ID, Record: m.Record, Server: m.Server, Volume: m.Claim != nil && !m.Claim.Blank && !m.Claim.Deleting}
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

// find returns the first member that matches, or nil.
func (p *planner) find(match func(*member) bool) *member {
	for i := range p.members {
		if match(&p.members[i]) {
			return &p.members[i]
		}
	}
	return nil
}

func (p *planner) primary() *member {
	return p.find(func(m *member) bool { return m.role == v1alpha1.Primary })
}

// leftovers reports whether a member that has left still has a pod.
func (p *planner) leftovers() bool {
	return slices.ContainsFunc(p.Members[min(len(p.members), len(p.Members)):], func(m Member) bool { return m.Pod != nil })
}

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
		if image := p.opener(m); m.Claim != nil && !m.Claim.Deleting && image != m.Claim.OpenedBy {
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
	marks.Lone, marks.Owned = len(p.members) == 1, marks.Owned || m.Pod.Started
	if !m.outdated() {
		marks.Revision = p.head.Revision.ID
	}
	switch {
	case p.health.Members[m.ID].Wait == nil:
		marks.Role = m.role
	case p.primary() != nil && (m.Record.Standing != engine.InSync || marks.Role == v1alpha1.Primary):
		marks.Role = "" // only on the primary's word: a pod that the operator cannot see may be serving well
	}
	return marks
}
