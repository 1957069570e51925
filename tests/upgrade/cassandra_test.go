//go:build e2e

package upgrade_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

// Cassandra would starve the other clusters, so it has a test to itself. One member spares two JVMs.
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
	previous := previousRelease(today)
	g := gate{ns: ns, operator: ns.Install(previous, harness.OwnNamespace)}
	g.clusters = append(g.clusters, ns.NewCassandra("orders", harness.HastyCassandra, "replicas: 1").AwaitReady())

	g.moveAtRest(today.Next())
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))

	g.moveAtRest(previous)
	g.expectHeld(BeEmpty())
}
