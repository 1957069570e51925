package plan

import (
	"cmp"
	"slices"
	"strings"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// group is a Group with what the plan makes of it.
type group struct {
	Group
	index int
	// members are those that it has or should have. The first wanted of them stay.
	members members
	wanted  int
	// scope holds the members that share a disruption budget with them, of which one goes at a time.
	scope members
	// rack is the zero value in a cluster that has no racks.
	rack v1alpha1.Rack
	// template is what its StatefulSet should make pods from.
	template *revision.Revision
}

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
	for i, wanted := range spec.Groups(name) {
		g := group{Group: Group{Name: wanted}, wanted: int(spec.Replicas)}
		if i < len(spec.Racks) {
			g.rack = spec.Racks[i]
		}
		if i := slices.IndexFunc(p.Groups, func(seen Group) bool { return seen.Name == wanted }); i >= 0 {
			g.Group = p.Groups[i]
		}
		p.groups = append(p.groups, g)
	}
	wanted := len(p.groups)
	for _, seen := range p.Groups {
		g := group{Group: seen, rack: seen.rack(name)}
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
		g.index, g.members, free = i, free[:size], free[size:]
		if g.scope = g.members; p.racked != nil {
			g.scope = p.members
		}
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

// rack returns the rack that a group is, going by its name and its StatefulSet. A rack's name begins with a letter, and a shard's does not.
func (g *Group) rack(cluster string) (rack v1alpha1.Rack) {
	if name, grouped := strings.CutPrefix(g.Name, cluster+"-"); grouped && name >= "a" {
		if rack.Name = name; g.Set != nil {
			rack.Zone = g.Set.Rack.Zone
		}
	}
	return rack
}

// sameLayout reports whether a group is a shard, a rack or the whole cluster, as those of the spec are.
func sameLayout(spec *v1alpha1.StatefulClusterSpec, cluster string, g Group) bool {
	return spec.Grouped() == (g.Name != cluster) && (len(spec.Racks) > 0) == (g.rack(cluster).Name != "")
}

func (p *planner) anyGroup(match func(*group) bool) bool {
	for i := range p.groups {
		if match(&p.groups[i]) {
			return true
		}
	}
	return false
}
