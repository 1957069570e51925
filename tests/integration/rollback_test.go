package integration

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/revision"
)

// rollBack gives up on a rollout whose pod no node can hold.
func (c *cluster) rollBack() {
	c.t.Helper()
	c.awaitCause("Insufficient memory")
	c.edit("rollout: {progressDeadline: 1s}")
	c.Expect(c.awaitStalled("RolledBack")).To(ContainSubstring("Insufficient memory"))
	c.edit("rollout: {progressDeadline: null}")
	c.awaitStalled("RolledBack")
	c.awaitHealthy()
}

func TestAFailedRevisionIsNotTriedAgainUnasked(t *testing.T) {
	c := setUp(t).running("replicas: 2, rollout: {operatorChanges: Apply}")
	completed, first := c.status().Revision, c.replicas()[0]
	c.edit(tooMuchMemory)
	c.rollBack()

	c.scale(3)
	c.awaitHealthy()
	c.upgrade(v2)
	c.settle()

	c.awaitStalled("RolledBack")
	c.Expect(c.revisions()).To(HaveEach(completed))
	c.Expect(c.restarts()).To(Equal(map[string]int{first: 2}))
	c.Expect(c.events("Warning RolledBack")).To(HaveLen(1))
	c.expectRest()
}

func TestAFailedOperatorChangeIsNotTriedAgainUnasked(t *testing.T) {
	c := setUp(t).running("replicas: 2, rollout: {operatorChanges: Apply}")
	completed, first := c.status().Revision, c.replicas()[0]

	c.upgrade(release{version: "2.0.0", podDefaults: "spec: {containers: [{name: db, " + tooMuchMemory + "}]}"})
	c.rollBack()

	c.expectRest()
	c.Expect(c.revisions()).To(HaveEach(completed))
	c.Expect(c.restarts()).To(Equal(map[string]int{first: 2}))

	c.roll(func() { c.upgrade(v3) }) // a release that mends it gets through
	c.Expect(c.renderedBy()).To(HaveEach("v3"))
}

func TestTwoBadEditsRollBackToTheLastRevisionThatRan(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	completed, first := c.status().Revision, c.replicas()[0]
	c.edit("image: %s", missingImage)
	c.awaitCause("ErrImagePull")

	c.edit(tooMuchMemory)
	c.rollBack()

	c.Expect(c.revisions()).To(HaveEach(completed))
	c.Expect(c.restarts()).To(Equal(map[string]int{first: 3}))
	c.expectWhole()
}

func TestACompletedRevisionNeverRollsBack(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	c.roll(func() { c.edit("config: {databases: 4}") })
	completed := c.status().Revision

	resume := c.neglect("cache-1") // its pod stays Pending
	c.edit("replicas: 2, rollout: {progressDeadline: 1s}")

	c.awaitCause("no progress for 1s: cache-1: it is starting")
	c.awaitStalled("ProgressDeadlineExceeded")
	c.settle()
	c.Expect(c.causes()).NotTo(ContainElement(revision.RolledBack))
	resume()
	c.awaitReady().expectWhole()
	c.Expect(c.revisions()).To(HaveEach(completed))
}

func TestAVolumeThatANewImageOpenedIsRefilledWhenTheImageIsReverted(t *testing.T) {
	c := setUp(t).running("replicas: 2")
	tried, primary := c.replicas()[0], c.primary()
	claimOf := func(member string) string {
		return string(fetch(c.namespace, "data-"+member, &corev1.PersistentVolumeClaim{}).UID)
	}
	opened, untouched := claimOf(tried), claimOf(primary)
	c.edit("image: %s, config: {databases: none}", otherImage)
	c.awaitCause("parsed into an integer")

	c.roll(func() { c.edit("image: %s, config: null", image) })

	c.Expect(claimOf(tried)).NotTo(Equal(opened))
	c.Expect(claimOf(primary)).To(Equal(untouched))
	c.Expect(c.restarts()).NotTo(HaveKey(primary))
	c.Expect(c.events("Normal Refilling")).NotTo(BeEmpty())
	c.expectWhole()
}

func TestTheOldImageIsNotStartedUnaskedOnTheOnlyCopy(t *testing.T) {
	c := setUp(t).running("replicas: 1")
	claims := identities(c.claims())
	c.edit("image: %s, config: {databases: none}", otherImage)
	c.awaitCause("parsed into an integer")

	c.edit("image: %s, config: null", image)

	c.Expect(c.awaitStalled("NeedsReplace")).To(ContainSubstring(otherImage + " has opened the volume of cache-0"))
	c.settle()
	c.Expect(c.set().Spec.Template.Spec.Containers[0].Image).To(Equal(otherImage))
	c.Expect(c.restarts()).To(Equal(onceEach(1)))

	c.roll(c.askForRestart)
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.expectWhole()
}
