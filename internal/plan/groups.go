package plan

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// group is a Group with what the plan makes of it.
type group struct {
	Group
	// members are those that it has or should have. The first wanted of them stay.
	members members
	wanted  int
	// template is what its StatefulSet should make pods from.
	template *revision.Revision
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

func (g *group) primary() *member {
	return g.members.find(func(m *member) bool { return m.role == v1alpha1.Primary })
}

// leftovers reports whether a member that has left still has a pod.
func (g *group) leftovers() bool {
	return slices.ContainsFunc(g.Members[min(len(g.members), len(g.Members)):], func(m Member) bool { return m.Pod != nil })
}

// size counts every member that has not left in order, so that no edit of the spec or the StatefulSet,
// and no deleting and creating again, can drop one that holds the newest data.
func (g *group) size() int {
	size := g.wanted
	if g.Set != nil && !g.Set.Edited {
		size = max(size, g.Set.Replicas)
	}
	for i, m := range g.Members {
		hasPod := m.Pod != nil && (!m.Pod.Terminating || m.Record.Standing != "")
		// With no record, and a gap below it, it is a stray with a member's name.
		if m.Record.Standing != engine.Left && (m.keepsClaim() || hasPod) && (m.Record.Standing != "" || i <= size) {
			size = max(size, i+1)
		}
	}
	return size
}

// formGroups finds the groups that the spec asks for, and after them those that are still there, and seats their members.
func (p *planner) formGroups() {
	spec, name := &p.head.Spec, p.Cluster.Name
	for _, wanted := range spec.Groups(name) {
		g := group{Group: Group{Name: wanted}, wanted: int(spec.Replicas)}
		if i := slices.IndexFunc(p.Groups, func(seen Group) bool { return seen.Name == wanted }); i >= 0 {
			g.Group = p.Groups[i]
		}
		p.groups = append(p.groups, g)
	}
	wanted := len(p.groups)
	for _, seen := range p.Groups {
		g := group{Group: seen}
		if sameLayout(spec, name, seen) && !slices.ContainsFunc(p.groups[:wanted], func(g group) bool { return g.Name == seen.Name }) &&
			(g.size() > 0 || g.Set != nil || g.leftovers()) {
			p.groups = append(p.groups, g)
		}
	}
	slices.SortFunc(p.groups[wanted:], func(a, b group) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})

	total := 0
	for i := range p.groups {
		total += p.groups[i].size()
	}
	p.members = make(members, total)
	for i, free := 0, p.members; i < len(p.groups); i++ {
		g := &p.groups[i]
		size := g.size()
		g.members, free = free[:size], free[size:]
		for ordinal := range g.members {
			m := &g.members[ordinal]
			if m.group, m.surplus = g, ordinal >= g.wanted; ordinal < len(g.Members) {
				m.Member = g.Members[ordinal]
			} else {
				m.ID = MemberID(g.Name, ordinal)
			}
		}
	}
}

// sameLayout reports whether a group is a shard if, and only if, the spec has shards.
func sameLayout(spec *v1alpha1.StatefulClusterSpec, cluster string, g Group) bool {
	return (spec.Shards > 0) == (g.Name != cluster)
}

func (p *planner) anyGroup(match func(*group) bool) bool {
	for i := range p.groups {
		if match(&p.groups[i]) {
			return true
		}
	}
	return false
}

// reached reports whether the rollout has come to a group. Groups roll side by side, but a revision that may be bad
// goes to one of them first, until a member has run it in health.
func (p *planner) reached(g *group) bool {
	switch {
	case len(p.groups) == 1 || p.completed == nil || p.proven() || g.members.any(p.changed) || g.members.any(p.stranded):
		return true
	case p.head.Halted():
		return false
	case len(g.Members) == 0, p.members.any(func(m *member) bool { return p.changed(m) && m.ailing == nil }), p.plainRestart && p.soak == 0:
		return true
	}
	first := cmp.Or(
		p.members.find(p.changed),
		p.members.find(func(m *member) bool { return m.changing }),
		p.members.find(func(m *member) bool {
			return !m.surplus && m.group.Set != nil && m.group.Set.Revision == p.head.Revision.ID
		}),
		p.members.find(func(m *member) bool { return !m.surplus && p.urgent(m) }),
		p.members.find(func(m *member) bool { return !m.surplus && m.outdated() }))
	return first == nil || first.group == g
}

// stranded reports whether a member has nothing to lose by the target. One that only ails may do so because of another group's canary.
func (p *planner) stranded(m *member) bool { return p.urgent(m) && p.broken(m) }

// canaryFirst holds back the groups that the rollout has not reached.
func canaryFirst(p *planner, m *member) *engine.Wait {
	if !p.reached(m.group) {
		return engine.Waitf(WaitTurn, "revision %s is tried on one member first", p.head.Revision.ID)
	}
	return nil
}

// disturbs reports whether the plan so far takes down a member of the group, moves its role, or writes its StatefulSet.
func (p *planner) disturbs(g *group) bool {
	has := func(id engine.ID) bool { return g.members.any(func(m *member) bool { return m.ID == id }) }
	for _, action := range p.actions {
		for _, op := range action.Ops {
			var disturbs bool
			switch op := op.(type) {
			case Evict:
				disturbs = has(op.Member)
			case Delete:
				disturbs = has(op.Member)
			case engine.Handover:
				disturbs = has(op.From)
			case ApplySet:
				disturbs = op.Group == g.Name
			case OrphanSet:
				disturbs = op.Group == g.Name
			}
			if disturbs {
				return true
			}
		}
	}
	return false
}
