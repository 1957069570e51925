package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

func TestAdmissionRefusesWhatCanNeverWork(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	for _, bad := range []struct{ name, spec, field string }{
		{strings.Repeat("a", 53), "", "metadata.name"},
		{"1st", "", "metadata.name"},
		{"my.cache", "", "metadata.name"},
		{"cache", "engine: Oracle", "spec.engine"},
		{"cache", "image: ''", "spec.image"},
		{"cache", "storage: {}", "storage.size"},
		{"cache", "replicas: 0", "spec.replicas"},
		{"cache", "replicas: 101", "spec.replicas"},
		{"cache", "podTemplate: [a]", "spec.podTemplate"},
		{"cache", "rollout: {operatorChanges: Maybe}", "spec.rollout.operatorChanges"},
	} {
		ns.Expect(api.Create(ns.ctx, ns.manifest(bad.name, bad.spec))).To(MatchError(ContainSubstring(bad.field)), "%v", bad)
	}
}

func TestTheLongestNameThatIsAdmittedRuns(t *testing.T) {
	setUp(t).newCluster(strings.Repeat("a", 52), "replicas: 1").awaitReady().fill().expectWhole()
}

// badSpecs pass admission. Each has the field that its message must name.
var badSpecs = []struct{ spec, undo, reason, field string }{
	{"podTemplate: {spec: {nodeSelectr: {disk: ssd}}}", "podTemplate: null", "InvalidSpec", "nodeSelectr"},
	{"podTemplate: {spec: {containers: 5}}", "podTemplate: null", "InvalidSpec", "spec.podTemplate"},
	{"serviceTemplate: {spec: {type: Balancer}}", "serviceTemplate: null", "InvalidSpec", "spec.serviceTemplate.spec.type"},
	{"config: {replicaof: elsewhere 6379}", "config: null", "InvalidSpec", "spec.config[replicaof]"},
	{"resources: {limits: {memory: lots}}", "resources: null", "InvalidSpec", "spec.resources.limits.memory"},
	{"resources: {limits: {memory: [1]}}", "resources: null", "InvalidSpec", "spec.resources.limits.memory"},
	{"storage: {size: 1 gig}", "storage: {size: 1Gi}", "InvalidSpec", "spec.storage.size"},
	{"rollout: {progressDeadline: 2 days}", "rollout: null", "InvalidSpec", "spec.rollout.progressDeadline"},
	{"auth: {secretName: absent}", "auth: null", "SecretMissing", "spec.auth.secretName"},
}

func TestABadResourceStallsAloneAndMakesNothing(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	var stalled []*cluster
	for i, bad := range badSpecs {
		stalled = append(stalled, ns.newCluster(fmt.Sprint("bad-", i), bad.spec))
	}

	ns.operator = ns.start(v1) // they are all in its first list

	for i, bad := range badSpecs {
		ns.Expect(stalled[i].awaitStalled(bad.reason)).To(ContainSubstring(bad.field), bad.spec)
	}
	ns.Expect(ns.changes()).To(BeEmpty())
	good := ns.running("replicas: 1")
	good.expectRest()
	for _, c := range stalled {
		c.settle()
	}
	ns.Expect(ns.writes()).To(BeEmpty())
}

func TestABadEditTouchesNothingThatRuns(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.settle()
	c.forget()

	for _, bad := range append([]struct{ spec, undo, reason, field string }{
		{"storage: {size: 512Mi}", "storage: {size: 1Gi}", "InvalidSpec", "spec.storage.size"},
		{"rollout: {windows: [{schedule: 0 2 * * SAT, duration: 4h, timeZone: Berlin}]}", "rollout: null", "InvalidSpec", "spec.rollout.windows[0].timeZone"},
		{"storage: {size: null, ephemeral: true}", "storage: {size: 1Gi, ephemeral: null}", "InvalidSpec", "spec.storage.ephemeral"},
		{"engine: Redis", "engine: Valkey", "InvalidSpec", "spec.engine"},
	}, badSpecs...) {
		c.edit("%s", bad.spec)
		c.Expect(c.awaitStalled(bad.reason)).To(ContainSubstring(bad.field), bad.spec)
		c.Expect(c.condition(v1alpha1.ConditionAvailable).Status).To(Equal(metav1.ConditionTrue), bad.spec)
		c.edit("%s", bad.undo)
		c.awaitReady()
	}

	c.Expect(c.changes()).To(HaveEach(ContainSubstring("controllerrevisions")))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestAClusterThatIsStalledOnABadEditRestsAndStillFailsOver(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	c.edit("config: {dir: /tmp}")
	c.awaitStalled("InvalidSpec")
	c.expectRest()

	c.failOver()

	c.awaitHealthy()
	c.expectWhole()
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestPodsThatLoseTheirLogAreAdoptedThoughTheSpecIsBad(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.edit("config: {dir: /tmp}")
	c.awaitStalled("InvalidSpec")
	c.operator.stop()
	for _, entry := range c.logObjects() {
		c.delete(&entry)
	}

	c.operator = c.start(v1)

	c.Eventually(c.causes).Should(ContainElement(revision.Adopted))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestValuesAsPeopleTypeThemMeanWhatTheyMeant(t *testing.T) {
	ns := setUp(t)
	c := ns.newCluster("cache", `replicas: 1, auth: {secretName: mine}, resources: {limits: {cpu: 0.5}}, storage: {size: 1073741824},
		config: {appendonly: yes, maxmemory: 1Gi, MaxClients: 5000, save: "", latency-tracking-info-percentiles: [50, 99]}`)
	c.awaitStalled("SecretMissing")

	ns.newSecretMine("it's a \"pass word\" \\ $(true)\n") // nothing else is needed to get it going

	c.awaitReady().fill()
	for name, value := range map[string]string{
		"appendonly": "yes", "maxmemory": "1073741824", "maxclients": "5000", "save": "", "latency-tracking-info-percentiles": "50 99",
	} {
		c.Expect(c.setting("cache-0", name)).To(Equal(value), name)
	}
}

func TestAStrangerUnderOneOfTheClustersNamesIsLeftAlone(t *testing.T) {
	ns := setUp(t)
	ports := corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}
	labels := map[string]string{"app": "other"}
	for name, stranger := range map[string]client.Object{
		"a": &corev1.Service{ObjectMeta: ns.meta("a-read"), Spec: ports},
		"b": &corev1.Secret{ObjectMeta: ns.meta("b-auth"), StringData: map[string]string{"password": "another's"}},
		"c": &policyv1.PodDisruptionBudget{ObjectMeta: ns.meta("c")},
		"d": &appsv1.StatefulSet{ObjectMeta: ns.meta("d"), Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "other", Image: "other"}}}},
		}},
	} {
		ns.create(stranger)
		ns.forget()
		c := ns.newCluster(name, "replicas: 1")

		c.Expect(c.awaitStalled("NameTaken")).To(ContainSubstring(stranger.GetName() + " exists"))
		c.settle()
		c.Expect(c.changes()).NotTo(ContainElement(HaveSuffix("/" + stranger.GetName())))
		c.Expect(c.pods()).To(BeEmpty())

		ns.delete(stranger)
		c.awaitReady()
	}
}

func TestTwoClustersThatNeedOneNameDoNotFightOverIt(t *testing.T) {
	ns := setUp(t)
	first := ns.running("replicas: 1")
	service := fetch(ns, "cache-read", &corev1.Service{})

	second := ns.newCluster("cache-read", "replicas: 1")

	ns.Expect(second.awaitStalled("NameTaken")).To(ContainSubstring("Service cache-read"))
	second.expectRest()
	ns.Expect(fetch(ns, "cache-read", &corev1.Service{})).To(Equal(service))
	first.awaitReady()
}

// expectOnlyServing expects no restart and no entry, whatever is asked for, and a failover all the same.
func (c *cluster) expectOnlyServing() {
	c.t.Helper()
	entries, generation := identities(c.logObjects()), c.set().Generation
	c.askForRestart()
	c.expectRest()

	c.failOver()
	c.awaitHealthy()

	c.expectWhole()
	c.Expect(identities(c.logObjects())).To(Equal(entries))
	c.Expect(c.set().Generation).To(Equal(generation))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestUnderALogOfANewerFormatItOnlyKeepsTheDatabaseServing(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	objects, entry := c.logObjects(), *c.entries().Head()
	head := objects[len(objects)-1]
	entry.Format, entry.Sequence = revision.Format+1, entry.Sequence+1
	newer := &appsv1.ControllerRevision{ObjectMeta: c.meta(fmt.Sprint("cache-log-", entry.Sequence)), Revision: entry.Sequence}
	newer.Labels, newer.OwnerReferences, newer.Data.Raw = head.Labels, head.OwnerReferences, entry.Encode()
	c.create(newer)
	c.awaitStalled("NewerOperatorNeeded")

	c.edit("config: {databases: 4}")

	c.expectOnlyServing()
}

func TestUnderASpecWithAnUnknownFieldItOnlyKeepsTheDatabaseServing(t *testing.T) {
	c := setUp(t).running("replicas: 2")

	c.edit("%s: on-purpose, config: {databases: 4}", futureField)

	c.Expect(c.awaitStalled("NewerOperatorNeeded")).To(ContainSubstring("spec." + futureField))
	c.expectOnlyServing()

	c.roll(func() { c.edit("%s: null", futureField) })
	c.Expect(c.restarts()).To(Equal(onceEach(2)))
}

func TestNoPasswordIsWrittenOutsideItsSecret(t *testing.T) {
	const own, pasted = "the-users-own-password", "a-pasted-password"
	ns := setUp(t)
	ns.newSecretMine(own)
	c := ns.running("replicas: 2, auth: {secretName: mine}")
	ns.upgrade(release{version: "2.0.0", podDefaults: "spec: {containers: [{name: db, env: [{name: EXPORTER_PASSWORD, value: " + pasted + "}]}]}"})
	c.awaitHeld()
	c.failOver()
	for _, config := range []string{"{requirepass: " + pasted + "}", "{requirepass: null, requirepass " + pasted + ": true}"} {
		c.edit("config: %s", config)
		c.awaitStalled("InvalidSpec")
	}
	c.awaitHealthy()

	said, err := json.Marshal([]any{c.log(), c.events(""), c.status()})
	c.Expect(err).NotTo(HaveOccurred())
	stored, err := json.Marshal([]any{c.set(), c.pods(), c.claims(), c.entries(), c.surroundings(), c.storedEvents()})
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(string(said)).To(And(ContainSubstring("EXPORTER_PASSWORD"), ContainSubstring("requirepass")))
	for _, password := range []string{own, pasted, string(fetch(ns, "cache-operator-auth", &corev1.Secret{}).Data[v1alpha1.PasswordKey])} {
		c.Expect(string(said) + string(stored)).NotTo(Or(ContainSubstring(password), ContainSubstring(base64.StdEncoding.EncodeToString([]byte(password)))))
	}
}
