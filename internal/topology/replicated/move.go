package replicated

import (
	"cmp"
	"fmt"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// What a group that moves in can be waiting for, or be stalled by.
const (
	OriginLink     engine.Reason = "OriginLink"
	CatchingUp     engine.Reason = "CatchingUp"
	OriginUnusable engine.Reason = "OriginUnusable"
	OriginEmptied  engine.Reason = "OriginEmptied"
	CopyIncomplete engine.Reason = "CopyIncomplete"
	HasOwnData     engine.Reason = "HasOwnData"
)

// Promoted is the reason of the event that ends a move.
const Promoted engine.Reason = "Promoted"

// move is a group that has never had a primary of its own, and follows an origin or has done so.
//
// One member, the relay, follows the origin, and the others follow the relay. A server has one password for whatever
// it follows, so only the relay ever holds the origin's. Its link is latched as soon as it is up: a server that
// reconnects by itself would copy an origin that has restarted empty, and then no copy would be left.
//
// Promotion opens epoch 1. Epochs are kept with the data, so nothing leads back here while that data lasts.
type move struct {
	group
	// relay is the member that the Service leads to.
	relay engine.Member
}

// moving reports whether the group is in a move.
func (g group) moving() (move, bool) {
	return move{group: g, relay: g.Member(g.Routed)}, (g.Origin != nil || g.begun()) && !g.hasOwnData()
}

// begun reports whether the group has been found empty, and given over to an origin.
func (g group) begun() bool { return slices.ContainsFunc(g.Members, enlisted) }

func enlisted(m engine.Member) bool {
	return m.Record.Standing == engine.Copying || m.Record.Standing == engine.Copied
}

// hasOwnData counts keys with no record too: a volume may have been restored without its claim's annotations.
func (g group) hasOwnData() bool {
	return g.epoch > 0 || slices.ContainsFunc(g.Members, func(m engine.Member) bool {
		return m.Server.Primary || m.Server.Keys > 0 && !g.begun()
	})
}

// refusal says why a group that is in no move ignores its origin.
func (g group) refusal() *engine.Wait {
	if g.Origin == nil {
		return nil
	}
	return engine.Waitf(HasOwnData, "spec.replicaOf is ignored: this cluster has been writable or has data of its own, which a copy would wipe. "+
		"Remove the field; to move in, create a new cluster with it")
}

func (mv move) converge() []engine.Action {
	if mv.Origin == nil {
		return mv.promote()
	}
	if mv.unchecked().ID != "" {
		return nil
	}
	if relay := mv.chooseRelay(); relay.ID != "" && relay.ID != mv.relay.ID {
		return []engine.Action{{Ops: []engine.Op{engine.Route{To: relay.ID}}}}
	}
	var actions []engine.Action
	for _, m := range mv.Members {
		// The record goes first: keys with none would count as the group's own.
		if ops := slices.DeleteFunc([]engine.Op{mv.note(m), mv.link(m)}, func(op engine.Op) bool { return op == nil }); len(ops) > 0 {
			actions = append(actions, engine.Action{Ops: ops})
		}
	}
	return actions
}

// unchecked returns a member whose volume may hold data of the group's own.
func (mv move) unchecked() engine.Member {
	return mv.first(func(m engine.Member) bool { return !mv.begun() && m.Volume && m.Unsteady() != nil })
}

// chooseRelay keeps the relay unless it is lost or going, or another is better placed to go on.
func (mv move) chooseRelay() engine.Member {
	candidates := mv.filter(func(m engine.Member) bool { return eligible(m) && !m.Shunned })
	if relay := mv.relay; len(candidates) == 0 || relay.Server.Loading && !relay.Terminating || mv.heard(relay) {
		return relay
	}
	return slices.MaxFunc(candidates, func(a, b engine.Member) int {
		return cmp.Or(compareBools(mv.reads(a), mv.reads(b)), compareBools(a.Server.Streamed, b.Server.Streamed),
			compareBools(a.Server.Keys > 0, b.Server.Keys > 0), compareBools(a.ID == mv.Routed, b.ID == mv.Routed))
	})
}

// heard reports whether a member that the operator cannot ask is still feeding others.
func (mv move) heard(m engine.Member) bool {
	return m.ID != "" && !m.Terminating && slices.ContainsFunc(mv.Members, func(w engine.Member) bool {
		return w.Server.Upstream == m.ID && mv.hearsUnseenPrimary(w)
	})
}

func (mv move) reads(m engine.Member) bool { return mv.Origin.Unreadable[m.ID] == "" }

// link returns the op that has a member follow what it should, or nil.
func (mv move) link(m engine.Member) engine.Op {
	tap, mayOpen := m.Server.Tap, m.ID == mv.relay.ID && mv.barrier(m) == nil
	switch {
	case !answered(m):
		return nil
	case tap == engine.Open && (m.Server.Linked || !mayOpen):
		return engine.LatchTap{Member: m.ID}
	case !eligible(m):
		return nil
	case tap == engine.Latched && m.ID == mv.relay.ID && m.Server.Transfer > 0:
		return nil // a new link would begin the copy again
	case mayOpen && tap != engine.Open && !tapped(m):
		return engine.OpenTap{Member: m.ID}
	case m.ID != mv.relay.ID && tapped(mv.relay):
		// No sooner: two members that follow each other both show a link.
		return mv.follow(m, mv.relay.ID)
	case tap == engine.StaleTap:
		return engine.Follow{Member: m.ID}
	default:
		return nil
	}
}

// tapped reports whether a member receives the origin's writes first hand.
func tapped(m engine.Member) bool {
	return m.Server.Linked && (m.Server.Tap == engine.Open || m.Server.Tap == engine.Latched)
}

// barrier says why a member must not connect to the origin now.
func (mv move) barrier(m engine.Member) *engine.Wait {
	origin, held := mv.Origin, int64(0)
	for _, other := range mv.Members {
		held = max(held, other.Server.Keys)
	}
	away := mv.first(func(o engine.Member) bool {
		return o.Record.Standing == engine.Copied && o.Volume && o.Unsteady() != nil
	})
	switch {
	case origin.Lasting:
		return engine.Waitf(OriginUnusable, "spec.replicaOf: %s: %s", origin.Name, origin.Error)
	case !mv.reads(m):
		return engine.Waitf(OriginUnusable, "spec.replicaOf: %s: %s", origin.Name, origin.Unreadable[m.ID])
	case held == 0 && away.ID != "" && away.ID != m.ID:
		return engine.Waitf(engine.WaitNewestData, "%s holds the only copy, and comes up before another is made", away.ID)
	case held == 0:
		return nil // there is nothing to lose, and a pod may reach what the operator cannot
	case origin.Error != "":
		return engine.Waitf(OriginLink, "%s: %s; the copy is kept as it is", origin.Name, origin.Error)
	case origin.Keys*2 < held && origin.History != m.Server.History:
		return engine.Waitf(OriginEmptied, "%s has less than half of the %d keys that were copied, so it has lost data or is another database. "+
			"The copy is kept: remove spec.replicaOf to promote it, or delete the cluster and its volumes to copy again", origin.Name, held)
	default:
		return nil
	}
}

// note returns the op that brings a member's record up to date, or nil. Nobody falls behind a relay that gets no writes.
func (mv move) note(m engine.Member) engine.Op {
	standing := m.Record.Standing
	switch {
	case m.Terminating:
	case mv.unhealthy(m) == nil:
		standing = engine.Copied
	case !enlisted(m) && answered(m), enlisted(m) && tapped(mv.relay) && m.ID != mv.relay.ID && !mv.fed(m):
		standing = engine.Copying
	}
	if standing == m.Record.Standing {
		return nil
	}
	return engine.Note{Member: m.ID, Record: engine.Record{Standing: standing}}
}

// fed reports whether a member receives all that the relay does.
func (mv move) fed(m engine.Member) bool {
	return m.Server.Upstream == mv.relay.ID && m.Server.Linked && m.Server.History == mv.relay.Server.History &&
		slices.Contains(mv.relay.Server.Followers, m.ID)
}

// unhealthy says why a member has no whole and current copy.
func (mv move) unhealthy(m engine.Member) *engine.Wait {
	switch wait := m.Unsteady(); {
	case wait != nil:
		return wait
	case mv.Origin == nil:
		_, wait := mv.heir()
		return cmp.Or(wait, engine.Waitf(engine.WaitPrimary, "a primary is being promoted"))
	}
	switch wait := mv.relayWait(); {
	case wait != nil:
		return wait
	case m.ID != mv.relay.ID && !mv.fed(m):
		return engine.Waitf(engine.WaitReplicaInSync, "%s is not in sync with %s", m.ID, mv.relay.ID)
	default:
		return nil
	}
}

// relayWait says why the relay is not close behind the origin.
func (mv move) relayWait() *engine.Wait {
	switch relay, origin, unchecked := mv.relay, mv.Origin, mv.unchecked(); {
	case unchecked.ID != "":
		return engine.Waitf(engine.WaitServer, "%s has to show that its volume is empty before anything is copied", unchecked.ID)
	case relay.ID == "":
		return engine.Waitf(engine.WaitServer, "no member follows %s yet", origin.Name)
	case relay.Unsteady() != nil:
		return relay.Unsteady()
	case tapped(relay) && origin.Error == "" && origin.Offset-relay.Server.Offset > engine.MaxHeirLag:
		return engine.Waitf(CatchingUp, "%s is more than %d MiB behind %s", relay.ID, engine.MaxHeirLag>>20, origin.Name)
	case tapped(relay):
		return nil
	case mv.barrier(relay) != nil:
		return mv.barrier(relay)
	case relay.Server.Transfer > 0:
		return engine.Waitf(engine.WaitDataLoaded, "%s is copying the data of %s", relay.ID, origin.Name)
	case origin.Error != "":
		return engine.Waitf(OriginLink, "%s: %s", origin.Name, origin.Error)
	default:
		return engine.Waitf(OriginLink, "%s answers the operator, and %s has no link to it yet; if that lasts, its log says why", origin.Name, relay.ID)
	}
}

// promote ends the move. The other members go on from the heir's offset, with no full sync.
func (mv move) promote() []engine.Action {
	heir, wait := mv.heir()
	if wait != nil {
		// Left to itself, a first copy would end with the writes of its own duration still to come.
		if m := mv.first(func(m engine.Member) bool { return m.Server.Tap != engine.NoTap && eligible(m) && !whole(m) }); m.ID != "" {
			return []engine.Action{{Ops: []engine.Op{engine.Follow{Member: m.ID}}}}
		}
		return nil
	}
	ops := []engine.Op{mv.lead(heir), engine.Promote{Member: heir.ID, Process: heir.Server.Process}}
	if mv.Routed != heir.ID {
		ops = append(ops, engine.Route{To: heir.ID})
	}
	return []engine.Action{{
		Reason: Promoted, Message: fmt.Sprintf("%s no longer follows the outside primary, and takes writes", heir.ID),
		Ops: append(ops, mv.followers(heir.ID, "")...),
	}}
}

// whole doubts the record of a member that has no keys: it may have restarted, or failed to load a later copy.
func whole(m engine.Member) bool {
	return m.Record.Standing == engine.Copied && (m.Server.Keys > 0 || m.Server.Linked)
}

// heir returns the member with the newest whole copy, or why there is none to promote yet.
func (mv move) heir() (engine.Member, *engine.Wait) {
	var best engine.Member
	if copies := mv.filter(func(m engine.Member) bool { return eligible(m) && whole(m) }); len(copies) > 0 {
		best = slices.MaxFunc(copies, func(a, b engine.Member) int {
			return cmp.Or(compareBools(running(a), running(b)), compareBools(a.ID == mv.Routed && tapped(a), b.ID == mv.Routed && tapped(b)),
				cmp.Compare(a.Server.Offset, b.Server.Offset), compareBools(a.ID == mv.Routed, b.ID == mv.Routed))
		})
	}
	away := mv.first(func(m engine.Member) bool {
		mayReturn := m.Volume || m.Server.Contact != engine.Down
		return m.Record.Standing == engine.Copied && !eligible(m) && mayReturn &&
			(best.ID == "" || m.ID == mv.Routed && (!running(best) || mv.heard(m) || m.Server.Linked))
	})
	switch {
	case away.ID != "":
		return engine.Member{}, engine.Waitf(engine.WaitNewestData, "%s may hold a newer copy than any member that is up", away.ID)
	case best.ID == "":
		return engine.Member{}, engine.Waitf(CopyIncomplete, "spec.replicaOf was removed while no member had a whole copy, so none is promoted. "+
			"Put it back, or delete the cluster and its volumes to start empty")
	default:
		return best, nil
	}
}

func (mv move) assess() engine.Health {
	health := engine.Health{Copying: true, Members: make(map[engine.ID]engine.MemberHealth, len(mv.Members))}
	for _, m := range mv.Members {
		role := mv.role(m)
		if m.ID == mv.relay.ID && answered(m) {
			role = v1alpha1.Primary // the others follow it, and it is the one to be promoted
		}
		health.Members[m.ID] = engine.MemberHealth{Role: role, Wait: mv.unhealthy(m)}
	}
	if mv.Origin == nil {
		_, wait := mv.heir()
		health.Unavailable = cmp.Or(wait, engine.Waitf(engine.WaitPrimary, "a primary is being promoted"))
	} else if health.Unavailable = mv.relayWait(); health.Unavailable == nil {
		health.Unavailable = mv.following()
	}
	if slices.Contains([]engine.Reason{OriginUnusable, OriginEmptied, CopyIncomplete}, health.Unavailable.Reason) {
		health.Stalled = health.Unavailable
	}
	return health
}

func (mv move) following() *engine.Wait {
	distance := "has caught up"
	if mv.Origin.Error != "" {
		distance = fmt.Sprintf("the operator cannot tell how far behind (%s)", mv.Origin.Error)
	}
	return engine.Waitf(engine.Following, "%s follows %s, and %s; clients can only read until spec.replicaOf is removed", mv.relay.ID, mv.Origin.Name, distance)
}

// release keeps a copy in the group, since the origin may be gone by the time that a member is back.
func (mv move) release(m engine.Member, why engine.Departure, heirs []engine.ID) (*engine.Action, *engine.Wait) {
	needed := mv.Members
	if why == engine.Leave {
		needed = mv.staying()
	}
	switch {
	case why == engine.Leave && m.Record.Standing != engine.Copied && m.Server.Contact == engine.Down:
		return nil, nil
	case m.Unsteady() != nil && (why == engine.Restart || m.ID == mv.relay.ID):
		return nil, m.Unsteady()
	case answered(m) && m.Server.Keys == 0 && !m.Server.Linked, len(mv.Members) == 1 && m.Volume:
		return nil, nil
	case len(mv.Members) == 1:
		return nil, mv.unhealthy(m)
	}
	for _, other := range needed {
		if wait := mv.unhealthy(other); wait != nil && other.ID != m.ID && (m.ID == mv.relay.ID || m.Record.Standing == engine.Copied) {
			return nil, wait
		}
	}
	if m.ID != mv.relay.ID || mv.Origin == nil {
		return nil, nil
	}
	heir := mv.first(func(h engine.Member) bool {
		return slices.Contains(heirs, h.ID) && eligible(h) && mv.unhealthy(h) == nil
	})
	if heir.ID == "" {
		return nil, engine.Waitf(engine.WaitReplicaInSync, "no replica is close enough behind %s to take over", m.ID)
	}
	if wait := mv.barrier(heir); wait != nil {
		return nil, wait
	}
	return &engine.Action{
		Reason: engine.HandedOver, Message: fmt.Sprintf("%s follows %s in place of %s", heir.ID, mv.Origin.Name, m.ID),
		Ops: []engine.Op{engine.Route{To: heir.ID}, engine.OpenTap{Member: heir.ID}},
	}, nil
}
