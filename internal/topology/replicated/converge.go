package replicated

import (
	"fmt"
	"slices"

	"holdfast.dev/holdfast/internal/engine"
)

// fencedSize is the smallest group whose primary can demand a replica, and still let one restart.
const fencedSize = 3

// Converge implements engine.Topology.
func (Topology) Converge(v engine.View) []engine.Action {
	g := groupOf(v)
	if mv, moving := g.moving(); moving {
		return mv.converge()
	}
	if stuck := g.first(func(m engine.Member) bool { return m.Server.HandingOver }); stuck.ID != "" {
		return g.finishHandover(stuck)
	}
	if g.primary.ID == "" {
		return g.failOver()
	}
	if ops := g.install(); len(ops) > 0 {
		return []engine.Action{{Ops: ops}}
	}
	if g.primary.Terminating || g.primary.Shunned {
		if action, _ := g.handOver(g.staying()); action != nil {
			return []engine.Action{*action}
		}
	}
	var actions []engine.Action
	for _, m := range g.Members {
		for _, op := range []engine.Op{g.follow(m, g.primary.ID), g.note(m), g.fence(m)} {
			if op != nil {
				actions = append(actions, engine.Action{Ops: []engine.Op{op}})
			}
		}
	}
	return actions
}

// finishHandover deals with a handover that its operator did not see to the end.
// The servers finish or abort one by themselves, unless the heir stops just as the primary steps down.
func (g group) finishHandover(from engine.Member) []engine.Action {
	if from.Server.Primary || g.Member(from.Server.Upstream).Server.Primary {
		return nil
	}
	return []engine.Action{{Ops: []engine.Op{engine.Route{To: from.ID}, engine.CancelHandover{Member: from.ID}}}}
}

// install makes the Service and the records agree with the primary that there is.
func (g group) install() []engine.Op {
	var ops []engine.Op
	if g.primary.Server.Tap != engine.NoTap { // it was promoted by hand
		ops = append(ops, engine.Promote{Member: g.primary.ID, Process: g.primary.Server.Process})
	}
	if g.Routed != g.primary.ID {
		ops = append(ops, engine.Route{To: g.primary.ID})
	}
	if g.leader.ID != g.primary.ID {
		if answered(g.leader) {
			ops = append(ops, engine.Disconnect{Member: g.leader.ID})
		}
		ops = append(ops, g.lead(g.primary))
	}
	return ops
}

// lead opens a new epoch.
func (g group) lead(m engine.Member) engine.Op {
	return engine.Note{Member: m.ID, Record: engine.Record{Epoch: g.epoch + 1, Standing: engine.Leading}}
}

// follow returns the op that points m at primary, or nil if none is called for.
func (g group) follow(m engine.Member, primary engine.ID) engine.Op {
	switch {
	case m.ID == primary, m.Server.Upstream == primary, m.Unsteady() != nil:
		return nil
	case m.Server.Primary:
		// A second primary goes whatever else is true.
	case m.Terminating, g.Member(primary).Lone:
		// A lone primary could restart empty and still be the primary, which would wipe its replicas.
		return nil
	}
	return engine.Follow{Member: m.ID, Primary: primary}
}

// followers points every member at a new primary.
func (g group) followers(primary engine.ID, except engine.ID) []engine.Op {
	var ops []engine.Op
	for _, m := range g.Members {
		if op := g.follow(m, primary); op != nil && m.ID != except {
			ops = append(ops, op)
		}
	}
	return ops
}

// note returns the op that brings a replica's record up to date, or nil.
// Only the primary's word makes a replica Behind: a replica that says so may just have outlived it.
// And nobody falls behind a primary that takes no writes.
func (g group) note(m engine.Member) engine.Op {
	record := m.Record
	switch {
	case m.ID == g.primary.ID:
	case g.inSync(m) && !m.Terminating:
		record = engine.Record{Epoch: g.epoch, Standing: engine.InSync}
	case !slices.Contains(g.primary.Server.Followers, m.ID) && (!g.primary.Server.Isolated || record.Standing == engine.Leading):
		record = behind(record)
	}
	if record == m.Record {
		return nil
	}
	return engine.Note{Member: m.ID, Record: record}
}

func behind(record engine.Record) engine.Record {
	if record.Standing == engine.InSync || record.Standing == engine.Leading {
		record.Standing = engine.Behind
	}
	return record
}

// fence returns the op that sets a member's fence, or nil. Replicas are fenced too, ready for their promotion.
// The fence goes up once the group has formed, and stays up whatever happens to its members.
func (g group) fence(m engine.Member) engine.Op {
	switch wanted := g.Size >= fencedSize; {
	case m.Server.Fenced == wanted || m.Server.CannotFence || m.Unsteady() != nil:
		return nil
	case !wanted || (g.unhealthy(m) == nil && g.formed()):
		return engine.Fence{Member: m.ID, On: wanted}
	default:
		return nil
	}
}

func (g group) formed() bool {
	joined := g.filter(func(m engine.Member) bool { return m.Record.Standing != "" && m.Record.Standing != engine.Left })
	return len(joined) >= fencedSize && slices.ContainsFunc(g.staying(), g.inSync)
}

// failOver promotes the member with the newest data, if it is safe to.
func (g group) failOver() []engine.Action {
	heir, wait := g.elect()
	if wait != nil {
		return g.parkDeposed()
	}
	ops := []engine.Op{g.lead(heir)}
	for _, m := range g.Members {
		// Members that cannot be told may go on taking or relaying writes, on a line that has ended.
		if cutOff := !answered(m) || m.Record.Standing == engine.Leading; cutOff && m.ID != heir.ID && behind(m.Record) != m.Record {
			ops = append(ops, engine.Note{Member: m.ID, Record: behind(m.Record)})
		}
	}
	ops = append(ops, engine.Promote{Member: heir.ID, Process: heir.Server.Process})
	if g.Routed != heir.ID {
		ops = append(ops, engine.Route{To: heir.ID})
	}
	action := engine.Action{Reason: Elected, Message: fmt.Sprintf("%s is the primary", heir.ID), Ops: append(ops, g.followers(heir.ID, "")...)}
	if g.leader.ID != heir.ID && g.epoch > 0 {
		action.Reason, action.Message = engine.FailedOver, fmt.Sprintf("the primary was lost; %s has the newest data and takes over", heir.ID)
	}
	return []engine.Action{action}
}

// parkDeposed stops former primaries from taking writes while there is no primary for them to follow.
func (g group) parkDeposed() []engine.Action {
	var actions []engine.Action
	for _, m := range g.filter(func(m engine.Member) bool { return m.Server.Primary && !m.Server.Loading }) {
		actions = append(actions, engine.Action{
			Reason: Demoted, Message: fmt.Sprintf("%s was deposed while it was cut off", m.ID),
			Ops: []engine.Op{engine.Follow{Member: m.ID}},
		})
	}
	return actions
}
