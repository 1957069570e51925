package plan

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

const (
	// listenGrace is how long a running container may take to open its port before it counts as serving nothing.
	listenGrace = 30 * time.Second
	// nodePatience is how long a new pod may be waiting for no more than a node or its image.
	nodePatience = 5 * time.Minute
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

type members []member

// find returns the first member that matches, or nil.
func (ms members) find(match func(*member) bool) *member {
	for i := range ms {
		if match(&ms[i]) {
			return &ms[i]
		}
	}
	return nil
}

func (ms members) any(match func(*member) bool) bool { return ms.find(match) != nil }

func (m *member) outdated() bool { return m.way != "" }

func (m *member) ails() bool { return m.ailing != nil }

// MemberID names the pod of an ordinal.
func MemberID(group string, ordinal int) engine.ID {
	return engine.ID(fmt.Sprintf("%s-%d", group, ordinal))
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

// hasLed reports whether the member's data comes from a primary of the cluster's own.
func (m *member) hasLed() bool { return m.Record.Epoch > 0 }

// changed reports whether a member's pod runs the target.
func (p *planner) changed(m *member) bool {
	return m.Pod != nil && m.Pod.Revision == p.head.Revision.ID
}

// harmed reports whether a member runs the target, and is not healthy.
func (p *planner) harmed(m *member) bool { return p.changed(m) && m.ailing != nil }

// goingBack reports whether a member is on its way back to a proven revision.
func (p *planner) goingBack(m *member) bool { return p.proven() && m.Pod != nil && !p.changed(m) }

// servesNothing takes two witnesses, the kubelet and the operator. A server that is loading or unknown is not this.
func (p *planner) servesNothing(m *member) bool {
	deaf := !m.Pod.RunningSince.IsZero() && p.Now.Sub(m.Pod.RunningSince) > listenGrace
	return !m.Pod.Ready && m.Server.Contact == engine.Down && (m.Pod.Stuck || deaf)
}

// broken reports whether a pod serves nothing, and is not just starting.
func (p *planner) broken(m *member) bool {
	return p.servesNothing(m) && (m.Pod.Trouble != "" || !m.Pod.RunningSince.IsZero())
}

// urgent reports whether changing a member waits for no window, soak or slot. Either a task says so, or it is a repair:
// its pod has long been unable to run, or ails on a revision that has been given up.
func (p *planner) urgent(m *member) bool {
	if !m.outdated() {
		return false
	}
	replace, abandoned := p.replaceTask(m), p.completed != nil && m.Pod.Revision != p.completed.ID && !p.changed(m)
	return replace != nil && replace.Spec.IgnoreWindows ||
		p.broken(m) && (p.completed == nil || p.Now.Sub(m.Pod.Created) > nodePatience) || abandoned && m.ailing != nil
}

// stranded reports whether a member has nothing to lose by the target. One that only ails may do so because of another group's canary.
func (p *planner) stranded(m *member) bool { return p.urgent(m) && p.broken(m) }
