package integration

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// task creates one from the rest of its spec, in YAML.
func (c *cluster) task(name, spec string, args ...any) {
	c.t.Helper()
	object := &unstructured.Unstructured{}
	c.Expect(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: holdfast.dev/v1alpha1, kind: StatefulTask, metadata: {name: %s, namespace: %s}, spec: {cluster: %s, %s}}",
		name, c.namespace.name, c.name, fmt.Sprintf(spec, args...)), object)).To(Succeed())
	c.create(object)
}

func (c *cluster) taskNamed(name string) *v1alpha1.StatefulTask {
	return fetch(c.namespace, name, &v1alpha1.StatefulTask{})
}

// awaitTask waits for a task to stand somewhere, and returns its message.
func (c *cluster) awaitTask(name, reason string) string {
	c.t.Helper()
	var complete *metav1.Condition
	c.Eventually(func() bool {
		status := c.taskNamed(name).Status
		complete = meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionComplete)
		return complete != nil && (complete.Reason == reason || status.CompletionTime != nil)
	}).Should(BeTrue(), "the task %s should be %s", name, reason)
	c.Expect(complete.Reason).To(Equal(reason), complete.Message)
	return complete.Message
}

func TestTasksRunInOrderAndSurviveAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	heir, claims := c.replicas()[0], identities(c.claims())

	c.killBeforeEachWrite(func() {
		c.task("c-first", "action: Switchover")
		c.task("b-second", "action: Replace, member: %s", heir)
		c.task("a-third", "action: Switchover, member: %s", heir)
		c.awaitTask("a-third", "Succeeded")
	})

	c.Expect(c.awaitTask("c-first", "Succeeded")).To(Equal(heir + " is the primary"))
	c.awaitTask("b-second", "Succeeded")
	c.awaitReady().expectWhole()
	c.Expect(c.primary()).To(Equal(heir))
	c.Expect(c.calls(like("DO hand over *"))).To(HaveLen(3))
	c.Expect(c.restarts()).To(Equal(map[string]int{heir: 1}))
	c.Expect(identities(c.claims())).To(And(ContainElement(BeElementOf(claims)), Not(ConsistOf(claims))))
	c.expectRest()
}

func TestRestartAndApplyHeldAreTasksToo(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.upgrade(v2)
	held := c.awaitHeld().Revision

	c.task("stale", "action: ApplyHeld, args: {revision: 0123456789}")
	c.task("exact", "action: ApplyHeld, args: {revision: %q}", held)
	c.awaitTask("stale", "NotHeld")
	c.Expect(c.awaitTask("exact", "Succeeded")).To(ContainSubstring(held))

	c.edit("rollout: {paused: true}")
	c.task("one", "action: Restart")
	c.task("two", "action: Restart")
	c.Expect(c.awaitTask("two", "Running")).To(ContainSubstring("paused"))
	c.edit("rollout: null")
	c.awaitTask("one", "Succeeded")
	c.awaitTask("two", "Succeeded")

	c.Expect(c.restarts()).To(Equal(map[string]int{"cache-0": 2}))
	c.Expect(api.Patch(c.ctx, c.taskNamed("two"), c.mergePatch("spec: {action: Switchover}"))).To(MatchError(ContainSubstring("cannot be changed")))
}

func TestARestoredTaskDoesNotRunAgain(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.task("wipe", "action: Replace, member: cache-0, args: {discardData: %s}", c.claims()[0].UID)
	c.awaitTask("wipe", "Succeeded")
	finished, claims := c.taskNamed("wipe"), identities(c.awaitReady().fill().claims())
	restore := func(annotations map[string]string) {
		c.delete(c.taskNamed("wipe"))
		c.create(&v1alpha1.StatefulTask{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace.name, Name: "wipe", Annotations: annotations}, Spec: finished.Spec})
	}

	restore(nil)
	c.awaitTask("wipe", "AlreadyRun")

	c.operator.stop()
	for _, entry := range c.logObjects() {
		c.delete(&entry)
	}
	restore(finished.Annotations)
	c.operator = c.start(v1)
	c.awaitTask("wipe", "Succeeded")

	c.settle()
	c.Expect(c.taskNamed("wipe").Status).To(Equal(finished.Status))
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.awaitReady().expectWhole()
}

func TestATaskSaysThatItsClusterDoesNotExist(t *testing.T) {
	c := &cluster{setUp(t), "nowhere"}

	c.task("early", "action: Restart")

	c.Expect(c.awaitTask("early", "Pending")).To(ContainSubstring(`spec.cluster: there is no StatefulCluster "nowhere"`))
}
