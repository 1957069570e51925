package ring

import (
	"cmp"
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// Converge implements engine.Topology. The ring changes by one member at a time, and only once every record is up to date.
func (Topology) Converge(v engine.View) (actions []engine.Action) {
	r := ringOf(v)
	for _, m := range r.members {
		if action := cmp.Or(r.record(m), m.recreate(), m.settle(engine.AtOnce)); action != nil {
			actions = append(actions, *action)
		}
	}
	for _, step := range []func() *engine.Action{r.found, r.enter, r.settleWhole, r.leave, r.settleIdle} {
		if len(actions) > 0 {
			break
		}
		if action := step(); action != nil {
			actions = append(actions, *action)
		}
	}
	return actions
}

// record brings a member's record up to what it is seen to be.
func (r *ring) record(m *member) *engine.Action {
	standing, action := m.Record.Standing, &engine.Action{}
	switch {
	case m.is(engine.Left):
		return nil
	case r.gone(m):
		standing, action.Reason, action.Message = engine.Left, Decommissioned, fmt.Sprintf("%s has left the ring", m.ID)
	case !m.answers(), m.Phase == engine.Vacant:
		return nil
	case m.Phase == engine.Leaving:
		standing = engine.Dismissed
	case m.Phase == engine.Joining && !m.is(engine.Founder):
		standing = engine.Admitted
	case m.Phase == engine.Normal && m.is(engine.Founder, engine.Admitted):
		standing, action.Reason, action.Message = engine.InSync, Joined, fmt.Sprintf("%s has joined the ring", m.ID)
	case m.is(""), m.Phase == engine.Normal && !m.Surplus:
		standing = engine.InSync
	}
	if note := m.note(standing); note.Record != m.Record {
		action.Ops = []engine.Op{note}
		return action
	}
	return nil
}

func (m *member) recreate() *engine.Action {
	if m.Phase != engine.Displaced || m.Terminating {
		return nil
	}
	return &engine.Action{Reason: AddressTaken, Message: m.idle().Message + ", and gets a new pod", Ops: []engine.Op{engine.Recreate{Member: m.ID}}}
}

// order notes what a member is told before telling it. Only the first telling is news.
func (m *member) order(standing engine.Standing, op engine.Op, reason engine.Reason, message string) *engine.Action {
	if note := m.note(standing); note.Record != m.Record {
		return &engine.Action{Reason: reason, Message: fmt.Sprintf("%s %s", m.ID, message), Ops: []engine.Op{note, op}}
	}
	return &engine.Action{Ops: []engine.Op{op}}
}

// found waits to hear from every member: one that is silent may hold a ring.
func (r *ring) found() *engine.Action {
	members := filter(r.members, func(m *member) bool { return !m.Surplus || !r.needless(m) && !m.is(engine.Left) })
	if !r.unfounded() || len(members) == 0 || find(members, func(m *member) bool { return !m.empty() || m.Terminating }) != nil {
		return nil
	}
	founder := cmp.Or(find(members, (*member).placed), members[0])
	others := filter(members, func(m *member) bool { return m != founder })
	return founder.order(engine.Founder, engine.Found{Member: founder.ID, Others: ids(others)}, Founding, "founds the ring")
}

// enter gives the next member a place: that of a lost node in its rack, or else a new one.
func (r *ring) enter() *engine.Action {
	m, wait := r.nextToEnter()
	if m == nil || wait != nil {
		return nil
	}
	if lost := r.lostIn(m.Rack); lost != nil {
		op := engine.Replace{Member: m.ID, Seeds: ids(r.witnesses), Node: lost.id, Address: lost.Address}
		return m.order(engine.Admitted, op, Replacing, "takes the place of "+lost.String())
	}
	return m.order(engine.Admitted, engine.Join{Member: m.ID, Seeds: ids(r.witnesses)}, Joining, "joins the ring")
}

func (r *ring) lostIn(rack string) *node {
	return find(r.nodes, func(n *node) bool { return n.lost() && n.Rack == rack })
}

// nextToEnter returns the member whose turn it is, if any, and why it has to wait.
func (r *ring) nextToEnter() (*member, *engine.Wait) {
	m := cmp.Or(
		find(r.members, func(m *member) bool { return m.empty() && m.placed() }),
		find(r.members, func(m *member) bool { return m.empty() && r.lostIn(m.Rack) != nil }),
		r.inSmallestRack())
	switch {
	case m == nil:
		return nil, nil
	case !m.empty() || m.Terminating:
		return m, m.idle()
	case r.lostIn(m.Rack) == nil:
		return m, cmp.Or(r.unsteady(func(n *node) bool { return n.member == m }), r.view.Maintaining())
	}
	if other := find(r.members, func(o *member) bool { return o.Rack == m.Rack && o.Volume && !o.answers() && o.node == "" }); other != nil {
		return m, other.idle() // it may be the node that seems lost
	}
	mate := r.downInRack(m.Rack)
	return m, cmp.Or(r.unsteady(func(n *node) bool { return n.member == m || n.lost() || mate(n) }), r.view.Maintaining())
}

// inSmallestRack returns the member that keeps the racks even by joining next, be it up or not.
func (r *ring) inSmallestRack() *member {
	waiting, sizes := filter(r.members, func(m *member) bool { return !m.Surplus && !m.placed() }), r.rackSizes()
	if len(waiting) == 0 {
		return nil
	}
	first := slices.MinFunc(waiting, func(a, b *member) int { return sizes[a.Rack] - sizes[b.Rack] })
	return cmp.Or(find(waiting, func(m *member) bool { return m.empty() && sizes[m.Rack] == sizes[first.Rack] }), first)
}

// downInRack excuses the nodes of one rack that are down, where the other racks make a quorum. Two dead members could not be replaced otherwise.
func (r *ring) downInRack(rack string) excuse {
	if r.needsEveryRack() != nil {
		return nobody
	}
	return func(n *node) bool {
		return n.Rack == rack && !n.Remote && (n.lost() || n.member != nil && n.member.is(engine.InSync) && r.down(n.member))
	}
}

func (r *ring) leave() *engine.Action {
	m, wait := r.nextToLeave()
	if m == nil || wait != nil {
		return nil
	}
	return m.order(engine.Dismissed, engine.Decommission{Member: m.ID, Node: m.node}, Decommissioning, "hands its data over")
}

// nextToLeave returns the last member of the biggest rack that has any to spare, and why it has to wait.
func (r *ring) nextToLeave() (*member, *engine.Wait) {
	surplus, sizes := filter(r.members, func(m *member) bool { return m.Surplus && m.placed() }), r.rackSizes()
	if len(surplus) == 0 {
		return nil, nil
	}
	slices.Reverse(surplus)
	m := cmp.Or(
		find(surplus, func(m *member) bool { return m.is(engine.Dismissed) }),
		slices.MaxFunc(surplus, func(a, b *member) int { return sizes[a.Rack] - sizes[b.Rack] }))
	return m, cmp.Or(r.tooSmall(), r.incomplete(), r.unsteady(nobody), r.busy(engine.WhenWhole, nobody), r.undelivered(m, nobody), r.view.Maintaining())
}

func (r *ring) settleWhole() *engine.Action { return r.settle(engine.WhenWhole) }

func (r *ring) settleIdle() *engine.Action {
	if r.unfinished() != nil {
		return nil
	}
	return r.settle(engine.WhenIdle)
}

// settle starts a chore on the first member that has one, unless any that is as urgent is running.
func (r *ring) settle(urgency engine.Urgency) *engine.Action {
	running := func(c engine.Chore) bool { return c.Running && c.Urgency <= urgency }
	m := find(r.witnesses, func(m *member) bool { return m.settle(urgency) != nil })
	if m == nil || cmp.Or(r.incomplete(), r.unsteady((*node).remote), r.view.Maintaining()) != nil ||
		find(r.witnesses, func(m *member) bool { return slices.ContainsFunc(m.Chores, running) }) != nil {
		return nil
	}
	return m.settle(urgency)
}

// settle returns the action that starts the member's first chore of that urgency, or nil.
func (m *member) settle(urgency engine.Urgency) *engine.Action {
	i := slices.IndexFunc(m.Chores, func(c engine.Chore) bool { return c.Urgency == urgency })
	if i < 0 || m.Chores[i].Running || m.Terminating {
		return nil
	}
	return &engine.Action{Ops: []engine.Op{engine.Settle{Member: m.ID, Chore: m.Chores[i].Name}}}
}
