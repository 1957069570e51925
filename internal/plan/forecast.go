package plan

import (
	"cmp"
	"slices"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// Forecast is what the operator will do about a resource. Each change reads "path: old -> new".
type Forecast struct {
	// Refused is why it will not accept the spec.
	Refused  string      `json:"refused,omitempty"`
	Revision revision.ID `json:"revision,omitempty"`
	// Changes is how that revision differs from the target so far. Released are the held changes among them.
	Changes  []string `json:"changes,omitempty"`
	Released []string `json:"released,omitempty"`
	// Held is what will still be held.
	Held  []string `json:"held,omitempty"`
	Steps []Step   `json:"steps,omitempty"`
	// Waits is why pods will not be changed at once.
	Waits string `json:"waits,omitempty"`
	// Ignored is why a request in it does nothing.
	Ignored string `json:"ignored,omitempty"`
}

// Step is what happens to one member.
type Step struct {
	Member engine.ID `json:"member"`
	Way    Way       `json:"way"`
	// Handover is true where it first hands the primary's role over.
	Handover bool `json:"handover,omitempty"`
	// Decommission is true where it first hands its data over, and its volume is then deleted.
	Decommission bool `json:"decommission,omitempty"`
}

// Predict returns the forecast for a snapshot in which no server has been asked. It goes by the roles that pods are
// labelled with, and cannot know what a node has room for, or a server will refuse.
func Predict(snapshot *Snapshot) Forecast {
	s, before := new(*snapshot), snapshot.Log.Head()
	p, fleetFirst := newPlanner(s), false
	for {
		if refused := cmp.Or(p.obstacle(), p.rejection()); refused != nil {
			return Forecast{Refused: refused.Message}
		}
		next := s.Decision.Next
		if next == nil && s.Decision.Unasked != nil {
			if why, forFleet := p.trialWait(); why == "" || forFleet {
				next, fleetFirst = s.Decision.Unasked, forFleet
			}
		}
		if next == nil {
			break
		}
		s.Log = append(slices.Clip(s.Log), next)
		s.Freeze.Log = s.Log
		s.Decision = revision.Decide(s.Freeze)
		p = newPlanner(s)
	}
	forecast := Forecast{Revision: p.head.Revision.ID, Held: changesOf(s.Decision.Held), Steps: p.steps(), Ignored: s.Decision.Ignored}
	if before != nil {
		forecast.Changes = revision.Describe(before.Revision.Content, p.head.Revision.Content)
		forecast.Released = slices.DeleteFunc(slices.Clone(changesOf(snapshot.Decision.Held)), func(held string) bool {
			path, _, _ := strings.Cut(held, ": ")
			return !slices.ContainsFunc(forecast.Changes, func(change string) bool { return strings.HasPrefix(change, path+": ") })
		})
	}
	if fleetFirst {
		forecast.Waits = "an operator's changes are applied unasked only while they have failed on no other cluster"
	}
	if m := p.members.find((*member).outdated); m != nil {
		if wait := p.check([]rule{notHalted, notPaused}, m); wait != nil {
			forecast.Waits = wait.Message
		} else if p.deferred != nil && p.deferred.activity != Queued {
			forecast.Waits = p.deferred.Message
		}
	}
	return forecast
}

func changesOf(held *revision.Held) []string {
	if held == nil {
		return nil
	}
	return held.Changes
}

func (p *planner) steps() (steps []Step) {
	for i := range p.members {
		if m := &p.members[i]; m.present() && m.Pod.Ready {
			m.role, m.ailing = m.Pod.Role, nil
		}
	}
	add := func(m *member, way Way) {
		handsOver := m.role == v1alpha1.Primary && len(m.group.members) > 1 && !p.head.Spec.Stopped && (way == Restart || way == Remove)
		steps = append(steps, Step{
			Member: m.ID, Way: way,
			Handover:     handsOver && (way == Remove && m.group.wanted > 0 || m.group.wanted > 1),
			Decommission: way == Remove && p.racked != nil && !p.head.Spec.Stopped,
		})
	}
	for i := range p.members {
		if m := &p.members[i]; p.missized(m) {
			add(m, Grow)
		}
	}
	for i := range p.members {
		if m := &p.members[i]; m.Pod == nil && !m.surplus && !p.head.Spec.Stopped {
			add(m, Create)
		}
	}
	for _, m := range p.leavers() {
		add(m, Remove)
	}
	for _, m := range p.rollOrder() {
		if !m.surplus && !p.head.Spec.Stopped {
			add(m, m.way)
		}
	}
	return steps
}

// leavers returns the members whose pods go for good, in order. A ring shrinks evenly: the largest rack gives one up.
func (p *planner) leavers() (leavers []*member) {
	for i := range slices.Backward(p.members) {
		if m := &p.members[i]; m.Pod != nil && (m.surplus || p.head.Spec.Stopped) {
			leavers = append(leavers, m)
		}
	}
	if p.racked != nil {
		ordinal := func(m *member) int {
			return slices.IndexFunc(m.group.members, func(o member) bool { return o.ID == m.ID })
		}
		slices.SortStableFunc(leavers, func(a, b *member) int { return ordinal(b) - ordinal(a) })
	}
	return leavers
}

// rollOrder is the queue, but that a ring finishes its current rack, and then takes the others as the spec lists them.
func (p *planner) rollOrder() []*member {
	queue := p.queue()
	if p.racked != nil {
		current := p.currentRack()
		turn := func(m *member) int {
			if m.group == current {
				return -1
			}
			return slices.IndexFunc(p.groups, func(g group) bool { return g.Name == m.group.Name })
		}
		slices.SortStableFunc(queue, func(a, b *member) int { return turn(a) - turn(b) })
	}
	return queue
}
