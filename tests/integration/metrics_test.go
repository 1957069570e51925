package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// scrape returns the operator's samples, with the two labels that name this cluster shortened to "cache".
func (c *cluster) scrape() map[string]float64 {
	c.t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.operator.metrics)
	families, err := registry.Gather()
	c.Expect(err).NotTo(HaveOccurred())
	var text strings.Builder
	for _, family := range families {
		c.Expect(expfmt.MetricFamilyToText(&text, family)).Error().NotTo(HaveOccurred())
	}
	own := strings.NewReplacer(fmt.Sprintf("namespace=%q,", c.namespace.name), "", fmt.Sprintf("statefulcluster=%q", c.name), "cache")
	samples := map[string]float64{}
	for line := range strings.Lines(own.Replace(text.String())) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			samples[name], err = strconv.ParseFloat(value, 64)
			c.Expect(err).NotTo(HaveOccurred())
		}
	}
	return samples
}

func (c *cluster) awaitSamples(samples map[string]float64) {
	c.t.Helper()
	for name, value := range samples {
		c.Eventually(c.scrape).Should(HaveKeyWithValue(name, value))
	}
}

func TestMetricsShowAHeldChangeAHandoverAndAFailover(t *testing.T) {
	c := setUp(t).running("")
	c.awaitSamples(map[string]float64{
		`holdfast_cluster_available{cache}`:                 1,
		`holdfast_members_healthy{cache}`:                   3,
		`holdfast_held_changes{cache}`:                      0,
		`holdfast_failovers_total{cache}`:                   0,
		`holdfast_rollouts_total{result="Completed",cache}`: 0,
	})

	c.upgrade(v2)
	held := c.awaitHeld()
	c.awaitSamples(map[string]float64{
		`holdfast_held_changes{cache}`:                 1,
		`holdfast_held_since_timestamp_seconds{cache}`: float64(held.Since.Unix()),
	})

	c.roll(func() { c.annotate(v1alpha1.ApplyHeldAnnotation, held.Revision) })
	c.awaitSamples(map[string]float64{
		`holdfast_held_changes{cache}`:                      0,
		`holdfast_rollouts_total{result="Completed",cache}`: 1,
		`holdfast_failovers_total{cache}`:                   0,
	})
	// On a busy machine, a handover can run out of time.
	samples, tried := c.scrape(), len(c.calls(like("DO hand over *")))
	c.Expect(samples[`holdfast_handovers_total{result="Completed",cache}`] + samples[`holdfast_handovers_total{result="Failed",cache}`]).To(BeEquivalentTo(tried))
	c.Expect(samples["holdfast_handover_duration_seconds_count"]).To(BeEquivalentTo(tried))
	c.Expect(samples["holdfast_handover_duration_seconds_sum"]).To(BeNumerically(">", 0))

	c.failOver()
	c.awaitReady().awaitSamples(map[string]float64{`holdfast_failovers_total{cache}`: 1})

	c.delete(c.ref())
	c.Eventually(c.scrape).ShouldNot(HaveKey(ContainSubstring("cache")))
}

func TestMetricsShowARollbackAsNoCompletedRollout(t *testing.T) {
	c := setUp(t).running("replicas: 2")

	c.edit(tooMuchMemory)
	c.rollBack()

	c.awaitSamples(map[string]float64{
		`holdfast_cluster_stalled{reason="RolledBack",cache}`: 1,
		`holdfast_rollouts_total{result="RolledBack",cache}`:  1,
		`holdfast_rollouts_total{result="Completed",cache}`:   0,
	})
}

func TestMetricsTellAFailedHandoverFromOneThatWorked(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.failCalls(like("DO hand over *"))

	c.askForRestart()

	c.Eventually(c.scrape).Should(And(
		HaveKeyWithValue(`holdfast_handovers_total{result="Failed",cache}`, BeNumerically(">", 0)),
		HaveKeyWithValue(`holdfast_handovers_total{result="Completed",cache}`, BeZero()),
	))
}
