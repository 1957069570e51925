package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/tests/secrets"
	"holdfast.dev/holdfast/tests/servers"
)

func (tappedDriver) ObserveOrigin(ctx context.Context, at engine.Endpoints) engine.Origin {
	return valkey.Driver{}.ObserveOrigin(ctx, at)
}

// outside starts a primary that holds the usual keys, and returns the field that has a cluster follow it.
func (ns *namespace) outside(program string, lines ...string) (*servers.Outside, string) {
	ns.t.Helper()
	old := servers.StartOutside(ns.t, program, lines...)
	for n := range keyCount {
		ns.Expect(old.Client.Set(ns.ctx, fmt.Sprint("key-", n), "value", 0).Err()).To(Succeed())
	}
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("old"), StringData: map[string]string{"redis-password": servers.OutsidePassword}})
	return old, fmt.Sprintf("replicaOf: {host: %s, secretName: old, secretKey: redis-password}", old.Host)
}

// awaitFollowing also asks the servers: each has the keys, and none takes a write.
func (c *cluster) awaitFollowing() *cluster {
	c.t.Helper()
	c.await(v1alpha1.ConditionReady, "Following")
	c.Expect(c.condition(v1alpha1.ConditionAvailable)).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Reason", "Following")))
	c.expectCopies()
	return c
}

func (c *cluster) expectCopies() {
	c.t.Helper()
	for _, pod := range c.pods() {
		member := c.dial(pod.Name)
		c.Expect(member.DBSize(c.ctx).Result()).To(BeEquivalentTo(keyCount), pod.Name)
		c.Expect(member.Set(c.ctx, "key-0", "", 0).Err()).To(MatchError(ContainSubstring("READONLY")), pod.Name)
	}
}

func (c *cluster) promote() {
	c.t.Helper()
	c.edit("replicaOf: null")
	c.awaitReady().expectWhole()
}

func TestAClusterFollowsThroughScalingCrashesAndARollAndIsPromotedInPlace(t *testing.T) {
	ns := setUp(t)
	old, follow := ns.outside("valkey-server")
	c := ns.newCluster("cache", "replicas: 1, "+follow).awaitFollowing()
	c.Expect(c.pod("cache-0").Annotations).NotTo(HaveKey(engine.LoneAnnotation))

	c.recreate("cache-0")
	c.awaitFollowing()
	c.edit("replicas: 3")
	c.awaitFollowing()
	fullSyncs := old.Counter("sync_full")
	c.failOver()
	c.awaitFollowing().retarget(c.askForRestart).awaitFollowing()
	c.Expect(c.revisions()).To(HaveEach(c.status().Revision))
	c.edit("replicas: 2")
	c.awaitFollowing()
	c.Expect(old.Counter("sync_full")).To(Equal(fullSyncs), "the link passes from member to member with no new copy")

	relay := c.dial(c.primary())
	pods, revision, relayed := identities(c.pods()), c.status().Revision, servers.Counter(t, relay, "sync_full")
	c.promote()
	c.Expect(identities(c.pods())).To(Equal(pods))
	c.Expect(c.status().Revision).To(Equal(revision))
	c.Expect(servers.Counter(t, relay, "sync_full")).To(Equal(relayed))
	c.Expect(fmt.Sprint(c.log(), c.events(""), c.get(), c.pods(), c.claims(), c.entries())).NotTo(ContainSubstring("one's password"))

	c.edit("%s", follow)
	c.Expect(c.awaitStalled("InvalidSpec")).To(ContainSubstring("spec.replicaOf: Forbidden: cannot be added to a cluster that has been writable"))
	c.expectWhole()
}

func TestARestoredClusterThatHasBeenPromotedDoesNotCopyAgain(t *testing.T) {
	for name, annotated := range map[string]bool{"with its claims": true, "with bare volumes": false} {
		t.Run(name, func(t *testing.T) {
			ns := setUp(t)
			old, follow := ns.outside("valkey-server")
			c := ns.newCluster("cache", "replicas: 1, "+follow).awaitFollowing()
			c.promote()
			c.Expect(c.dial("cache-0").Set(c.ctx, "key-1", "later", 0).Err()).To(Succeed())
			c.delete(c.ref(), client.PropagationPolicy(metav1.DeletePropagationForeground))
			c.awaitGone(c.ref())
			c.Eventually(c.pods).Should(BeEmpty())
			c.Eventually(c.logObjects).Should(BeEmpty())
			if !annotated {
				c.patch(&c.claims()[0], "metadata: {annotations: null}")
			}

			c = ns.newCluster("cache", "replicas: 2, "+follow)

			c.Expect(c.awaitStalled("HasOwnData")).To(HavePrefix("spec.replicaOf is ignored"))
			c.await(v1alpha1.ConditionAvailable, "Writable")
			c.awaitHealthy()
			c.expectWhole()
			c.Expect(c.dial("cache-1").Get(c.ctx, "key-1").Result()).To(Equal("later"))
			c.Expect(old.Counter("sync_full")).To(Equal(1))
			c.promote()
		})
	}
}

func TestTheCopyOutlivesAnOutsidePrimaryThatRestartsEmpty(t *testing.T) {
	ns := setUp(t)
	old, follow := ns.outside("valkey-server")
	c := ns.newCluster("cache", "replicas: 2, storage: {ephemeral: true}, "+follow).awaitFollowing()

	old.Kill()
	c.awaitCause("connection refused")
	old.Start()

	c.Expect(c.awaitStalled("OriginEmptied")).To(ContainSubstring("The copy is kept"))
	c.settle()
	c.expectCopies()
	c.promote()
}

func TestNothingIsPromotedUntilARefusedPasswordIsCorrectedAndTheCopyIsWhole(t *testing.T) {
	ns := setUp(t)
	_, follow := ns.outside("valkey-server")
	secret := &corev1.Secret{ObjectMeta: ns.meta("old")}
	ns.patch(secret, "stringData: {redis-password: mistaken}")
	c := ns.newCluster("cache", "replicas: 1, "+follow)
	c.Expect(c.awaitStalled("OriginUnusable")).To(ContainSubstring("WRONGPASS invalid username-password pair"))
	c.settle()

	c.edit("replicaOf: null")
	c.awaitStalled("CopyIncomplete")
	c.settle()
	c.Expect(c.pod("cache-0").Annotations).NotTo(HaveKey(engine.LoneAnnotation))
	c.Expect(c.dial("cache-0").Set(c.ctx, "key-0", "", 0).Err()).To(MatchError(ContainSubstring("READONLY")))

	c.edit("%s", follow)
	ns.patch(secret, "stringData: {redis-password: %q}", servers.OutsidePassword)
	c.awaitFollowing().promote()
	c.Expect(c.pod("cache-0").Annotations).To(HaveKey(engine.LoneAnnotation))
}

func TestAnOutsidePrimaryThatTheImageCannotReadIsLeftAloneUntilTheEngineIsCorrected(t *testing.T) {
	ns := setUp(t)
	old, follow := ns.outside("redis-server")
	c := ns.newCluster("cache", "replicas: 2, storage: {ephemeral: true}, "+follow)

	c.Expect(c.awaitStalled("OriginUnusable")).To(ContainSubstring("it is Redis 8.8, whose RDB format the Valkey 9.1"))
	c.Expect(old.Counter("sync_full")).To(BeZero())

	c.edit("engine: Redis, image: 'redis:8.8'")
	c.awaitFollowing().promote()
}

func TestAClusterWithTLSFollowsAnOutsidePrimaryWithOrWithoutIt(t *testing.T) {
	ns, ours, theirs, folder := setUp(t), secrets.NewCA(), secrets.NewCA(), t.TempDir()
	files := theirs.Issue("old")
	files[v1alpha1.CAKey] = ours.PEM // it demands a certificate of its clients
	for name, text := range files {
		ns.Expect(os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600)).To(Succeed())
	}
	old, follow := ns.outside("valkey-server", "tls-port 6380",
		"tls-cert-file "+folder+"/tls.crt", "tls-key-file "+folder+"/tls.key", "tls-ca-cert-file "+folder+"/ca.crt")
	issued := ours.Issue("cache")
	ns.put("cert", issued)
	ns.trusted = ours.PEM
	c := ns.newCluster("cache", "replicas: 2, tls: {secretName: cert}, "+follow).awaitFollowing()

	c.edit("replicaOf: {port: 6380, tls: true}")
	c.awaitCause("from no CA in the ca.crt of spec.tls; the copy is kept")
	issued[v1alpha1.CAKey] += theirs.PEM
	c.put("cert", issued)
	c.sync("cache-1")
	c.Expect(old.Client.Set(c.ctx, "key-1", "over TLS", 0).Err()).To(Succeed())
	c.awaitFollowing()
	replica := c.dial(c.replicas()[0])
	c.Eventually(func() string { return replica.Get(c.ctx, "key-1").Val() }).Should(Equal("over TLS"))

	// The link is left in plain text, and the member that had it must follow the others with TLS again.
	c.edit("replicaOf: {port: null, tls: null}")
	c.awaitFollowing().promote()
	c.roll(c.askForRestart)
	c.expectWhole()
	c.Expect(old.Counter("sync_full")).To(Equal(1))
}

func TestABadOutsidePrimaryIsRefusedByName(t *testing.T) {
	ns, n := setUp(t), 0
	for spec, want := range map[string]string{
		"replicaOf: {host: 'redis://:hunter2@127.0.0.1:6379'}": "spec.replicaOf.host: Invalid value: must be a DNS name",
		`replicaOf: {host: "127.0.0.1\r\nFLUSHALL"}`:           "spec.replicaOf.host: Invalid value: must be a DNS name",
		"replicaOf: {host: 127.0.0.1, username: me}":           "spec.replicaOf.secretName: Required value",
		"replicaOf: {host: 127.0.0.1, tls: true}":              "spec.replicaOf.tls: Forbidden: needs spec.tls",
		"replicaOf: {host: 127.0.0.1}, shards: 3":              "spec.shards",
	} {
		n++
		c := ns.newCluster(fmt.Sprint("bad-", n), spec)
		c.Expect(c.awaitStalled("InvalidSpec")).To(And(ContainSubstring(want), Not(ContainSubstring("hunter2"))))
		c.Expect(c.pods()).To(BeEmpty())
	}
}
