package integration

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

var (
	// incidental is what differs between two tries at the same write.
	incidental = regexp.MustCompile(`"(resourceVersion|holdfast.dev/epoch)":"\d+"|\d{4}-[\d-]+T[\d:]+Z`)
	secretName = regexp.MustCompile(`cache(-operator)?-auth`)
)

// killBeforeEachWrite runs scenario under operators that are each killed before the first write that none has died at yet.
// So one dies before every write, between the ops of one action too, and its successor starts with an empty memory.
// It returns the writes that they died at.
func (ns *namespace) killBeforeEachWrite(scenario func()) []string {
	ns.t.Helper()
	var (
		lock     sync.Mutex
		died     = map[string]bool{}
		deaths   []string
		previous string
	)
	killed := make(chan struct{}, 1)
	ns.intercept(func(o *operator, c call) error {
		if !c.writes() {
			return nil
		}
		lock.Lock()
		defer lock.Unlock()
		write := c.String() + " " + incidental.ReplaceAllString(c.body, "")
		switch {
		case c.is("POST secrets"):
			write = c.String() + " " + secretName.FindString(c.body) // the password is new each time
		case c.is("PATCH statefulclusters/*/status"):
			write = c.String() + " after " + previous // and so are the times in a status
		default:
			previous = write
		}
		if died[write] {
			return nil
		}
		died[write], deaths = true, append(deaths, c.String())
		o.kill()
		killed <- struct{}{}
		return errKilled
	})

	done := make(chan struct{})
	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		for {
			select {
			case <-killed:
				ns.upgrade(v1)
			case <-done:
				return
			}
		}
	})
	func() {
		defer supervisor.Wait()
		defer close(done)
		defer ns.intercept(nil)
		scenario()
	}()
	ns.upgrade(v1)
	lock.Lock()
	defer lock.Unlock()
	ns.t.Logf("%d operators were killed, before: %s", len(deaths), strings.Join(deaths, ", "))
	return deaths
}

// expectEndState is the same however many operators died on the way.
func (c *cluster) expectEndState(restarts map[string]int, causes ...revision.Cause) {
	c.t.Helper()
	c.settle()
	c.awaitHealthy()
	c.expectWhole()
	c.Expect(c.restarts()).To(Equal(restarts))
	c.Expect(c.causes()).To(Equal(append([]revision.Cause{revision.Created, revision.Completed}, causes...)))
	c.Expect(c.template()).To(Equal(c.status().Revision))
	for _, pod := range c.pods() {
		role := v1alpha1.Replica
		if pod.Name == c.primary() {
			role = v1alpha1.Primary
		}
		c.Expect(pod.Labels).To(HaveKeyWithValue(v1alpha1.RoleLabel, string(role)), pod.Name)
	}
	c.expectRest()
}

var noRestarts = map[string]int{}

func TestCreationSurvivesAKillBeforeEachWrite(t *testing.T) {
	ns := setUp(t)
	var c *cluster

	deaths := ns.killBeforeEachWrite(func() { c = ns.newCluster("cache", "").awaitReady() })

	ns.Expect(deaths).To(ContainElements("POST controllerrevisions", "POST secrets", "POST statefulsets", HavePrefix("DO promote"), HavePrefix("DO fence")))
	c.fill().expectEndState(noRestarts)
}

func TestARollSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("")

	deaths := c.killBeforeEachWrite(func() { c.roll(c.askForRestart) })

	c.Expect(deaths).To(ContainElements("PUT statefulsets/cache", "PATCH services/cache", HavePrefix("DO hand over"),
		"POST pods/cache-0/eviction", "POST pods/cache-1/eviction", "POST pods/cache-2/eviction"))
	c.expectEndState(onceEach(3), revision.RestartRequested, revision.Completed)
}

func TestARollbackSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("")
	completed, first := c.status().Revision, c.replicas()[0]

	deaths := c.killBeforeEachWrite(func() {
		c.edit(tooMuchMemory)
		c.awaitCause("Insufficient memory")
		c.edit("rollout: {progressDeadline: 1s}")
		c.Expect(c.awaitStalled("RolledBack")).To(ContainSubstring("Insufficient memory"))
		c.awaitHealthy()
	})

	c.Expect(deaths).To(ContainElements("POST pods/"+first+"/eviction", "DELETE pods/"+first))
	c.Expect(c.status().Revision).To(Equal(completed))
	c.expectEndState(map[string]int{first: 2}, revision.SpecChanged, revision.SpecObserved, revision.RolledBack, revision.Completed)
}

func TestAFailoverSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("")

	deaths := c.killBeforeEachWrite(func() {
		c.failOver()
		c.awaitReady()
	})

	c.Expect(deaths).To(ContainElements(HavePrefix("PATCH persistentvolumeclaims/"), HavePrefix("DO promote"), "PATCH services/cache", HavePrefix("DO have")))
	c.expectEndState(noRestarts)
}

func TestScalingInSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("")
	c.failOver() // so that the primary is among those that leave
	c.awaitReady()
	c.Expect(c.primary()).NotTo(Equal("cache-0"))
	claims := identities(c.claims())

	deaths := c.killBeforeEachWrite(func() {
		c.edit("replicas: 1")
		c.awaitReady()
	})

	c.Expect(deaths).To(ContainElements(HavePrefix("DO hand over"), HavePrefix("DO unfence"), "PATCH persistentvolumeclaims/data-cache-2", "PUT statefulsets/cache"))
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.expectEndState(map[string]int{"cache-1": 1, "cache-2": 1}, revision.SpecObserved)
}

func TestVolumeGrowthSurvivesAKillBeforeEachWrite(t *testing.T) {
	c := setUp(t).running("")
	claims := identities(c.claims())

	deaths := c.killBeforeEachWrite(func() {
		c.edit("storage: {size: 2Gi}")
		c.awaitReady()
	})

	c.Expect(deaths).To(ContainElements("PATCH persistentvolumeclaims/data-cache-1", "DELETE statefulsets/cache", "POST statefulsets"))
	c.Expect(identities(c.claims())).To(Equal(claims))
	c.Expect(each(append(c.claims(), c.set().Spec.VolumeClaimTemplates...), func(claim *corev1.PersistentVolumeClaim) string {
		return claim.Spec.Resources.Requests.Storage().String()
	})).To(HaveEach("2Gi"))
	c.expectEndState(noRestarts, revision.SpecObserved)
}
