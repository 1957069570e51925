package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// maxRelapses is how often a canary may fall ill before its revision has failed. Once may be a node's fault.
const maxRelapses = 3

// deferral is why planned changes to pods must wait for their time.
type deferral struct {
	engine.Wait
	// activity is the reason that the cluster's conditions give.
	activity engine.Reason
	// until is nil where no time can be given.
	until *metav1.Time
}

// schedule works out whether planned changes have to wait for their time.
func (p *planner) schedule() {
	p.canary = p.watchCanary()
	if p.deferred = p.jobRunning(); p.deferred != nil {
		return
	}
	if p.completed == nil || !p.members.any((*member).outdated) && len(p.running) == 0 {
		return
	}
	// A task that is about one member does not take a waiting rollout along.
	if !slices.ContainsFunc(p.running, func(t *task) bool {
		return t.Spec.IgnoreWindows && (t.rolls() || p.proven() && !p.members.any(p.goingBack))
	}) {
		if p.deferred = p.soaking(); p.deferred == nil {
			p.deferred = p.outsideWindows()
		}
	}
	if p.deferred == nil {
		p.deferred = p.queued()
	}
}

func (p *planner) outsideWindows() *deferral {
	windows, _ := windowsOf(&p.head.Spec) // they were checked as they entered the log
	opens := nextOpen(windows, p.Now)
	if opens.Equal(p.Now) {
		return nil
	}
	return &deferral{*engine.Waitf(WaitWindow, "the next window opens at %s", opens.UTC().Format(time.RFC3339)), OutsideWindow, new(metav1.NewTime(opens))}
}

// watchCanary follows the members that run an unproven target. Losing its result only starts the soak again.
func (p *planner) watchCanary() *v1alpha1.Canary {
	if p.soak == 0 || p.completed == nil || p.proven() {
		return nil
	}
	canary := v1alpha1.Canary{Revision: string(p.head.Revision.ID)}
	if before := p.Cluster.Status.Canary; before != nil && before.Revision == canary.Revision {
		canary = *before
	}
	since := canary.HealthySince
	relapsed := since != nil && p.members.any(func(m *member) bool {
		return p.changed(m) && !m.Pod.Terminating && (!m.Pod.Ready || m.Pod.RunningSince.After(since.Time))
	})
	switch {
	case canary.Passed:
	case relapsed:
		canary.HealthySince, canary.Relapses = nil, canary.Relapses+1
	case !p.members.any(p.changed) || p.members.any(p.harmed):
		canary.HealthySince = nil
	case since == nil:
		// Status keeps whole seconds, and a node's clock may be ahead.
		start := p.Now.Truncate(time.Second).Add(time.Second)
		for _, m := range p.members {
			if p.changed(&m) && m.Pod.RunningSince.After(start) {
				start = m.Pod.RunningSince
			}
		}
		canary.HealthySince = new(metav1.NewTime(start))
	default:
		canary.Passed = p.Now.Sub(since.Time) >= p.soak
	}
	return &canary
}

func (p *planner) soaking() *deferral {
	first := p.members.find(p.changed)
	switch {
	case p.canary == nil || p.canary.Passed || first == nil:
		return nil
	case p.canary.HealthySince == nil:
		return &deferral{*engine.Waitf(WaitSoak, "%s has to be healthy for %s", first.ID, p.soak), Soaking, nil}
	default:
		end := p.canary.HealthySince.Add(p.soak)
		return &deferral{*engine.Waitf(WaitSoak, "%s has to stay healthy until %s", first.ID, end.UTC().Format(time.RFC3339)), Soaking, new(metav1.NewTime(end))}
	}
}

// dormant reports whether the rollout stands still because the user has said so.
func (p *planner) dormant() bool {
	return p.Cluster.Spec.Rollout.Paused || p.deferred != nil && !p.members.any(p.urgent)
}

// itsTime holds a member back during a soak, outside the windows, and while the fleet has no slot.
func itsTime(p *planner, m *member) *engine.Wait {
	if p.deferred == nil || p.urgent(m) || p.deferred.activity == Queued && !p.needsSlot(m) {
		return nil
	}
	return &p.deferred.Wait
}
