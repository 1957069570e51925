//go:build e2e

package upgrade_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

// The previous release has no Cassandra, so this moves between two renderings of today's. One member spares two JVMs.
func TestNoMoveRestartsCassandra(t *testing.T) {
	RegisterTestingT(t)
	ns := harness.Connect(context.WithoutCancel(t.Context())).NewNamespace("upgrade-cassandra")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.Describe())
		}
		ns.Remove()
	})
	today := harness.ReadBundle(ns.LoadImages())
	g := gate{ns: ns, operator: ns.Install(today, harness.OwnNamespace)}
	g.clusters = append(g.clusters, ns.NewCassandra("orders", harness.HastyCassandra, "replicas: 1").AwaitReady())

	g.moveAtRest(today.Next())
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))

	g.moveAtRest(today)
	g.expectHeld(BeEmpty())
}
