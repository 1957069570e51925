package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

const (
	// restingRecheck leaves time to find a cut-off primary before its replicas have given it up.
	restingRecheck  = 5 * time.Second
	failoverRecheck = 200 * time.Millisecond
	busyRecheck     = 50 * time.Millisecond

	// upgradesToWarn is how many operator upgrades may be held before the user is warned.
	upgradesToWarn  = 2
	maxMessageBytes = 1000
)

// reporter builds a status, and the events that its changes call for.
type reporter struct {
	*planner
	status v1alpha1.StatefulClusterStatus
	events []Event
}

func (p *planner) report() Plan {
	r := &reporter{planner: p, status: v1alpha1.StatefulClusterStatus{
		ObservedGeneration: p.Cluster.Generation,
		Selector:           v1alpha1.ClusterLabel + "=" + p.Cluster.Name,
		Conditions:         slices.Clone(p.Cluster.Status.Conditions),
		Secrets:            p.takenSecrets(),
		Canary:             p.canary,
		Operator:           p.Operator.Operator,
	}}
	work := p.work()
	if p.head != nil {
		if r.status.Revision = string(p.head.Revision.ID); p.head.Spec.Grouped() {
			r.status.Selector = v1alpha1.GroupLabel + "=" + p.groups[0].Name
		}
		if work != nil {
			r.status.Progress = p.progress
		}
	}
	if p.deferred != nil {
		r.status.WaitingUntil = p.deferred.until
	}
	r.reportMembers()
	summary := r.reportReadiness(work)
	r.reportAvailability()
	r.reportHeld()
	return Plan{Actions: p.actions, Status: r.status, Events: r.events, Tasks: p.reportTasks(summary), Stake: p.stake(), Recheck: min(r.recheck(), p.jobRecheck())}
}

func (r *reporter) reportMembers() {
	for _, m := range r.members {
		if m.Pod == nil && r.head.Spec.Stopped {
			continue
		}
		reported := v1alpha1.Member{Name: string(m.ID), Role: m.role, Ready: m.ailing == nil}
		if m.Pod != nil {
			if reported.Revision = string(m.Pod.Revision); m.group == &r.groups[0] {
				r.status.Replicas++
			}
		}
		if wait := cmp.Or(m.ailing, m.waiting); wait != nil {
			reported.WaitingFor = string(wait.Reason)
		}
		if reported.Ready {
			r.status.HealthyMembers++
		}
		r.status.Members = append(r.status.Members, reported)
	}
}

// reportReadiness sets the three conditions that kstatus reads. Reconciling and Stalled are never both true.
func (r *reporter) reportReadiness(work *engine.Wait) *engine.Wait {
	stall := r.stall(work)
	if stall != nil && stall.Reason == Retrying {
		stall, work = nil, stall
	}
	atRest := &engine.Wait{Reason: Healthy, Message: "every member is healthy and runs the revision"}
	if r.head != nil && r.head.Spec.Stopped {
		atRest = &engine.Wait{Reason: Stopped, Message: "spec.stopped is set"}
	} else if r.following() {
		atRest = r.health.Unavailable
	}
	summary := cmp.Or(stall, work, atRest)
	r.set(v1alpha1.ConditionReady, truth(summary == atRest), summary)
	r.set(v1alpha1.ConditionReconciling, truth(summary == work), onlyIf(summary == work, summary))
	if r.set(v1alpha1.ConditionStalled, truth(summary == stall), onlyIf(summary == stall, summary)) && stall != nil {
		r.tell(true, stall.Reason, stall.Message)
	}
	return summary
}

// onlyIf drops the message where a condition is false, so that it is said once.
func onlyIf(keep bool, wait *engine.Wait) *engine.Wait {
	if keep {
		return wait
	}
	return &engine.Wait{Reason: wait.Reason}
}

func (r *reporter) reportAvailability() {
	switch {
	case r.head == nil:
		r.set(v1alpha1.ConditionAvailable, metav1.ConditionFalse, &engine.Wait{Reason: Creating})
	case r.head.Spec.Stopped:
		r.set(v1alpha1.ConditionAvailable, metav1.ConditionFalse, &engine.Wait{Reason: Stopped})
	case r.health.Unavailable == nil:
		r.set(v1alpha1.ConditionAvailable, metav1.ConditionTrue, &engine.Wait{Reason: Writable})
	case r.health.Unsure:
		r.set(v1alpha1.ConditionAvailable, metav1.ConditionUnknown, r.health.Unavailable)
	default:
		r.set(v1alpha1.ConditionAvailable, metav1.ConditionFalse, r.health.Unavailable)
	}
}

func (r *reporter) reportHeld() {
	summary := &engine.Wait{Reason: NothingHeld, Message: r.Decision.Ignored}
	if r.Decision.Held != nil {
		held := r.held()
		r.status.Held = held
		summary = engine.Waitf(ChangesHeld, "to apply them, set the annotation %s=%s%s", v1alpha1.ApplyHeldAnnotation, held.Revision, after("; ", r.Decision.Ignored))
		if r.Decision.Unasked != nil {
			why, _ := r.trialWait()
			summary.Message += after("; ", why)
		}
	}
	before := meta.FindStatusCondition(r.Cluster.Status.Conditions, v1alpha1.ConditionChangesHeld)
	if ignored := r.Decision.Ignored; ignored != "" && (before == nil || !strings.Contains(before.Message, ignored)) {
		r.tell(true, RequestIgnored, ignored)
	}
	r.set(v1alpha1.ConditionChangesHeld, truth(r.status.Held != nil), summary)
}

func (r *reporter) held() *v1alpha1.Held {
	version := r.Operator.Version
	// Held for the first time, the changes are measured from the operator that made the revision.
	before := cmp.Or(r.Cluster.Status.Held, &v1alpha1.Held{
		Since: metav1.NewTime(r.Now.Truncate(time.Second)), IntroducedBy: version, OperatorVersion: r.head.Operator,
	})
	held := *before
	held.Revision, held.Changes, held.OperatorVersion = string(r.Decision.Held.ID), r.Decision.Held.Changes, version
	upgraded := before.OperatorVersion != version
	if upgraded {
		held.OperatorUpgrades++
	}
	if !slices.Equal(held.Changes, before.Changes) {
		held.IntroducedBy = version
		r.tell(false, ChangesHeld, fmt.Sprintf("operator %s would deploy revision %s, and holds it back: %s", version, held.Revision, strings.Join(held.Changes, "; ")))
	}
	if upgraded && held.OperatorUpgrades >= upgradesToWarn {
		r.tell(true, ChangesStillHeld, fmt.Sprintf("changes have been held since %s, through %d operator upgrades up to %s; they may include fixes",
			held.Since.Format(time.DateOnly), held.OperatorUpgrades, version))
	}
	return &held
}

// set reports whether the condition's status or reason has changed.
func (r *reporter) set(kind string, status metav1.ConditionStatus, why *engine.Wait) bool {
	before := meta.FindStatusCondition(r.Cluster.Status.Conditions, kind)
	meta.SetStatusCondition(&r.status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: string(why.Reason), Message: clip(why.Message),
		ObservedGeneration: r.Cluster.Generation, LastTransitionTime: metav1.NewTime(r.Now.Truncate(time.Second)),
	})
	return before == nil || before.Status != status || before.Reason != string(why.Reason)
}

func (r *reporter) tell(warning bool, reason engine.Reason, message string) {
	r.events = append(r.events, Event{Warning: warning, Reason: reason, Message: clip(message)})
}

// recheck polls servers quickly while they are changing, and ever more slowly while they are not.
func (r *reporter) recheck() time.Duration {
	if until := r.status.WaitingUntil; until != nil && r.resting() {
		return min(max(until.Sub(r.Now), busyRecheck), restingRecheck)
	}
	if r.status.Progress == nil || r.resting() || !r.members.any(func(m *member) bool { return m.Pod != nil && !m.Pod.RunningSince.IsZero() }) {
		return restingRecheck
	}
	slowest := restingRecheck
	if r.health.Unavailable != nil && !r.health.Copying {
		slowest = failoverRecheck
	}
	return min(max(r.Now.Sub(r.status.Progress.Time.Time)/50, busyRecheck), slowest)
}

func truth(is bool) metav1.ConditionStatus {
	if is {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// clip keeps a message within what an event may hold.
func clip(message string) string {
	if len(message) <= maxMessageBytes {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
}
