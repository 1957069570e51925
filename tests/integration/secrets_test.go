package integration

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/secrets"
)

// put creates a Secret or replaces all that it holds, and returns its version.
func (ns *namespace) put(name string, keys map[string]string) v1alpha1.SecretVersion {
	ns.t.Helper()
	secret := &corev1.Secret{ObjectMeta: ns.meta(name)}
	ns.Expect(client.IgnoreNotFound(api.Get(ns.ctx, ns.key(name), secret))).To(Succeed())
	if secret.Data, secret.StringData = nil, keys; secret.UID == "" {
		ns.create(secret)
	} else {
		ns.Expect(api.Update(ns.ctx, secret)).To(Succeed())
	}
	return v1alpha1.SecretVersion{Name: name, ResourceVersion: secret.ResourceVersion}
}

// sync has the kubelet of one member bring it its Secrets. The other members get them only if the operator sees to that.
func (c *cluster) sync(member string) {
	c.patch(c.pod(member), "metadata: {annotations: {synced: %s}}", rand.Text())
}

func (c *cluster) rotate(name string, keys map[string]string) {
	c.t.Helper()
	version := c.put(name, keys)
	c.sync("cache-1")
	c.awaitTaken(version)
}

func (c *cluster) awaitTaken(version v1alpha1.SecretVersion) {
	c.t.Helper()
	c.eventually().Should(HaveField("Status.Secrets", ContainElement(version)))
	c.awaitReady()
}

func (c *cluster) expectNoRestart() {
	c.t.Helper()
	c.Expect(c.restarts()).To(BeEmpty())
	c.Expect(c.pods()).To(HaveEach(HaveField("Status.ContainerStatuses", HaveEach(HaveField("RestartCount", BeZero())))))
}

func (c *cluster) expectLogin(user, password string, outcome OmegaMatcher) {
	c.t.Helper()
	for _, pod := range c.pods() {
		c.Expect(c.login(pod.Name, user, password).Ping(c.ctx).Err()).To(outcome, pod.Name)
	}
}

func TestPasswordsAndUsersChangeWithNoRestart(t *testing.T) {
	ns := setUp(t)
	ns.newSecretMine("first-secret")
	ns.put("users", map[string]string{"users.acl": "user app on >app-secret +ping"})
	c := ns.running("replicas: 2, auth: {secretName: mine, usersSecretName: users}").fill()
	wrong := MatchError(ContainSubstring("WRONGPASS"))
	c.expectLogin("app", "app-secret", Succeed())

	c.rotate("mine", map[string]string{"password": "second-secret", "previousPassword": "first-secret"})
	c.expectLogin("", "first-secret", Succeed())
	c.rotate("mine", map[string]string{"password": "second-secret"})
	c.expectLogin("", "first-secret", wrong)

	c.put("users", map[string]string{"users.acl": "\nuser app on mistyped-secret +ping"})
	c.sync("cache-1")
	c.Expect(c.awaitStalled("SecretInvalid")).To(And(HavePrefix("spec.auth.usersSecretName: "), ContainSubstring("line 2")))
	c.expectLogin("app", "app-secret", Succeed())
	written, err := json.Marshal([]any{c.get(), c.pods(), c.log()})
	c.Expect(string(written), err).NotTo(MatchRegexp("(first|second|app|mistyped)-secret"))

	c.rotate("users", map[string]string{"users.acl": ""})
	c.expectLogin("app", "app-secret", wrong)
	c.expectNoRestart()

	c.recreate(c.replicas()[0])
	c.awaitReady().expectWhole()
	c.expectRest()
}

func TestAnOperatorThatMissedAChangeOfCAIsNotLockedOut(t *testing.T) {
	ns := setUp(t)
	first, second := secrets.NewCA(), secrets.NewCA()
	ns.trusted = first.PEM
	ns.put("cert", first.Issue("cache"))
	c := ns.running("replicas: 2, tls: {secretName: cert}").fill()
	c.expectRest()

	c.operator.stop()
	version := c.put("cert", second.Issue("cache"))
	c.operator = c.start(v1)
	c.awaitTaken(version)

	c.trusted = second.PEM
	c.expectWhole()
	c.expectNoRestart()
	c.roll(c.askForRestart)
	c.expectWhole()
}

func TestABrokenTLSSecretStopsRestartsAndNotFailover(t *testing.T) {
	ns := setUp(t)
	ca := secrets.NewCA()
	ns.trusted = ca.PEM
	c := ns.newCluster("cache", "replicas: 2, tls: {secretName: cert}")
	c.Expect(c.awaitStalled("SecretMissing")).To(HavePrefix("spec.tls.secretName: "))
	issued := ca.Issue("cache")
	delete(issued, "ca.crt")
	c.put("cert", issued)
	c.Expect(c.awaitStalled("SecretInvalid")).To(ContainSubstring("set spec.tls.caSecretName"))
	c.edit("tls: {caSecretName: ca}")
	c.Expect(c.awaitStalled("SecretMissing")).To(HavePrefix("spec.tls.caSecretName: "))
	c.put("ca", map[string]string{"ca.crt": ca.PEM})
	c.awaitReady().fill()

	c.put("cert", map[string]string{"tls.crt": "broken", "tls.key": "broken"})
	c.delete(&corev1.Secret{ObjectMeta: c.meta("ca")})
	c.upgrade(v1) // which has never seen a good one
	c.askForRestart()
	c.awaitStalled("SecretMissing")
	c.put("ca", map[string]string{"ca.crt": "broken"})
	c.Expect(c.awaitStalled("SecretInvalid")).To(HavePrefix("spec.tls.secretName: "))
	c.settle()
	c.Expect(c.restarts()).To(BeEmpty())

	c.failOver()
	c.eventually().Should(HaveField("Status.HealthyMembers", BeEquivalentTo(2)))
	c.expectWhole()
}

func TestTLSThatMembersCouldNotAgreeOnWaitsForAStop(t *testing.T) {
	ns := setUp(t)
	first, second := secrets.NewCA(), secrets.NewCA()
	before, after := first.Issue("cache"), second.Issue("cache")
	ns.put("first", before)
	ns.put("second", after)
	c := ns.running("replicas: 2").fill()

	c.edit("tls: {secretName: first}")
	c.Expect(c.awaitStalled("InvalidSpec")).To(And(HavePrefix("spec.tls: "), ContainSubstring("spec.stopped")))
	c.expectNoRestart()
	c.edit("tls: null, stopped: true")
	c.await(v1alpha1.ConditionReady, "Stopped")
	c.edit("tls: {secretName: first}, stopped: false")
	c.trusted = first.PEM + second.PEM
	c.awaitReady().expectWhole()

	c.edit("tls: {secretName: second}")
	c.Expect(c.awaitStalled("InvalidSpec")).To(ContainSubstring("would not trust each other"))
	both := map[string]string{"ca.crt": c.trusted}
	maps.Copy(before, both)
	maps.Copy(after, both)
	c.roll(func() {
		c.put("first", before)
		c.put("second", after)
	})
	c.trusted = second.PEM
	c.expectWhole()
}
