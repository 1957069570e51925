//go:build e2e

package upgrade_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

// Cassandra would starve the other clusters, so it has a test to itself. One member spares two JVMs.
func TestNoMoveRestartsCassandra(t *testing.T) {
	ns := newNamespace(t, "upgrade-cassandra")
	today := harness.ReadBundle(ns.LoadImages())
	previous := previousRelease(today)
	g := gate{ns: ns, operator: ns.Install(previous, harness.OwnNamespace)}
	g.clusters = append(g.clusters, ns.NewCassandra("orders", harness.HastyCassandra, "replicas: 1").AwaitReady())

	g.moveAtRest(today.Next())
	g.expectHeld(ContainElement(ContainSubstring(harness.NextSetting)))

	g.moveAtRest(previous)
	g.expectHeld(BeEmpty())
}
