package integration

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	lessMemory = "resources: {limits: {memory: 192Mi}}"
	moreMemory = "resources: {limits: {memory: 384Mi}}"
)

func (c *cluster) expectSetting(name, value string) {
	c.t.Helper()
	for _, pod := range c.pods() {
		c.Expect(c.setting(pod.Name, name)).To(Equal(value), pod.Name)
	}
}

func TestALiveChangeSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("replicas: 2, " + lessMemory)

	deaths := c.killBeforeEachWrite(func() { c.roll(func() { c.edit(moreMemory + ", config: {hz: 20}") }) })

	c.Expect(deaths).To(ContainElements(HavePrefix("DO set"), HaveSuffix("/resize")))
	c.expectSetting("maxmemory", "268435456")
	c.expectSetting("hz", "20")
	c.expectEndState(noRestarts, revision.SpecChanged, revision.Completed)
}

func TestALiveSettingIsSetAgainOnAServerThatRestartsOnTheOldFile(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	replica := c.replicas()[0]
	reached, resume := c.suspendAt(like("PATCH pods/" + replica))

	c.retarget(func() {
		c.edit("config: {hz: 20}")
		reached()
		c.Expect(c.setting(replica, "hz")).To(Equal("20"), "the server has it before the file")
		defer c.neglect(replica)() // so that the pod does not change, and the write that waits goes through
		nodes.with(c.key(replica), func(s *slot) {
			s.server.kill()
			c.Expect(s.server.start(c.ctx, c.pod(replica))).To(Succeed())
		})
		resume()
		c.Eventually(c.revisions).Should(ContainElement(Not(Equal(string(c.entries()[0].Revision.ID)))))
	})

	c.awaitReady().expectSetting("hz", "20")
	c.Expect(c.calls(like("DO set * on " + replica))).To(HaveLen(2))
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestAValueThatTheServerRefusesStopsAtTheFirstPod(t *testing.T) {
	c := setUp(t).running(lessMemory)
	template, first := c.set().Generation, c.replicas()[0]

	c.edit(moreMemory + ", config: {maxmemory-polcy: allkeys-lru}")

	c.Expect(c.awaitStalled("RolledBack")).To(And(ContainSubstring("maxmemory-polcy"), ContainSubstring(first)))
	c.awaitHealthy()
	c.Expect(c.calls(like("DO set *"))).To(HaveExactElements(HaveSuffix(first)))
	c.Expect(c.pod(first).Spec.Containers[0].Resources.Limits.Memory().String()).To(Equal("192Mi"))
	c.Expect(c.set().Generation).To(Equal(template), "no pod could have started on it")

	c.roll(func() { c.edit("config: {maxmemory-polcy: null, maxmemory-policy: allkeys-lru}") })
	c.expectSetting("maxmemory-policy", "allkeys-lru")
	c.roll(func() { c.edit("config: null") })
	c.expectSetting("maxmemory-policy", "noeviction")
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestAResizeIsNotOverUntilTheContainerHasIt(t *testing.T) {
	c := setUp(t).running(moreMemory)
	first := c.replicas()[0]
	nodes.with(c.key(first), func(s *slot) { s.keepsSize = true })

	c.edit(lessMemory)
	c.awaitCause(first + " is being resized")
	c.settle()

	c.Expect(c.calls(like("PATCH pods/*/resize"))).To(HaveEach(ContainSubstring(first)))
	c.Expect(c.pod(first).Labels[v1alpha1.RevisionLabel]).NotTo(Equal(c.status().Revision))
	nodes.with(c.key(first), func(s *slot) { s.keepsSize = false })
	c.awaitReady().expectSetting("maxmemory", "134217728")
}

func TestAResizeChangesOnlyWhatDiffersAndOnlyOnce(t *testing.T) {
	ns := setUp(t)
	webhook(ns, "pods", func(pod *corev1.Pod) error {
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("123m")
		return nil
	})
	c := ns.running("replicas: 2, resources: {limits: {memory: 192Mi}, requests: {cpu: 10m}}")

	c.roll(func() { c.edit(moreMemory) })

	for _, pod := range c.pods() {
		resources := pod.Spec.Containers[0].Resources
		c.Expect([]string{resources.Requests.Cpu().String(), resources.Requests.Memory().String()}).To(Equal([]string{"123m", "384Mi"}))
	}
	c.expectRest()
	c.Expect(c.restarts()).To(BeEmpty())
}

func TestAPodThatTheAPIServerWillNotResizeIsReplaced(t *testing.T) {
	ns := setUp(t)
	// With these the pod is Guaranteed, which the operator cannot know, and a lower request would end that.
	webhook(ns, "pods", func(pod *corev1.Pod) error {
		resources := pod.Spec.Containers[0].Resources
		resources.Requests[corev1.ResourceCPU], resources.Limits[corev1.ResourceCPU] = resource.MustParse("1"), resource.MustParse("1")
		return nil
	})
	c := ns.running("replicas: 2, " + moreMemory)

	c.roll(func() { c.edit("resources: {requests: {memory: 192Mi}}") })

	c.Expect(c.restarts()).To(Equal(onceEach(2)))
	c.expectWhole()
}

func TestALiveEditDuringAPausedRestartDropsNoRestart(t *testing.T) {
	c := setUp(t).running("replicas: 2")

	c.retarget(func() { c.edit("config: {databases: 4}, rollout: {paused: true}") })
	c.retarget(func() { c.edit("config: {hz: 20}") }).settle()
	c.expectSetting("hz", "10")
	c.edit("rollout: null")

	c.awaitReady().expectSetting("hz", "20")
	c.expectSetting("databases", "4")
	c.Expect(c.restarts()).To(Equal(onceEach(2)))
}
