//go:build e2e

package e2e

import (
	"maps"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/harness"
	"holdfast.dev/holdfast/tests/secrets"
)

type keys = map[string]string

// trusting returns a TLS Secret with other CAs.
func trusting(issued keys, cas string) keys {
	issued = maps.Clone(issued)
	issued["ca.crt"] = cas
	return issued
}

// changeCA takes the manual's three steps under a writer.
func changeCA(ns *harness.Namespace, c *harness.Cluster, from *secrets.CA, issued keys) {
	GinkgoHelper()
	to, trust := secrets.NewCA(), c.Rotate
	if c.Get().Spec.Engine == v1alpha1.Dragonfly {
		trust = func(name string, secret keys) { ns.PutSecret(name, secret) } // it reads no CA, so there is nothing to wait for
	}
	trust("cert", trusting(issued, from.PEM+to.PEM))
	writer := c.StartWriter() // which trusts both

	issued = to.Issue(c.Name)
	c.Rotate("cert", trusting(issued, from.PEM+to.PEM))
	trust("cert", issued)

	Expect(writer.Stop()).To(loseAndFailNothing())
	expectServed(c, issued)
}

func expectServed(c *harness.Cluster, issued keys) {
	GinkgoHelper()
	for _, pod := range c.Pods() {
		Expect(c.Served(pod)).To(Equal(issued["tls.crt"]), pod.Name)
	}
}

var _ = DescribeTableSubtree("A cluster with TLS", Label("security"), Ordered, func(e profile) {
	var (
		ns    *harness.Namespace
		cache *harness.Cluster
		ca    = secrets.NewCA()
	)
	BeforeAll(func() {
		ns, _ = withOwnOperator("security")
		ns.PutSecret("cert", ca.Issue("cache"))
		ns.PutSecret("mine", keys{"password": "first"})
		cache = e.create(ns, "tls: {secretName: cert}\nauth: {secretName: mine}").AwaitReady()
	})

	It("takes a new password, certificate and CA with no restart, while clients keep logging in", func(ctx SpecContext) {
		cache.ConnectionLifetime = 100 * time.Millisecond
		DeferCleanup(func() { cache.ConnectionLifetime = 0 })
		history, unmoved, stale := cache.Watch(), cache.StartWriter(), cache.Client()
		DeferCleanup(stale.Close)

		cache.Rotate("mine", keys{"password": "second", "previousPassword": "first"})
		moved := cache.StartWriter()
		Expect(unmoved.Stop()).To(loseAndFailNothing())
		cache.Rotate("mine", keys{"password": "second"})
		Expect(stale.Ping(ctx).Err()).To(MatchError(ContainSubstring("WRONGPASS")))

		renewed := ca.Issue("cache")
		cache.Rotate("cert", renewed)
		expectServed(cache, renewed)
		Expect(moved.Stop()).To(loseAndFailNothing())

		changeCA(ns, cache, ca, renewed)
		cache.AwaitReady()
		Expect(history.Restarts()).To(BeEmpty())
	})

	It("rolls with no failed write", func() { expectCleanRoll(cache, cache.RequestRestart) })

	if e == onDragonfly {
		return // it does not start without a good certificate in the Secret
	}
	It("brings a crashed server back while its Secret is broken", func() {
		data, pod := cache.Seed(), cache.Replicas()[0]
		good := harness.Fetch(ns, "cert", &corev1.Secret{}).Data
		ns.PutSecret("cert", keys{"tls.crt": string(good["tls.crt"]), "tls.key": "broken", "ca.crt": string(good["ca.crt"])})
		ns.Kubectl("annotate", "--overwrite", "pod/"+pod.Name, "refreshed=now")
		Expect(cache.AwaitCondition(v1alpha1.ConditionStalled).Message).To(HavePrefix("spec.tls.secretName: "))

		cache.Crash(pod)
		Eventually(cache.Replication, time.Minute).WithArguments(pod).Should(HaveKeyWithValue("master_link_status", "up"))
		Expect(data.MissingFrom(pod)).To(BeZero())
	})
}, Entry("on Valkey", Label("valkey"), onValkey), Entry("on Dragonfly", Label("dragonfly", "slow"), onDragonfly))

var _ = Describe("Shards with TLS", Label("security", "shards", "slow"), func() {
	It("take a new CA with no restart, and then roll with no failed write", func() {
		ns, _ := withOwnOperator("secure-shards")
		ca := secrets.NewCA()
		issued := ca.Issue("cache")
		ns.PutSecret("cert", issued)
		cache := ns.NewCluster("cache", "{shards: 2, replicas: 2, tls: {secretName: cert}}").AwaitReady()
		history := cache.Watch()

		changeCA(ns, cache, ca, issued)
		Expect(history.Restarts()).To(BeEmpty())

		expectCleanRollOfShards(cache.AwaitReady())
	})
})
