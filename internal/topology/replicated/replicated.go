// Package replicated is the topology of one primary with asynchronous replicas. It is pure.
//
// Its safety rests on two things. Servers start parked, so only this package ever makes a primary.
// And each member's record is written before its role changes, so that when every server has forgotten
// its role, the records still tell whose data is newest.
package replicated

import (
	"cmp"
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Topology implements engine.Topology.
type Topology struct{}

// Routing is what a group can be waiting for, besides what engine names.
const Routing engine.Reason = "Routing"

// Reasons of the events that this topology causes.
const (
	Elected engine.Reason = "PrimaryElected"
	Demoted engine.Reason = "Demoted"
)

// group is a view, with what follows from its records.
type group struct {
	engine.View
	// epoch is the highest on record.
	epoch int64
	// leader is the primary of that epoch, whether or not it still is one. Its ID is empty if its record is lost.
	leader engine.Member
	// primary is the server that rightly takes writes now. Its ID is empty if there is none.
	primary engine.Member
}

func groupOf(v engine.View) group {
	g := group{View: v}
	for _, m := range v.Members {
		g.epoch = max(g.epoch, m.Record.Epoch)
	}
	g.leader = g.first(func(m engine.Member) bool { return m.Record == engine.Record{Epoch: g.epoch, Standing: engine.Leading} })
	g.primary = g.rightfulPrimary()
	return g
}

// rightfulPrimary tells the true primary from one that was deposed while it was cut off.
func (g group) rightfulPrimary() engine.Member {
	// Records can be ahead of the servers or behind them, if the operator died midway. Clients follow the Service.
	for _, m := range []engine.Member{g.Member(g.Routed), g.leader} {
		if m.Server.Primary {
			return m
		}
	}
	claimants := g.filter(func(m engine.Member) bool {
		return m.Server.Primary && m.Record.Epoch == g.epoch && (m.Record.Standing == engine.InSync || g.epoch == 0)
	})
	if len(claimants) == 0 {
		return engine.Member{}
	}
	return slices.MaxFunc(claimants, func(a, b engine.Member) int {
		return cmp.Or(cmp.Compare(len(a.Server.Followers), len(b.Server.Followers)), cmp.Compare(a.Server.Offset, b.Server.Offset))
	})
}

func (g group) first(match func(engine.Member) bool) engine.Member {
	if i := slices.IndexFunc(g.Members, match); i >= 0 {
		return g.Members[i]
	}
	return engine.Member{}
}

func (g group) filter(match func(engine.Member) bool) []engine.Member {
	var matches []engine.Member
	for _, m := range g.Members {
		if match(m) {
			matches = append(matches, m)
		}
	}
	return matches
}

// staying returns the members that are not on their way out.
func (g group) staying() []engine.Member { return g.Members[:min(g.Size, len(g.Members))] }

func (g group) inSync(m engine.Member) bool { return m.InSyncWith(&g.primary) }

func answered(m engine.Member) bool { return m.Server.Contact == engine.Answered }

// Assess implements engine.Topology.
func (Topology) Assess(v engine.View) engine.Health {
	g := groupOf(v)
	if mv, moving := g.moving(); moving {
		return mv.assess()
	}
	health := engine.Health{Unavailable: g.unavailable(), Stalled: g.refusal(), Members: make(map[engine.ID]engine.MemberHealth, len(v.Members))}
	health.Unsure = g.primary.ID == "" && slices.ContainsFunc(g.Members, g.hearsUnseenPrimary)
	for _, m := range g.Members {
		health.Members[m.ID] = engine.MemberHealth{Role: g.role(m), Wait: g.unhealthy(m)}
	}
	return health
}

func (g group) role(m engine.Member) v1alpha1.Role {
	switch {
	case m.ID == g.primary.ID:
		return v1alpha1.Primary
	case answered(m) && !m.Server.Primary:
		return v1alpha1.Replica
	default:
		return v1alpha1.Unknown
	}
}

func (g group) unhealthy(m engine.Member) *engine.Wait {
	switch wait := m.Unsteady(); {
	case wait != nil:
		return wait
	case g.primary.ID == "":
		return engine.Waitf(engine.WaitPrimary, "%s has no primary", m.ID)
	case m.Server.Upstream == g.primary.ID && !m.Server.Streamed && m.Server.Release != g.primary.Server.Release:
		// A server that cannot read the format tries again for ever, and says so in its log alone.
		return engine.Waitf(engine.WaitReplicaInSync, "%s, a %s, has yet to load a snapshot from %s, a %s", m.ID, m.Server.Release, g.primary.ID, g.primary.Server.Release)
	case m.ID != g.primary.ID && !g.inSync(m):
		return engine.Waitf(engine.WaitReplicaInSync, "%s is not in sync with %s", m.ID, g.primary.ID)
	default:
		return nil
	}
}

func (g group) unavailable() *engine.Wait {
	switch p := g.primary; {
	case p.ID == "":
		if _, wait := g.elect(); wait != nil {
			return wait
		}
		return engine.Waitf(engine.WaitPrimary, "a primary is being promoted")
	case p.Server.Loading:
		return p.Unsteady()
	case p.Server.DiskError != "":
		return engine.Waitf(engine.WaitDisk, "%s refuses writes: %s", p.ID, p.Server.DiskError)
	case p.Server.Isolated:
		return engine.Waitf(engine.WaitReplicaInSync, "%s refuses writes until a replica is in touch", p.ID)
	case g.Routed != p.ID || !p.Ready:
		return engine.Waitf(Routing, "the Service does not lead to %s yet", p.ID)
	default:
		return nil
	}
}
