package plan_test

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

var errInvalid = errors.New("spec.config[port]: Forbidden")

func TestWhyAClusterIsStalled(t *testing.T) {
	type spec = v1alpha1.StatefulClusterSpec
	proposing := func(edit func(*spec)) func(*fixture) { return func(f *fixture) { f.propose(edit) } }
	for _, test := range []struct {
		given  func(*fixture)
		reason engine.Reason
		says   string
	}{
		{func(f *fixture) { f.Decision.Invalid = errInvalid }, plan.InvalidSpec, "spec.config[port]"},
		{proposing(func(s *spec) { s.Rollout.ProgressDeadline = "10" }), plan.InvalidSpec, "spec.rollout.progressDeadline"},
		{proposing(func(s *spec) { s.Storage.Size = "10GB" }), plan.InvalidSpec, "spec.storage.size"},
		{proposing(func(s *spec) { s.Storage.Size = "1e999999999" }), plan.InvalidSpec, "spec.storage.size"},
		{proposing(func(s *spec) { s.Storage.Size = "10" }), plan.InvalidSpec, "mind the unit"},
		{proposing(func(s *spec) { s.Storage.Size = "500Mi" }), plan.InvalidSpec, "cannot shrink"},
		{func(f *fixture) {
			f.spec(func(s *spec) { s.Storage.StorageClassName = new("fast") })
			f.Set.Storage.Class = "fast"
		}, plan.NeedsReplace, "spec.storage.storageClassName"},
		{proposing(func(s *spec) { s.Rollout.Soak = "5" }), plan.InvalidSpec, "spec.rollout.soak"},
		{proposing(func(s *spec) { s.Rollout.Windows = []v1alpha1.Window{{Schedule: "saturdays"}} }), plan.InvalidSpec, "spec.rollout.windows[0].schedule"},
		{proposing(func(s *spec) { s.Storage.Ephemeral = true }), plan.InvalidSpec, "together with size"},
		{proposing(func(s *spec) { s.Storage = v1alpha1.Storage{Ephemeral: true} }), plan.InvalidSpec, "spec.storage.ephemeral"},
		{proposing(func(s *spec) { s.Engine = v1alpha1.Redis }), plan.InvalidSpec, "spec.engine"},
		{func(f *fixture) {
			f.propose(func(*spec) {})
			f.Decision.Next.Revision.Content.Secrets = engine.Secrets{Clients: "mine"}
			f.Secrets = map[string]plan.Problem{"mine": {Message: "it does not exist", Lasting: true}}
		}, plan.SecretMissing, "spec.auth.secretName"},
		{func(f *fixture) { f.Taken = "Service db" }, plan.NameTaken, "Service db"},
		{func(f *fixture) { f.Log.Head().Foreign = true }, plan.NewerOperatorNeeded, "entry 1"},
		{func(f *fixture) { f.Setback = &plan.Problem{Message: "the class forbids it", Lasting: true} }, plan.WriteRefused, "the class forbids it"},
		{func(f *fixture) {
			f.strand(2, "0/3 nodes are available")
			f.after(overdue)
		}, plan.ProgressDeadlineExceeded, "db-2: 0/3 nodes are available"},
		{func(f *fixture) {
			f.strand(2, "")
			f.Members[2].Pod, f.Set.Trouble = nil, "exceeded quota"
			f.after(overdue)
		}, plan.ProgressDeadlineExceeded, "db-2 has no pod; exceeded quota"},
		{func(f *fixture) {
			f.Members[2].Pod.Terminating = true
			f.after(overdue)
		}, plan.ProgressDeadlineExceeded, "terminating on node node"},
		{func(f *fixture) {
			*f = *rollingTo("v1")
			f.after(overdue)
			f.Log = append(f.Log, plan.Next(f.snapshot()).Actions[0].Ops[0].(plan.Append).Entry)
			f.Set.Revision, f.Log.Head().Completed = "old", 3
		}, plan.RolledBack, "PodDisruptionBudget db"},
	} {
		t.Run(test.says, func(t *testing.T) {
			g, f := NewWithT(t), atRest()
			test.given(f)

			g.Expect(f.condition(v1alpha1.ConditionStalled)).To(And(HaveField("Status", metav1.ConditionTrue),
				HaveField("Reason", string(test.reason)), HaveField("Message", ContainSubstring(test.says))))
			g.Expect(f.condition(v1alpha1.ConditionReconciling).Status).To(Equal(metav1.ConditionFalse))
			g.Expect(f.condition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionFalse))
			g.Expect(f.condition(v1alpha1.ConditionAvailable).Status).To(Equal(metav1.ConditionTrue))
			g.Expect(f.ops()).To(BeEmpty())
		})
	}
}

func TestAGrowthThatNeverHappenedCanBeTakenBack(t *testing.T) {
	f := atRest()
	f.spec(func(s *v1alpha1.StatefulClusterSpec) { s.Storage.Size = "9Ti" })
	f.Members[0].Claim.Bytes = 9 << 40
	f.propose(func(s *v1alpha1.StatefulClusterSpec) { s.Storage.Size = "1Gi" })

	NewWithT(t).Expect(f.ops()).To(ConsistOf(HavePrefix("append")))
}

func TestAPrimaryWhoseDiskIsFullIsNeitherAvailableNorReady(t *testing.T) {
	f := atRest()
	f.Members[0].Server.DiskError = "No space left on device"

	for _, kind := range []string{v1alpha1.ConditionAvailable, v1alpha1.ConditionReady} {
		NewWithT(t).Expect(f.condition(kind)).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", HaveSuffix("No space left on device"))))
	}
}

func TestAvailabilityIsUnknownWhereOnlyTheOperatorHasLostThePrimary(t *testing.T) {
	f := atRest()
	f.Members[0].Server = engine.Server{Contact: engine.Unreachable}

	NewWithT(t).Expect(f.condition(v1alpha1.ConditionAvailable).Status).To(Equal(metav1.ConditionUnknown))
}

func TestHeldChangesLeaveAClusterReadyAndAreWarnedOfAtTheSecondUpgrade(t *testing.T) {
	g, f := NewWithT(t), atRest()
	f.Decision.Held = &revision.Held{ID: "held", Changes: []string{"a: 1 -> 2"}}
	upgradeTo := func(version string) []plan.Event {
		f.Operator.Version = version
		defer f.after(overdue)
		return plan.Next(f.snapshot()).Events
	}

	g.Expect(upgradeTo("2")).To(ConsistOf(And(HaveField("Reason", plan.ChangesHeld), HaveField("Warning", false))))
	g.Expect(upgradeTo("2")).To(BeEmpty())
	g.Expect(upgradeTo("3")).To(ConsistOf(And(HaveField("Reason", plan.ChangesStillHeld), HaveField("Warning", true))))
	g.Expect(f.Cluster.Status.Held).To(And(HaveField("OperatorUpgrades", int32(2)), HaveField("IntroducedBy", "2")))
	g.Expect(f.condition(v1alpha1.ConditionReady).Status).To(Equal(metav1.ConditionTrue))
	g.Expect(plan.Next(f.snapshot()).Status).To(Equal(f.Cluster.Status))
}
