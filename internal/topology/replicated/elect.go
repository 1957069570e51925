package replicated

import (
	"cmp"
	"math"
	"slices"
	"time"

	"holdfast.dev/holdfast/internal/engine"
)

const (
	// lostAfter is how long replicas must hear nothing from an unreachable primary. Its fence has closed by then.
	lostAfter = engine.FenceAfter + 2*time.Second
	// patience is how long an election waits for a replica that may be ahead and does not answer.
	patience = 10 * time.Second
	// forgottenAfter is the silence past which a replica may have lost its primary long before that restarted.
	forgottenAfter = time.Minute
)

// elect returns the member to promote, or why there is none yet.
func (g group) elect() (engine.Member, *engine.Wait) {
	if wait := g.primaryMayLive(); wait != nil {
		return engine.Member{}, wait
	}
	candidates := g.filter(eligible)
	if len(candidates) == 0 {
		return engine.Member{}, engine.Waitf(engine.WaitServer, "no member is running")
	}
	best := slices.MaxFunc(candidates, func(a, b engine.Member) int {
		return cmp.Or(g.rank(a).compare(g.rank(b)), compareBools(running(a), running(b)),
			compareBools(a.Record.Standing != engine.Left, b.Record.Standing != engine.Left), cmp.Compare(a.Server.Keys, b.Server.Keys))
	})
	if absent := g.first(func(m engine.Member) bool { return !eligible(m) && g.mayBeAhead(m, best) }); absent.ID != "" {
		return engine.Member{}, engine.Waitf(engine.WaitNewestData, "%s may hold newer data than any member that is up", absent.ID)
	}
	return best, nil
}

func eligible(m engine.Member) bool { return m.Unsteady() == nil && !m.Terminating }

// primaryMayLive demands a second opinion: that the operator cannot see a primary does not make it dead.
func (g group) primaryMayLive() *engine.Wait {
	if witness := g.first(g.hearsUnseenPrimary); witness.ID != "" {
		return engine.Waitf(engine.WaitPrimary, "the primary does not answer, but %s still hears from it", witness.ID)
	}
	for _, m := range g.Members {
		witnesses := g.filter(func(w engine.Member) bool { return w.Server.Upstream == m.ID && w.Server.Streamed })
		if m.ID != g.leader.ID && len(witnesses) == 0 {
			continue
		}
		doubted := slices.ContainsFunc(witnesses, func(w engine.Member) bool { return w.Server.Silence < lostAfter }) ||
			(len(witnesses) == 0 && m.Ready)
		if m.Server.Contact == engine.Silent || (m.Server.Contact == engine.Unreachable && doubted) {
			return engine.Waitf(engine.WaitPrimary, "%s does not answer, and may still be the primary: %s", m.ID, m.Server.Error)
		}
	}
	return nil
}

func (g group) hearsUnseenPrimary(m engine.Member) bool {
	return m.Server.Linked && m.Server.Tap == engine.NoTap && m.Server.Silence < lostAfter && !answered(g.Member(m.Server.Upstream))
}

// mayBeAhead reports whether a member that cannot be asked is worth waiting for.
func (g group) mayBeAhead(absent, best engine.Member) bool {
	if g.rank(best).current {
		return absent.Record.Standing == engine.InSync && absent.Ready && !answered(absent) &&
			absent.Server.Contact != engine.Down && best.Server.Silence < patience
	}
	if absent.Record.Standing == engine.Left || (!absent.Volume && absent.Server.Contact == engine.Down) {
		return false
	}
	if g.epoch == 0 {
		return true // with no records, only the servers can tell
	}
	atBest := rank{hasData: true, epoch: absent.Record.Epoch, position: g.positionOnRecord(absent)}
	return atBest.compare(g.rank(best)) > 0
}

// rank orders members by how new their data is.
type rank struct {
	hasData bool
	// current means that it was in step with the primary, and has not restarted since.
	current  bool
	epoch    int64
	position int64
}

func (a rank) compare(b rank) int {
	return cmp.Or(compareBools(a.hasData, b.hasData), compareBools(a.current, b.current),
		cmp.Compare(a.epoch, b.epoch), cmp.Compare(a.position, b.position))
}

// rank gives a member the standing of any other whose writes it provably holds, since records lag the servers.
func (g group) rank(m engine.Member) rank {
	best := g.ownRank(m)
	for _, other := range g.Members {
		if other.Server.Offset > 0 && other.Server.History == m.Server.History && other.Server.Offset <= m.Server.Offset {
			borrowed := g.ownRank(other)
			borrowed.position = max(borrowed.position, m.Server.Offset)
			if borrowed.compare(best) > 0 {
				best = borrowed
			}
		}
	}
	return best
}

func (g group) ownRank(m engine.Member) rank {
	if m.Record.Standing == engine.Left || (!running(m) && m.Server.Keys == 0) {
		return rank{}
	}
	r := rank{hasData: true, epoch: m.Record.Epoch, position: m.Server.Offset}
	r.current = running(m) && (m.ID == g.leader.ID || m.Record.Standing == engine.InSync && !g.mayTrailLeader(m))
	if !running(m) && (m.Server.Journaled || m.Server.Offset == 0) {
		r.position = g.positionOnRecord(m)
	}
	return r
}

// mayTrailLeader passes over a replica for the last primary's volume, where no operator may have been there
// to correct its record of InSync, or where its own volume is being deleted.
func (g group) mayTrailLeader(m engine.Member) bool {
	leader, unconfirmed := g.leader.Server, m.Record.Epoch < g.epoch || (g.leader.Volume && !m.Volume)
	if g.leader.Volume && (leader.Contact == engine.Down || leader.Loading) {
		return unconfirmed
	}
	return (unconfirmed || m.Server.Silence > forgottenAfter) && leader.Keys > 0 && (leader.Journaled || leader.Offset > m.Server.Offset)
}

// running reports whether a server's data is what it last took part with, and not what it read from disk.
func running(m engine.Member) bool { return m.Server.Primary || m.Server.Streamed }

// positionOnRecord stands in for an offset that a restart has lost.
func (g group) positionOnRecord(m engine.Member) int64 {
	switch {
	case m.Record.Standing == engine.InSync && m.ID == g.Routed && g.leader.Server.SteppedDown:
		return math.MaxInt64 // a handover went through, and the operator died before it could note that
	case m.Record.Standing == engine.Leading:
		return math.MaxInt64 - 1
	case m.Record.Standing == engine.InSync:
		return math.MaxInt64 - 2
	default:
		return 0
	}
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
