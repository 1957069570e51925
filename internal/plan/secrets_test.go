package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

func encrypt(entries ...*revision.Entry) {
	for _, entry := range entries {
		entry.Revision.Content.Secrets.TLS, entry.Revision.Content.Secrets.CA = "cert", "cert"
	}
}

func TestStatusNamesAVersionOnlyOnceEveryMemberHasTakenIt(t *testing.T) {
	g, f := NewWithT(t), atRest()
	earlier, present := []v1alpha1.SecretVersion{{Name: "db-auth", ResourceVersion: "1"}}, []v1alpha1.SecretVersion{{Name: "db-auth", ResourceVersion: "2"}}
	f.Cluster.Status.Secrets = earlier
	f.Keyrings = map[engine.Secrets]plan.Keyring{f.Log.Head().Revision.Content.Secrets: {Versions: present}}
	f.Members[0].Server.Uptake.Known, f.Members[1].Server.Uptake.Known = true, true

	for uptake, reason := range map[engine.Uptake]engine.Reason{
		{}:                                 plan.Healthy,
		{Known: true, Behind: true}:        plan.TakingSecrets,
		{Known: true, Refused: "password"}: plan.SecretInvalid,
		{Known: true, Refused: "password", Behind: true}: plan.TakingSecrets,
	} {
		f.Members[2].Server.Uptake = uptake
		g.Expect(plan.Next(f.snapshot()).Status.Secrets).To(Equal(earlier))
		g.Expect(f.condition(v1alpha1.ConditionReady).Reason).To(BeEquivalentTo(reason))
	}
	f.Members[2].Server.Uptake = engine.Uptake{Known: true}
	g.Expect(plan.Next(f.snapshot()).Status.Secrets).To(Equal(present))
}

func TestNoPodGoesWhileMembersMayNotTrustEachOther(t *testing.T) {
	g, f := NewWithT(t), rollingTo("v1")
	f.Members[1].Server.Uptake = engine.Uptake{Known: true, Behind: true}
	g.Expect(f.ops()).To(ContainElement("evict db-2"))
	encrypt(f.Log...)
	g.Expect(f.ops()).NotTo(ContainElement(HavePrefix("evict")))
}

func TestTLSIsNeverRolledBack(t *testing.T) {
	g, f := NewWithT(t), rollingTo("v1")
	f.update(2)
	f.strand(2, "no room")
	f.after(time.Hour)
	g.Expect(f.ops()).To(ContainElement(ContainSubstring(string(revision.RolledBack))))
	encrypt(f.Log.Head())
	g.Expect(f.ops()).NotTo(ContainElement(HavePrefix("append")))
}

func TestAClusterWithABrokenSecretCanBeStopped(t *testing.T) {
	g, f := NewWithT(t), atRest()
	encrypt(f.Log...)
	f.Secrets = map[string]plan.Problem{"cert": {Lasting: true, Absent: true}}
	f.propose(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 4 })
	g.Expect(f.ops()).To(BeEmpty())
	f.propose(func(spec *v1alpha1.StatefulClusterSpec) { spec.Stopped = true })
	g.Expect(f.ops()).To(ConsistOf(HavePrefix("append")))
}
