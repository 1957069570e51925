package integration

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/revision"
	"holdfast.dev/holdfast/tests/secrets"
)

const (
	image      = "valkey/valkey:9.1"
	otherImage = "valkey/valkey:9.2"
	// tooMuchMemory is an edit that no node can hold.
	tooMuchMemory = "resources: {requests: {memory: 100Ti}}"
	// nudgeAnnotation means nothing to the operator. Changing it brings on a pass.
	nudgeAnnotation = "example.com/nudge"
	keyCount        = 100
)

// cluster is a StatefulCluster, as its user sees it.
type cluster struct {
	*namespace
	name string
}

// manifest returns a Valkey cluster with volumes. Each field of spec, which is YAML, replaces the default.
func (ns *namespace) manifest(name, spec string) *unstructured.Unstructured {
	ns.t.Helper()
	fields, own := map[string]any{"engine": "Valkey", "image": image, "storage": map[string]any{"size": "1Gi"}}, map[string]any{}
	ns.Expect(yaml.Unmarshal([]byte("{"+spec+"}"), &own)).To(Succeed())
	maps.Copy(fields, own)
	object := &unstructured.Unstructured{Object: map[string]any{"spec": fields}}
	object.SetGroupVersionKind(v1alpha1.StatefulClusterKind)
	object.SetNamespace(ns.name)
	object.SetName(name)
	return object
}

func (ns *namespace) newCluster(name, spec string) *cluster {
	ns.t.Helper()
	ns.create(ns.manifest(name, spec))
	return &cluster{ns, name}
}

// running returns a cluster named cache, which is ready and holds keys.
func (ns *namespace) running(spec string) *cluster {
	ns.t.Helper()
	return ns.newCluster("cache", spec).awaitReady().fill()
}

func (c *cluster) get() *v1alpha1.StatefulCluster {
	c.t.Helper()
	return fetch(c.namespace, c.name, &v1alpha1.StatefulCluster{})
}

func (c *cluster) ref() *v1alpha1.StatefulCluster {
	return &v1alpha1.StatefulCluster{ObjectMeta: c.meta(c.name)}
}

func (c *cluster) status() v1alpha1.StatefulClusterStatus { return c.get().Status }

// edit merges YAML into the spec.
func (c *cluster) edit(format string, args ...any) {
	c.t.Helper()
	c.patch(c.ref(), "spec: {"+format+"}", args...)
}

func (c *cluster) annotate(key, value string) {
	c.t.Helper()
	c.patch(c.ref(), "metadata: {annotations: {%s: %q}}", key, value)
}

func (c *cluster) askForRestart() { c.annotate(v1alpha1.RestartAnnotation, rand.Text()) }

// eventually polls the resource from now on. It reads a cache, since on a busy machine polling would starve the API server.
func (c *cluster) eventually() AsyncAssertion {
	c.t.Helper()
	latest := c.get()
	return c.Eventually(func() *v1alpha1.StatefulCluster {
		cached := &v1alpha1.StatefulCluster{}
		if nodes.client.Get(c.ctx, c.key(c.name), cached) == nil {
			if order, _ := resourceversion.CompareResourceVersion(cached.ResourceVersion, latest.ResourceVersion); order > 0 {
				latest = cached
			}
		}
		return latest
	}).WithPolling(50 * time.Millisecond)
}

// conditionOf is empty until the status describes the current spec.
func conditionOf(object *v1alpha1.StatefulCluster, kind string) metav1.Condition {
	if found := meta.FindStatusCondition(object.Status.Conditions, kind); found != nil && object.Status.ObservedGeneration == object.Generation {
		return *found
	}
	return metav1.Condition{}
}

func (c *cluster) condition(kind string) metav1.Condition { return conditionOf(c.get(), kind) }

// await waits for a condition to be true for a reason, and returns its message.
func (c *cluster) await(kind, reason string) (message string) {
	c.t.Helper()
	c.eventually().Should(WithTransform(func(object *v1alpha1.StatefulCluster) string {
		found := conditionOf(object, kind)
		message = found.Message
		return fmt.Sprint(found.Status, " ", found.Reason)
	}, Equal("True "+reason)), "the condition %s of %s", kind, c.name)
	return message
}

// awaitCause waits until the operator says why the cluster is not ready. A test shortens the progress deadline
// only after that, so that a slow machine never misses it too soon.
func (c *cluster) awaitCause(cause string) {
	c.t.Helper()
	c.eventually().Should(WithTransform(func(object *v1alpha1.StatefulCluster) string {
		return conditionOf(object, v1alpha1.ConditionReady).Message
	}, ContainSubstring(cause)))
}

func (c *cluster) awaitStalled(reason string) string {
	c.t.Helper()
	return c.await(v1alpha1.ConditionStalled, reason)
}

func (c *cluster) awaitReady() *cluster {
	c.t.Helper()
	c.await(v1alpha1.ConditionReady, "Healthy")
	return c
}

func (c *cluster) awaitHeld() *v1alpha1.Held {
	c.t.Helper()
	c.eventually().Should(HaveField("Status.Held", And(Not(BeNil()), HaveField("OperatorVersion", c.operator.version))))
	return c.status().Held
}

// retarget waits for whatever ask does to bring a new target.
func (c *cluster) retarget(ask func()) *cluster {
	c.t.Helper()
	before := c.status().Revision
	ask()
	c.eventually().ShouldNot(HaveField("Status.Revision", before))
	return c
}

// roll waits for a new target to reach every pod.
func (c *cluster) roll(ask func()) {
	c.t.Helper()
	c.retarget(ask).awaitReady()
	c.Expect(c.revisions()).To(HaveEach(c.status().Revision))
}

// settle returns once the operator has made two whole passes that saw the resource as it is now.
// What it has not done by then, it was not about to do.
func (c *cluster) settle() {
	c.t.Helper()
	nudge := rand.Text()
	c.annotate(nudgeAnnotation, nudge)
	c.Eventually(c.operator.passesOver).WithArguments(c.name).WithPolling(20 * time.Millisecond).Should(ContainElement(pass{c.name, nudge}))
	c.awaitPassOf(c.operator)
}

// awaitPassOf waits for the pass in hand to end, and for one more. It brings them on with an object that has
// the cluster's label and means nothing: a change to the resource itself would keep its status from being stored.
func (c *cluster) awaitPassOf(o *operator) {
	c.t.Helper()
	for range 2 {
		begun := len(o.passesOver(c.name))
		c.create(&networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{
			Namespace: c.namespace.name, GenerateName: "nudge-", Labels: map[string]string{v1alpha1.ClusterLabel: c.name},
		}})
		c.Eventually(func() int { return len(o.passesOver(c.name)) }).WithPolling(20 * time.Millisecond).Should(BeNumerically(">", begun))
	}
}

// expectRest expects passes with no write at all, of this operator and of one that has just started.
func (c *cluster) expectRest() {
	c.t.Helper()
	c.settle()
	c.forget()
	c.settle()
	c.upgrade(c.operator.release)
	c.settle()
	c.Expect(c.writes()).To(BeEmpty())
}

func (c *cluster) list(into client.ObjectList, options ...client.ListOption) {
	c.t.Helper()
	options = append(options, client.InNamespace(c.namespace.name), client.MatchingLabels{v1alpha1.ClusterLabel: c.name})
	c.Expect(api.List(c.ctx, into, options...)).To(Succeed())
}

func (c *cluster) pods() []corev1.Pod {
	var pods corev1.PodList
	c.list(&pods)
	return pods.Items
}

func (c *cluster) pod(name string) *corev1.Pod { return fetch(c.namespace, name, &corev1.Pod{}) }

func (c *cluster) claims() []corev1.PersistentVolumeClaim {
	var claims corev1.PersistentVolumeClaimList
	c.list(&claims)
	return claims.Items
}

func (c *cluster) set() *appsv1.StatefulSet { return fetch(c.namespace, c.name, &appsv1.StatefulSet{}) }

// template returns the revision that a recreated pod would get.
func (c *cluster) template() string { return c.set().Spec.Template.Labels[v1alpha1.RevisionLabel] }

func (c *cluster) revisions() []string {
	return each(c.pods(), func(pod *corev1.Pod) string { return pod.Labels[v1alpha1.RevisionLabel] })
}

func each[T, R any](items []T, pick func(*T) R) []R {
	picked := make([]R, len(items))
	for i := range items {
		picked[i] = pick(&items[i])
	}
	return picked
}

// identities tells each object apart from any that has taken its name, or that is being deleted.
func identities[T any, P interface {
	*T
	client.Object
}](items []T) []string {
	return each(items, func(item *T) string {
		return fmt.Sprint(P(item).GetName(), " ", P(item).GetUID(), " ", P(item).GetDeletionTimestamp())
	})
}

func (c *cluster) logObjects() []appsv1.ControllerRevision {
	var objects appsv1.ControllerRevisionList
	c.list(&objects, client.HasLabels{v1alpha1.LogLabel})
	slices.SortFunc(objects.Items, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return objects.Items
}

func (c *cluster) entries() revision.Log {
	return each(c.logObjects(), func(object *appsv1.ControllerRevision) *revision.Entry {
		return revision.Decode(object.Revision, object.Data.Raw)
	})
}

func (c *cluster) causes() []revision.Cause {
	return each(c.entries(), func(entry **revision.Entry) revision.Cause { return (*entry).Cause })
}

// restarts counts, for each member that has had any, the pods that have gone or are going.
func (c *cluster) restarts() map[string]int {
	seen, restarts := nodes.seenIn(c.namespace.name), map[string]int{}
	living := each(slices.DeleteFunc(c.pods(), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }),
		func(pod *corev1.Pod) types.UID { return pod.UID })
	for name, uids := range seen {
		for _, uid := range uids {
			if name[:max(0, strings.LastIndex(name, "-"))] == c.name && !slices.Contains(living, uid) {
				restarts[name]++
			}
		}
	}
	return restarts
}

// onceEach is what restarts returns after one roll of cache.
func onceEach(members int) map[string]int {
	restarts := map[string]int{}
	for ordinal := range members {
		restarts[fmt.Sprint("cache-", ordinal)] = 1
	}
	return restarts
}

// primary returns the member that the write Service leads to.
func (c *cluster) primary() string {
	return fetch(c.namespace, c.name, &corev1.Service{}).Spec.Selector[appsv1.StatefulSetPodNameLabel]
}

// replicas returns the other members, in the order in which a rollout takes them.
func (c *cluster) replicas() []string {
	names, primary := each(c.pods(), (*corev1.Pod).GetName), c.primary()
	slices.Reverse(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == primary })
}

// dial connects to a member as a client does.
func (c *cluster) dial(member string) *redis.Client {
	c.t.Helper()
	secret := fetch(c.namespace, cmp.Or(c.get().Spec.Auth.SecretName, c.name+"-auth"), &corev1.Secret{})
	return c.login(member, "", strings.TrimSuffix(string(secret.Data[v1alpha1.PasswordKey]), "\n"))
}

// login connects to a member, over TLS if the cluster has trusted CAs.
func (c *cluster) login(member, user, password string) *redis.Client {
	c.t.Helper()
	address := c.pod(member).Status.PodIP
	c.Expect(address).To(HavePrefix("127."))
	options := optionsFor(fmt.Sprintf("%s:%d", address, valkey.Port), user, password)
	if c.trusted != "" {
		options.TLSConfig = secrets.ClientConfig(c.name, c.trusted)
	}
	connection := redis.NewClient(options)
	c.t.Cleanup(func() { _ = connection.Close() })
	return connection
}

// fill writes keys, and waits until every member has them.
func (c *cluster) fill() *cluster {
	c.t.Helper()
	keys := map[string]string{}
	for n := range keyCount {
		keys[fmt.Sprint("key-", n)] = "value"
	}
	c.Expect(c.dial(c.primary()).MSet(c.ctx, keys).Err()).To(Succeed())
	for _, member := range c.replicas() {
		connection := c.dial(member)
		c.Eventually(func() (int64, error) { return connection.DBSize(c.ctx).Result() }).Should(BeEquivalentTo(keyCount))
	}
	return c
}

// expectWhole asks the servers themselves: each has the keys, and the one that the Service leads to alone takes writes.
func (c *cluster) expectWhole() {
	c.t.Helper()
	primary := c.primary()
	c.Expect(c.pods()).To(HaveLen(int(c.get().Spec.Replicas)))
	for _, pod := range c.pods() {
		connection := c.dial(pod.Name)
		c.Expect(connection.DBSize(c.ctx).Result()).To(BeEquivalentTo(keyCount), pod.Name)
		if err := connection.Set(c.ctx, "key-0", "again", 0).Err(); pod.Name == primary {
			c.Expect(err).NotTo(HaveOccurred(), pod.Name)
		} else {
			c.Expect(err).To(MatchError(ContainSubstring("READONLY")), pod.Name)
		}
	}
}

// crash kills a member's server. Its container restarts, unless it is neglected.
func (c *cluster) crash(member string) {
	nodes.with(c.key(member), func(s *slot) { s.server.kill() })
}

// neglect has the member's node do nothing about its pods, until the function returned is called.
func (c *cluster) neglect(member string) (resume func()) {
	nodes.with(c.key(member), func(s *slot) { s.neglected = true })
	return func() { nodes.with(c.key(member), func(s *slot) { s.neglected = false }) }
}

// failOver kills the primary's server, and waits until another member has the role.
func (c *cluster) failOver() {
	c.t.Helper()
	old := c.primary()
	defer c.neglect(old)()
	c.crash(old)
	c.eventually().Should(HaveField("Status.Members", ContainElement(And(HaveField("Name", Not(Equal(old))), HaveField("Role", v1alpha1.Primary)))))
}

// recreate deletes a member's pod, and waits until its successor is ready.
func (c *cluster) recreate(member string) {
	c.t.Helper()
	old := c.pod(member)
	c.delete(old)
	c.Eventually(c.pods).Should(ContainElement(Satisfy(func(pod corev1.Pod) bool {
		return pod.Name == member && pod.UID != old.UID && isReady(&pod)
	})))
	c.settle()
}

// awaitHealthy waits for every member to be healthy and to run the target, be the cluster Stalled or not.
func (c *cluster) awaitHealthy() {
	c.t.Helper()
	c.eventually().Should(Satisfy(func(object *v1alpha1.StatefulCluster) bool {
		status := object.Status
		return status.Progress == nil && len(status.Members) == int(object.Spec.Replicas) &&
			!slices.ContainsFunc(status.Members, func(m v1alpha1.Member) bool { return !m.Ready || m.Revision != status.Revision })
	}))
}
