package revision_test

import (
	"cmp"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

// cluster is a resource, its log and an operator, with the real Valkey renderer.
type cluster struct {
	*WithT
	revision.Input
	decision revision.Decision
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// running returns a cluster whose first revision has completed.
func running(t failer) *cluster {
	c := &cluster{WithT: NewWithT(t), Input: revision.Input{Cluster: "first", Live: valkey.Valkey.Live}}
	c.upgrade("", nil)
	c.edit(`{engine: Valkey, image: "valkey:9", replicas: 3, storage: {size: 1Gi}, resources: {limits: {memory: 1Gi}}}`)
	c.complete()
	return c
}

// holding returns a running cluster under an operator that would add a sidecar.
func holding(t failer) *cluster {
	c := running(t)
	c.upgrade(`spec: {containers: [{name: logs, image: "logs:1"}]}`, nil)
	c.Expect(c.decision.Held).NotTo(BeNil())
	return c
}

// withDefaults is a renderer from a release that has other defaults.
type withDefaults struct {
	engine.Renderer
	defaults map[string]string
}

func (r withDefaults) Render(name string, spec engine.Spec) (engine.Content, error) {
	content, err := r.Renderer.Render(name, spec)
	for setting, value := range r.defaults {
		if _, chosen := spec.Config[setting]; !chosen && err == nil {
			content.Config.Settings[setting] = []string{value}
		}
	}
	return content, err
}

func (c *cluster) upgrade(podDefaults string, defaults map[string]string) {
	patch, err := render.ParsePodDefaults(podDefaults)
	c.Expect(err).NotTo(HaveOccurred())
	c.Render = func(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
		return render.Environment{PodDefaults: patch}.Render(withDefaults{valkey.Valkey, defaults}, "db", spec)
	}
	c.settle()
}

// edit lays YAML over the spec.
func (c *cluster) edit(change string) {
	spec := c.Spec.DeepCopy()
	c.Expect(yaml.UnmarshalStrict([]byte(change), spec)).To(Succeed())
	c.replace(*spec)
}

func (c *cluster) replace(spec v1alpha1.StatefulClusterSpec) {
	c.Spec = spec
	c.Generation++
	c.settle()
}

func (c *cluster) ask(requests revision.Requests) {
	c.Requests = requests
	c.settle()
}

// settle appends what is decided. It takes three entries at most, and each survives being stored.
func (c *cluster) settle() {
	for range 4 {
		c.decision = revision.Decide(c.Input)
		next := cmp.Or(c.decision.Next, c.decision.Unasked)
		if next == nil {
			return
		}
		c.append(next)
	}
	c.Expect(cmp.Or(c.decision.Next, c.decision.Unasked)).To(BeNil())
}

func (c *cluster) append(entry *revision.Entry) {
	stored := revision.Decode(entry.Sequence, entry.Encode())
	c.Expect(stored.Foreign).To(BeFalse())
	c.Log = append(c.Log, stored)
}

func (c *cluster) complete() { c.append(c.Log.Complete()); c.settle() }
func (c *cluster) rollBack() { c.append(c.Log.RollBack("it crashed")); c.settle() }

func (c *cluster) target() *revision.Revision   { return &c.Log.Head().Revision }
func (c *cluster) setting(name string) []string { return c.target().Content.Config.Settings[name] }
func (c *cluster) hasSidecar() bool             { return len(c.target().Content.Pod.Spec.Containers) > 1 }

func TestAnOperatorThatRendersDifferentlyAppendsNothingAndSaysWhatItHolds(t *testing.T) {
	c := running(t)
	entries := len(c.Log)
	c.upgrade(`{spec: {priorityClassName: high}}`, map[string]string{"repl-backlog-size": "1mb"})

	c.Expect(c.Log).To(HaveLen(entries))
	c.Expect(c.decision.Held.Changes).To(ConsistOf(MatchRegexp(`^config.repl-backlog-size: \w+ -> 1mb$`), "pod.spec.priorityClassName: (none) -> high"))
}

func TestWhatAnEditDoesToHeldChanges(t *testing.T) {
	type result string
	const (
		nothing result = "changes nothing"
		live    result = "changes its own fields alone"
		all     result = "takes them along"
	)
	for change, want := range map[string]result{
		`replicas: 5`:          nothing,
		`storage: {size: 2Gi}`: nothing,
		`stopped: true`:        nothing,
		`rollout: {paused: true, progressDeadline: 1h}`:     nothing,
		`resources: {limits: {memory: 1024Mi}}`:             nothing,
		`config: {appendonly: yes}`:                         nothing,
		`resources: {limits: {memory: 2Gi}}`:                live,
		`resources: {requests: {cpu: 0.5}}`:                 live,
		`config: {maxclients: 5000}`:                        live,
		`serviceTemplate: {spec: {type: NodePort}}`:         live,
		`networkPolicy: {disabled: true}`:                   live,
		`networkPolicy: {clientsFrom: [{podSelector: {}}]}`: live,
		`image: "valkey:10"`:                                all,
		`config: {databases: 4}`:                            all,
		`config: {databases: 4, maxclients: 5000}`:          all,
		`auth: {disabled: true}`:                            all,
		`podTemplate: {metadata: {labels: {a: b}}}`:         all,
	} {
		t.Run(change+" "+string(want), func(t *testing.T) {
			c := holding(t)
			before, held := c.target().ID, *c.decision.Held
			c.edit(change)

			c.Expect(c.Log.Head().Generation).To(Equal(c.Generation))
			unmoved := c.target().ID == before
			c.Expect(unmoved).To(Equal(want == nothing))
			c.Expect(c.hasSidecar()).To(Equal(want == all))
			switch want {
			case nothing:
				c.Expect(c.decision.Held).To(HaveValue(Equal(held)))
			case live:
				c.Expect(c.decision.Held.Changes).To(Equal(held.Changes), "what the user set is never held")
			case all:
				c.Expect(c.decision.Held).To(BeNil())
			}
		})
	}
}

func TestANewDefaultReachesTheUserWhoSetsItAndNotTheOneWhoKeepsTheOld(t *testing.T) {
	for value, restarts := range map[string]bool{"16": false, "32": true} {
		c := running(t)
		c.upgrade("", map[string]string{"databases": "16"})
		c.ask(revision.Requests{Restart: "now"})
		c.complete()
		c.upgrade(`spec: {priorityClassName: high}`, map[string]string{"databases": "32"})
		before := c.target().ID

		c.edit(`config: {databases: ` + value + `}`)

		c.Expect(c.setting("databases")).To(ConsistOf(value))
		moved := c.target().ID != before
		c.Expect(moved).To(Equal(restarts))
		c.Expect(c.decision.Held == nil).To(Equal(restarts))
	}
}

func TestAChangeOfOrderAloneReachesThePods(t *testing.T) {
	c := running(t)
	c.edit(`podTemplate: {spec: {initContainers: [{name: a, image: a}, {name: b, image: b}]}}`)
	c.edit(`podTemplate: {spec: {initContainers: [{name: b, image: b}, {name: a, image: a}]}}`)

	c.Expect(c.target().Content.Pod.Spec.InitContainers).To(HaveExactElements(HaveField("Name", "b"), HaveField("Name", "a")))
}

func TestUndoingAnEditReturnsToTheCompletedRevisionAndKeepsChangesHeld(t *testing.T) {
	c := holding(t)
	spec, completed, held := c.Spec, c.target().ID, c.decision.Held.ID
	c.edit(`config: {databases: 4}`)
	c.edit(`image: "valkey:10"`)
	c.replace(spec)

	c.Expect(c.target().ID).To(Equal(completed))
	c.Expect(c.decision.Held.ID).To(Equal(held))
	c.Expect(c.Log.Head().Reverted).To(BeTrue(), "the newer image may have opened a volume")
}

func TestUndoingAnEditKeepsARestartThatWasAskedFor(t *testing.T) {
	c := running(t)
	spec, completed := c.Spec, c.target()
	c.ask(revision.Requests{Restart: "1"})
	c.edit(`config: {databases: 4}`)
	c.replace(spec)

	c.Expect(revision.SameFrame(c.target(), completed)).To(BeFalse())
	c.Expect(c.setting("databases")).To(BeEmpty())
}

func TestARestartValueWorksOnce(t *testing.T) {
	c := holding(t)
	var restarts []int64
	for _, value := range []string{"a", "a", "b", "", "a", "b", "c"} {
		c.ask(revision.Requests{Restart: value})
		restarts = append(restarts, c.target().Restarts)
	}
	c.Expect(restarts).To(HaveExactElements(int64(1), int64(1), int64(2), int64(2), int64(2), int64(2), int64(3)))
	c.Expect(c.hasSidecar()).To(BeTrue())
}

func TestAStandingRequestNeverLooksNewHoweverManyFollow(t *testing.T) {
	c := running(t)
	const many = 300
	c.ask(revision.Requests{Restart: "standing"})
	for i := range many {
		c.Requests.RolloutRestart = fmt.Sprint(i)
		c.Log = append(c.Log[len(c.Log)-1:], revision.Decide(c.Input).Next)
	}
	c.settle()

	c.Expect(c.target().Restarts).To(BeEquivalentTo(many + 1))
	c.Expect(len(c.Log.Head().Used)).To(BeNumerically("<", many))
}

func TestARequestThatIsThereFromTheStartAsksForNothing(t *testing.T) {
	c := running(t)
	c.Log = nil
	c.ask(revision.Requests{Restart: "from git"})

	c.Expect(c.Log).To(HaveExactElements(HaveField("Cause", revision.Created)))
}

func TestApplyHeldAppliesExactlyThatRevisionAndOnce(t *testing.T) {
	c := holding(t)
	held := c.decision.Held.ID

	c.ask(revision.Requests{ApplyHeld: "true"})
	c.Expect(c.hasSidecar()).To(BeFalse())
	c.Expect(c.decision.Ignored).To(And(ContainSubstring("does nothing"), ContainSubstring(string(held))))

	c.ask(revision.Requests{ApplyHeld: string(held)})
	c.Expect(c.target().ID).To(Equal(held))
	c.Expect(c.decision).To(BeZero())

	c.rollBack()
	c.Expect(c.hasSidecar()).To(BeFalse())
	c.Expect(c.decision.Ignored).To(ContainSubstring("used once already"))
}

func TestOperatorChangesApplyTakesEachChangeThatHasNotFailed(t *testing.T) {
	c := holding(t)
	c.edit(`rollout: {operatorChanges: Apply}`)
	c.Expect(c.hasSidecar()).To(BeTrue())

	c.rollBack()
	c.edit(`replicas: 4`)
	c.edit(`serviceTemplate: {spec: {type: NodePort}}`)
	c.Expect(c.hasSidecar()).To(BeFalse())
	c.Expect(c.target().Content.Services[0].Spec.Type).To(BeEquivalentTo("NodePort"))

	c.upgrade(`spec: {containers: [{name: logs, image: "logs:2"}]}`, nil)
	c.Expect(c.hasSidecar()).To(BeTrue())
	c.Expect(c.Log.Head().Failure).To(BeNil())
}

func TestARollbackGoesToTheLastCompletedRevisionAndStaysThere(t *testing.T) {
	c := running(t)
	completed := c.target().ID
	c.edit(`config: {databases: 4}`)
	c.edit(`resources: {limits: {memory: 999Gi}}`)
	c.rollBack()
	c.complete()
	c.edit(`{replicas: 5, rollout: {operatorChanges: Apply}}`)

	c.Expect(c.target().ID).To(Equal(completed))
	c.Expect(c.decision.Held).To(BeNil(), "what the user set is never held")

	c.edit(`resources: {limits: {memory: 2Gi}}`)
	c.Expect(c.Log.Head().Failure).To(BeNil())
	c.Expect(c.setting("databases")).To(ConsistOf("4"), "the retry has all that was rolled back")
}

func TestAServiceEditThatWasRolledBackCanBeCorrected(t *testing.T) {
	c := running(t)
	c.edit(`serviceTemplate: {spec: {type: NodePort, ports: [{port: 6379, nodePort: 80}]}}`)
	c.rollBack()
	c.edit(`serviceTemplate: {spec: {type: NodePort, ports: [{port: 6379, nodePort: 30080}]}}`)

	c.Expect(c.Log.Head().Failure).To(BeNil())
	c.Expect(c.target().Content.Services[0].Spec).To(And(HaveField("Type", BeEquivalentTo("NodePort")), HaveField("Ports", ConsistOf(HaveField("NodePort", int32(30080))))))
}

func TestApplyingHeldChangesAfterARollbackLeavesTheFailedEditOut(t *testing.T) {
	c := holding(t)
	changes := c.decision.Held.Changes
	c.edit(`image: "valkey:bad"`)
	c.rollBack()
	c.edit(`serviceTemplate: {metadata: {labels: {a: b}}}`)
	c.Expect(c.decision.Held.Changes).To(Equal(changes))

	held := c.decision.Held.ID
	c.ask(revision.Requests{ApplyHeld: string(held)})

	c.Expect(c.target()).To(And(HaveField("ID", held), HaveField("Image()", "valkey:9")))
	c.Expect(c.Log.Head().Failure).NotTo(BeNil())
}

func TestUndoingAnOperatorChangeThatFailedClearsTheFailure(t *testing.T) {
	c := holding(t)
	completed := c.target().ID
	c.edit(`rollout: {operatorChanges: Apply}`)
	c.rollBack()
	c.upgrade("", nil)

	c.Expect(c.Log.Head()).To(And(HaveField("Failure", BeNil()), HaveField("Revision.ID", completed)))
}

func TestRemovingALiveSettingKeepsChangesHeld(t *testing.T) {
	c := holding(t)
	spec := c.Spec
	c.edit(`config: {maxclients: 5000}`)
	c.complete()
	c.replace(spec)

	c.Expect(c.setting("maxclients")).To(BeEmpty())
	c.Expect(c.hasSidecar()).To(BeFalse())
}

func TestAStaleCopyOfTheResourceDecidesNothing(t *testing.T) {
	c := running(t)
	stale := c.Input
	c.edit(`image: "valkey:10"`)
	stale.Log, stale.Requests.Restart = c.Log, "new"

	c.Expect(revision.Decide(stale)).To(BeZero())
}

func TestAnInvalidSpecEntersNoLogAndTheNextEditIsMeasuredFromTheLastGoodOne(t *testing.T) {
	c := holding(t)
	spec, head := c.Spec, c.Log.Head()
	c.edit(`config: {port: 1}`)
	c.Expect(c.decision.Invalid).To(MatchError(ContainSubstring("spec.config[port]")))
	c.Expect(c.Log.Head()).To(BeIdenticalTo(head))

	c.replace(spec)
	c.Expect(c.target().ID).To(Equal(head.Revision.ID))
}

func TestARestoreHoldsWhatWasHeldWithOrWithoutTheLog(t *testing.T) {
	for _, keepLog := range []bool{true, false} {
		c := running(t)
		c.ask(revision.Requests{Restart: "long ago"})
		c.complete()
		c.upgrade(`spec: {priorityClassName: high}`, nil)
		before, held := c.target().ID, c.decision.Held.ID
		carried, err := revision.Unpack(c.target().Pack())
		c.Expect(err).NotTo(HaveOccurred())

		if c.Cluster, c.Generation = "restored", 1; !keepLog {
			c.Log, c.Running = nil, []revision.Revision{carried}
		}
		c.settle()

		c.Expect(c.target().ID).To(Equal(before))
		c.Expect(c.decision.Held.ID).To(Equal(held))
	}
}

func TestAnEditThatCameWithTheLossOfTheLogIsStillCarriedOut(t *testing.T) {
	c := running(t)
	c.Log, c.Running = nil, []revision.Revision{*c.target()}
	c.edit(`image: "valkey:10"`)

	c.Expect(c.target().Image()).To(Equal("valkey:10"))
}

func TestWhateverHappensTheUsersValuesAreDeployedAndOnlyTheUserMovesTheTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := running(t)
		value := rapid.SampledFrom([]string{"16", "32", "64"})
		setting := rapid.SampledFrom([]string{"databases", "maxclients"})
		unasked := func(happen func(*rapid.T)) func(*rapid.T) {
			return func(t *rapid.T) {
				before := c.target().ID
				happen(t)
				c.Expect(c.target().ID).To(Equal(before))
			}
		}
		steps := []func(*rapid.T){
			func(t *rapid.T) {
				c.edit(fmt.Sprintf(`config: {%s: %s}`, setting.Draw(t, "setting"), value.Draw(t, "value")))
			},
			func(t *rapid.T) { c.edit(fmt.Sprintf(`resources: {limits: {memory: %sGi}}`, value.Draw(t, "memory"))) },
			func(t *rapid.T) { c.ask(revision.Requests{Restart: value.Draw(t, "restart")}) },
			unasked(func(t *rapid.T) { c.upgrade("", map[string]string{setting.Draw(t, "default"): value.Draw(t, "value")}) }),
			unasked(func(t *rapid.T) { c.edit("replicas: " + value.Draw(t, "replicas")) }),
			unasked(func(*rapid.T) { c.complete() }),
		}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 1, 8).Draw(t, "steps") {
			steps[step](t)
			for name, chosen := range c.Spec.Config {
				c.Expect(c.setting(name)).To(ConsistOf(string(chosen.Raw)))
			}
			c.Expect(c.target().Content.Pod.Spec.Containers[0].Resources.Limits.Memory().String()).To(BeEquivalentTo(c.Spec.Resources.Limits["memory"]))
		}
	})
}
