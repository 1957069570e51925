//go:build e2e

package e2e

import (
	"maps"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

// underWrites does something to a ring under a writer, of whose writes none may be lost or turned down.
func underWrites(c *harness.Cluster, do func()) *harness.History {
	GinkgoHelper()
	history, writer := c.Watch(), c.StartWriter()
	do()
	c.AwaitReady()
	writes := writer.Stop()
	GinkgoWriter.Println("writes:", writes)
	Expect(writes).To(loseAndFailNothing())
	return history
}

// expectRackByRack has every pod restarted by a change, and then does more while that goes on.
func expectRackByRack(c *harness.Cluster, change func(), meanwhile ...func(*harness.History)) *harness.History {
	GinkgoHelper()
	pods, watched := c.Pods(), c.Watch()
	history := underWrites(c, func() {
		c.Roll(func() {
			change()
			for _, do := range meanwhile {
				do(watched)
			}
		})
	})
	Expect(history.Restarts()).To(Equal(harness.OnceEach(pods...)))
	Expect(history.MostRacksDown()).To(Equal(1))
	return history
}

func m3Nodes(c *harness.Cluster) func() (map[string]harness.Instance, error) {
	witness := c.Pod("metrics-b-0")
	return func() (map[string]harness.Instance, error) { return c.Placement(witness) }
}

var _ = Describe("An M3DB", Label("m3db", "quick"), Ordered, func() {
	var (
		metrics *harness.Cluster
		data    *harness.Writer
	)
	BeforeAll(func() {
		ns, _ := withOwnOperator("m3db")
		metrics = ns.NewM3DB("metrics").AwaitReady()
		data = metrics.StartWriter()
	})
	AfterEach(func() { Expect(data.Report()).To(loseNothing()) })

	It("restarts rack by rack, and loses and fails no write", Label("rollout"), func() {
		expectRackByRack(metrics, func() { metrics.Edit("config: {db.gcPercentage: 90}") })
	})

	// After the roll, each node lacks the writes of another stretch of time.
	It("replaces a member at its old endpoint, from the two others", func() {
		old := metrics.Pod("metrics-a-0")
		before, err := m3Nodes(metrics)()
		Expect(err).NotTo(HaveOccurred())

		history := underWrites(metrics, func() {
			Expect(metrics.Run("{action: Replace, member: %s}", old.Name)).To(HaveField("Status", BeEquivalentTo("True")))
		})

		Expect(history.Restarts()).To(Equal(harness.OnceEach(old)))
		after, err := m3Nodes(metrics)()
		Expect(err).NotTo(HaveOccurred())
		maps.DeleteFunc(before, func(id string, _ harness.Instance) bool { return after[id].ID == id })
		Expect(before).To(ConsistOf(HaveField("IsolationGroup", "a")), "only that member has a new id")
	})
})
