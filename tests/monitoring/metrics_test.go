// Package monitoring_test checks the metrics, and what is built on them and on status:
// the alerts, the dashboard and the health checks for Argo CD.
package monitoring_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/controllers"
)

func read(g Gomega, path string) string {
	data, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// fleet is a stand-in for the operator's cache.
type fleet struct {
	client.Reader `json:"-"`
	Clusters      []v1alpha1.StatefulCluster `json:"clusters"`
	Tasks         []v1alpha1.StatefulTask    `json:"tasks"`
	err           error
}

func (f *fleet) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	switch list := into.(type) {
	case *v1alpha1.StatefulClusterList:
		list.Items = f.Clusters
	case *v1alpha1.StatefulTaskList:
		list.Items = f.Tasks
	}
	return f.err
}

func exampleFleet(g Gomega) *fleet {
	f := &fleet{}
	g.Expect(yaml.UnmarshalStrict([]byte(read(g, "testdata/fleet.yaml")), f)).To(Succeed())
	return f
}

func (f *fleet) scrape(leader bool) (string, error) {
	elected := make(chan struct{})
	if leader {
		close(elected)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(controllers.NewMetrics(f, elected))
	families, err := registry.Gather()
	var text strings.Builder
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family) // a Builder takes every write
	}
	return text.String(), err
}

// exported returns what a leader serves for a fleet that has every metric.
func exported(g Gomega) string {
	text, err := exampleFleet(g).scrape(true)
	g.Expect(err).NotTo(HaveOccurred())
	return text
}

// samples returns the lines that are, or are not, of counters and histograms.
func samples(text string, cumulative bool) []string {
	return slices.DeleteFunc(strings.Split(strings.TrimSpace(text), "\n"), func(line string) bool {
		return line[0] == '#' || cumulative != (strings.Contains(line, "_total{") || strings.Contains(line, "_duration_"))
	})
}

func TestGaugesSayWhatStatusSays(t *testing.T) {
	g := NewWithT(t)
	g.Expect(samples(exported(g), false)).To(ConsistOf(samples(read(g, "testdata/gauges.txt"), false)))
}

func TestAStandbyReportsCountersAtZeroAndNoGaugeOfACluster(t *testing.T) {
	g := NewWithT(t)
	text, err := exampleFleet(g).scrape(false)

	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(samples(text, false)).To(ConsistOf("holdfast_leader 0"))
	g.Expect(samples(text, true)).To(And(
		Equal(samples(exported(g), true)),
		ContainElement(`holdfast_failovers_total{namespace="shop",statefulcluster="unseen"} 0`),
		HaveEach(HaveSuffix(" 0")),
	))
}

func TestACacheThatCannotBeReadIsNotAnEmptyFleet(t *testing.T) {
	_, err := (&fleet{err: errors.New("not synced")}).scrape(true)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("not synced")))
}

func TestMetricsKeepToTheConventionsOfPrometheus(t *testing.T) {
	g := NewWithT(t)
	check := promtool(t, "check", "metrics")
	check.Stdin = strings.NewReader(exported(g))
	expectSuccess(g, check)
}

func BenchmarkScrapeOf1000Clusters(b *testing.B) {
	f := &fleet{Clusters: slices.Repeat(exampleFleet(NewWithT(b)).Clusters[:1], 1000)}
	for i := range f.Clusters {
		f.Clusters[i].Name = fmt.Sprint("store-", i)
	}
	for b.Loop() {
		if _, err := f.scrape(true); err != nil {
			b.Fatal(err)
		}
	}
}
