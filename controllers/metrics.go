package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// scrapeTimeout bounds the wait for a cache that is still filling.
const scrapeTimeout = 5 * time.Second

var leaderDesc = prometheus.NewDesc("holdfast_leader", "1 on the operator that reconciles, and 0 on a standby.", nil, nil)

// Metrics is a prometheus.Collector. It makes every series from the cache at each scrape, so none outlives its cluster.
type Metrics struct {
	cache   client.Reader
	elected <-chan struct{}

	handoverSeconds prometheus.Histogram
	lock            sync.Mutex
	tallies         map[types.UID]tally
}

// NewMetrics returns the metrics of an operator, which leads once elected is closed.
func NewMetrics(cache client.Reader, elected <-chan struct{}) *Metrics {
	return &Metrics{cache: cache, elected: elected, handoverSeconds: newHandoverSeconds(), tallies: map[types.UID]tally{}}
}

// setUpMetrics asks for the informers itself, as a standby starts no controller that would.
func (r *Reconciler) setUpMetrics(ctx context.Context, manager ctrl.Manager) error {
	r.Metrics = NewMetrics(manager.GetCache(), manager.Elected())
	clusters, err := manager.GetCache().GetInformer(ctx, &v1alpha1.StatefulCluster{})
	if err != nil {
		return err
	}
	if _, err := clusters.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: r.Metrics.forget}); err != nil {
		return err
	}
	_, err = manager.GetCache().GetInformer(ctx, &v1alpha1.StatefulTask{})
	return err
}

// Describe implements prometheus.Collector. It names nothing, which Prometheus allows where series come and go.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. Only the leader reports gauges, so that they do not add up twice.
// A standby reports its counters, at zero: it often fails over the moment that it takes the lead,
// and increase() cannot see a counter that begins at one.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var clusters v1alpha1.StatefulClusterList
	var tasks v1alpha1.StatefulTaskList
	if err := errors.Join(m.cache.List(ctx, &clusters), m.cache.List(ctx, &tasks)); err != nil {
		out <- prometheus.NewInvalidMetric(leaderDesc, err)
		return
	}

	leads := m.leads()
	out <- prometheus.MustNewConstMetric(leaderDesc, prometheus.GaugeValue, oneIf(leads))
	out <- m.handoverSeconds
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		series := series{out, client.ObjectKeyFromObject(cluster)}
		series.counters(m.tallyOf(cluster.UID))
		if leads {
			series.gauges(cluster)
		}
	}
	if leads {
		collectTasks(out, tasks.Items)
	}
}

func (m *Metrics) leads() bool {
	select {
	case <-m.elected:
		return true
	default:
		return false
	}
}

// clusterDesc describes a metric that each cluster has. Its label is not "cluster", by which monitors
// commonly tell one Kubernetes from another.
func clusterDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("holdfast_"+name, help, append([]string{"namespace", "statefulcluster"}, labels...), nil)
}

// series sends the metrics of one cluster.
type series struct {
	out     chan<- prometheus.Metric
	cluster client.ObjectKey
}

func (s series) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	s.out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{s.cluster.Namespace, s.cluster.Name}, labels...)...)
}

func (s series) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels)
}

func (s series) counter(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.CounterValue, value, labels)
}

func oneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
