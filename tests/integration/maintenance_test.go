package integration

import (
	"context"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// jobStandIn gives Valkey, which needs no maintenance, jobs that do nothing until a test ends them.
// Like a real server, a member forgets its job when it restarts.
type jobStandIn struct{ engine.Driver }

var (
	standInMaintenance = engine.Maintenance{v1alpha1.Compact: nil}
	// jobs holds an engine.JobStatus by Server.Process, and processes holds that by address.
	jobs, processes sync.Map
)

func (d jobStandIn) Observe(ctx context.Context, at engine.Endpoints) map[engine.ID]engine.Server {
	servers := d.Driver.Observe(ctx, at)
	for id, server := range servers {
		processes.Store(at.Members[id].Address, server.Process)
		if job, found := jobs.Load(server.Process); found {
			server.Job = job.(engine.JobStatus)
			servers[id] = server
		}
	}
	return servers
}

func (d jobStandIn) Do(ctx context.Context, at engine.Endpoints, op engine.Op) error {
	start, is := op.(engine.StartJob)
	if !is {
		return d.Driver.Do(ctx, at, op)
	}
	process, _ := processes.Load(at.Members[start.Member].Address)
	jobs.Store(process, engine.JobStatus{ID: start.Job.ID, State: engine.JobRunning})
	return nil
}

// awaitJob waits until an attempt of the task "compact" runs on a member, and returns what ends it.
func (c *cluster) awaitJob(member string, attempt int) (end func(engine.JobState, string)) {
	c.t.Helper()
	var task *v1alpha1.StatefulTask
	c.Eventually(func() v1alpha1.StatefulTaskStatus {
		task = c.taskNamed("compact")
		return task.Status
	}).Should(And(
		HaveField("Conditions", ContainElement(HaveField("Message", "Compact is running on "+member))),
		HaveField("Maintenance.Attempts", BeEquivalentTo(attempt))))
	return func(state engine.JobState, message string) {
		jobs.Store(task.Status.Maintenance.Process, engine.JobStatus{ID: engine.JobID(task.UID), State: state, Message: message})
	}
}

func TestMaintenanceSurvivesAKillBeforeEachWriteAndARestartOfItsMember(t *testing.T) {
	c := setUp(t).running("replicas: 2, rollout: {paused: true}")

	deaths := c.killBeforeEachWrite(func() {
		c.task("compact", "action: Compact")
		c.awaitJob("cache-0", 1)(engine.JobSucceeded, "")
		c.awaitJob("cache-1", 1)
		c.delete(c.pod("cache-1"))
		c.awaitJob("cache-1", 2)(engine.JobSucceeded, "")
		c.awaitTask("compact", "Succeeded")
	})

	c.Expect(deaths).To(ContainElements("DO start Compact on cache-0", "PATCH statefultasks/compact/status"))
	c.Expect(c.calls(like("DO start *"))).To(HaveExactElements("DO start Compact on cache-0", "DO start Compact on cache-1", "DO start Compact on cache-1"))
	c.Expect(c.taskNamed("compact").Status.Maintenance.Progress).To(Equal("2/2"))
	c.awaitReady().expectRest()
}

func TestMaintenanceAppliesNothingHeldAndARestartWaitsForItsJob(t *testing.T) {
	c, held := setUp(t).holding("replicas: 1")
	c.task("compact", "action: Compact")
	end := c.awaitJob("cache-0", 1)
	c.Expect(c.awaitReady().status().Held).To(HaveField("Revision", held.Revision))

	c.askForRestart()
	c.eventually().Should(HaveField("Status.Members", ContainElement(HaveField("WaitingFor", "Maintenance"))))
	c.settle()
	c.Expect(c.restarts()).To(BeEmpty())

	end(engine.JobFailed, "no space left")
	c.Expect(c.awaitTask("compact", "JobFailed")).To(Equal("Compact failed on cache-0: no space left"))
	c.awaitReady()
	c.Expect(c.restarts()).To(Equal(onceEach(1)))
}
