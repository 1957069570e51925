package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/topology/ring"
)

// unasked turns a fixture into racks of three, as the plugin sees them: with no word from any server.
func (f *fixture) unasked(racks ...string) *plan.Snapshot {
	f.Topology = ring.Topology{}
	for _, rack := range racks {
		g := plan.Group{Name: "db-" + rack, Set: new(*f.Set), Members: atRest().Members}
		for i := range g.Members {
			m := &g.Members[i]
			m.ID, m.Server, m.Pod.Role, m.Record.Standing = plan.MemberID(g.Name, i), engine.Server{}, v1alpha1.RingMember, engine.InSync
		}
		f.Groups = append(f.Groups, g)
		f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Racks = append(spec.Racks, v1alpha1.Rack{Name: rack}) })
	}
	return &f.Snapshot
}

func stepped(s *plan.Snapshot) (members []string) {
	for _, step := range plan.Predict(s).Steps {
		members = append(members, string(step.Member))
	}
	return members
}

func TestAForecastTakesRacksInTurnAndTheOneThatHasBegunFirst(t *testing.T) {
	g, s := NewWithT(t), rollingTo("v2").unasked("a", "b")
	g.Expect(stepped(s)).To(HaveExactElements("db-a-2", "db-a-1", "db-a-0", "db-b-2", "db-b-1", "db-b-0"))

	s.Groups[1].Members[2].Pod.Revision = "new"
	g.Expect(stepped(s)).To(HaveExactElements("db-b-1", "db-b-0", "db-a-2", "db-a-1", "db-a-0"))
}

func TestAForecastShrinksRacksEvenlyAndSaysThatVolumesGo(t *testing.T) {
	g, f := NewWithT(t), atRest()
	s := f.unasked("a", "b")
	f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Replicas = 1 })
	g.Expect(stepped(s)).To(HaveExactElements("db-b-2", "db-a-2", "db-b-1", "db-a-1"))
	g.Expect(plan.Predict(s).Steps).To(HaveEach(HaveField("Decommission", true)))

	f.spec(func(spec *v1alpha1.StatefulClusterSpec) { spec.Stopped = true })
	g.Expect(plan.Predict(s).Steps).To(HaveEach(HaveField("Decommission", false)))
}
