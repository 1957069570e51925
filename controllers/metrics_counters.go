package controllers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

var (
	failoversDesc = clusterDesc("failovers_total", "Times that a lost primary was replaced.")
	handoversDesc = clusterDesc("handovers_total", "Planned moves of the primary's role.", "result")
	rolloutsDesc  = clusterDesc("rollouts_total", "Rollouts that have ended.", "result")
)

// newHandoverSeconds is for the whole fleet: a cluster has too few handovers to be worth a dozen series.
func newHandoverSeconds() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "holdfast_handover_duration_seconds",
		Help:    "How long handovers took, failed ones included. Most of that is waiting for the Service, and not a pause in writes.",
		Buckets: []float64{.1, .25, .5, 1, 1.25, 1.5, 2, 3, 4, 6},
	})
}

// tally counts what this process has done to one cluster.
type tally struct {
	failovers                     float64
	handovers, failedHandovers    float64
	completed, rolledBack, halted float64
}

func (s series) counters(t tally) {
	s.counter(failoversDesc, t.failovers)
	s.counter(handoversDesc, t.handovers, "Completed")
	s.counter(handoversDesc, t.failedHandovers, "Failed")
	s.counter(rolloutsDesc, t.completed, "Completed")
	s.counter(rolloutsDesc, t.rolledBack, "RolledBack")
	s.counter(rolloutsDesc, t.halted, "Halted")
}

// doAndCount counts by op and not by action, as a primary has changed even if a replica then fails to follow it.
func (p *pass) doAndCount(ctx context.Context, why engine.Reason, op engine.Op) error {
	began := time.Now()
	err := p.do(ctx, op)
	switch op := op.(type) {
	case engine.Handover:
		p.Metrics.handoverSeconds.Observe(time.Since(began).Seconds())
		p.Metrics.count(p.cluster.UID, func(t *tally) { t.addHandover(err) })
	case engine.Note:
		// The new epoch is what decides a failover. One that is cut short after that is finished as a plain election.
		if err == nil && why == engine.FailedOver && op.Record.Standing == engine.Leading {
			p.Metrics.count(p.cluster.UID, func(t *tally) { t.failovers++ })
		}
	case plan.Append:
		if err == nil {
			p.Metrics.count(p.cluster.UID, func(t *tally) { t.addEntry(p.snapshot.Log.Head(), op.Entry) })
		}
	}
	return err
}

func (t *tally) addHandover(err error) {
	if err != nil {
		t.failedHandovers++
	} else {
		t.handovers++
	}
}

func (t *tally) addEntry(before, entry *revision.Entry) {
	switch {
	case entry.Cause == revision.RolledBack:
		t.rolledBack++
	case entry.Cause == revision.Halted:
		t.halted++
	// Neither a new cluster nor the way back from a failure is a rollout that has completed.
	case entry.Cause == revision.Completed && before.Completed != 0 && entry.Failure == nil:
		t.completed++
	}
}

func (m *Metrics) count(cluster types.UID, add func(*tally)) {
	m.lock.Lock()
	defer m.lock.Unlock()
	t := m.tallies[cluster]
	add(&t)
	m.tallies[cluster] = t
}

func (m *Metrics) tallyOf(cluster types.UID) tally {
	m.lock.Lock()
	defer m.lock.Unlock()
	return m.tallies[cluster]
}

// forget takes a cluster that an informer has seen deleted.
func (m *Metrics) forget(deleted any) {
	if missed, is := deleted.(toolscache.DeletedFinalStateUnknown); is {
		deleted = missed.Obj
	}
	if cluster, is := deleted.(*v1alpha1.StatefulCluster); is {
		m.lock.Lock()
		defer m.lock.Unlock()
		delete(m.tallies, cluster.UID)
	}
}
