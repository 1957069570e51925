package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

// pluginPath is a folder with the plugin, built as of release v2, and its completion hook.
var pluginPath = sync.OnceValues(func() (string, error) {
	source, folder := filepath.Join("..", "..", "cmd", "kubectl-holdfast"), filepath.Dir(adminKubeconfig)
	if _, err := os.ReadDir(source); err != nil { // so that go test's cache notices a change there
		return "", err
	}
	if out, err := exec.Command("go", "build", "-ldflags=-s -w -X main.version="+v2.version, "-o", folder, source).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return folder, exec.Command("cp", filepath.Join(source, "kubectl_complete-holdfast"), folder).Run()
})

// shell runs the real kubectl, with the plugin on its PATH and no terminal.
type shell struct {
	*namespace
	folder string
}

// shell has a context for each namespace, named after it. The current one is ns.
func (ns *namespace) shell(others ...*namespace) *shell {
	s := &shell{ns, ns.t.TempDir()}
	config, err := clientcmd.LoadFromFile(adminKubeconfig)
	ns.Expect(err).NotTo(HaveOccurred())
	for _, n := range append(others, ns) {
		config.Contexts[n.name] = config.Contexts[config.CurrentContext].DeepCopy()
		config.Contexts[n.name].Namespace = n.name
	}
	config.CurrentContext = ns.name
	ns.Expect(clientcmd.WriteToFile(*config, filepath.Join(s.folder, "kubeconfig"))).To(Succeed())
	return s
}

func (s *shell) write(file, content string) {
	s.Expect(os.WriteFile(filepath.Join(s.folder, file), []byte(content), 0o600)).To(Succeed())
}

type outcome struct {
	Code     int
	Out, Err string
}

// start runs kubectl with the words of line, and returns what waits for it to end.
func (s *shell) start(line, input string) (wait func() outcome) {
	s.t.Helper()
	path, err := pluginPath()
	s.Expect(err).NotTo(HaveOccurred())
	cmd := exec.CommandContext(s.t.Context(), "kubectl", strings.Fields(line)...)
	cmd.Dir, cmd.Env = s.folder, []string{"PATH=" + path + ":" + os.Getenv("PATH"), "HOME=" + s.folder, "KUBECONFIG=" + filepath.Join(s.folder, "kubeconfig")}
	var out, complaints bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &complaints
	s.Expect(cmd.Start()).To(Succeed())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return func() outcome {
		s.t.Helper()
		s.Eventually(ended).WithPolling(10*time.Millisecond).Should(Receive(), line)
		s.t.Logf("$ kubectl %s\n%s%s", line, &out, &complaints)
		return outcome{cmd.ProcessState.ExitCode(), out.String(), complaints.String()}
	}
}

// holdfast runs the plugin, expects an exit code, and returns all that it printed.
func (s *shell) holdfast(code int, format string, args ...any) string {
	s.t.Helper()
	ran := s.start("holdfast "+fmt.Sprintf(format, args...), "")()
	s.Expect(ran.Code).To(Equal(code), "the exit code")
	return ran.Out + ran.Err
}

func items[T any](s *shell, ran outcome) []T {
	s.t.Helper()
	var document struct{ Items []T }
	s.Expect(json.Unmarshal([]byte(ran.Out), &document)).To(Succeed())
	return document.Items
}

// user grants each rule, given as "verb,verb group/resource,resource", to a new user, and returns the flag to act as that one.
func (s *shell) user(name string, rules ...string) (flag string) {
	role := &rbacv1.Role{ObjectMeta: s.meta(name)}
	for _, rule := range rules {
		verbs, what, _ := strings.Cut(rule, " ")
		group, resources, _ := strings.Cut(what, "/")
		role.Rules = append(role.Rules, rbacv1.PolicyRule{Verbs: strings.Split(verbs, ","), APIGroups: []string{group}, Resources: strings.Split(resources, ",")})
	}
	s.create(role)
	s.create(&rbacv1.RoleBinding{
		ObjectMeta: s.meta(name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
	})
	s.Eventually(func() int { return s.start("auth can-i get statefulclusters --as="+name, "")().Code }).Should(BeZero())
	return "--as=" + name
}

func (s *shell) createdTasks() []v1alpha1.StatefulTask {
	var tasks v1alpha1.StatefulTaskList
	s.Expect(api.List(s.ctx, &tasks, client.InNamespace(s.name))).To(Succeed())
	return tasks.Items
}

// cacheManifest is the manifest of a cluster named cache, in flow YAML.
func cacheManifest(annotations, spec string) string {
	if !strings.Contains(spec, "storage:") {
		spec = "storage: {size: 1Gi}, " + spec
	}
	return fmt.Sprintf("---\n{apiVersion: holdfast.dev/v1alpha1, kind: StatefulCluster, metadata: {name: cache, annotations: {%s}}, spec: {engine: Valkey, image: %q, %s}}\n",
		annotations, image, spec)
}

// gitOps is a cluster that is changed only by kubectl apply, under an operator of the plugin's version that holds changes.
type gitOps struct {
	*cluster
	sh    *shell
	flags string
}

func newGitOps(t *testing.T, flags, spec string) gitOps {
	ns := setUp(t)
	g := gitOps{&cluster{ns, "cache"}, ns.shell(), flags}
	g.sh.write("defaults.yaml", v2.podDefaults)
	g.apply(cacheManifest("", spec))
	g.awaitReady()
	ns.upgrade(v2)
	g.awaitHeld()
	return g
}

func (g gitOps) apply(manifest string) {
	g.t.Helper()
	g.Expect(g.sh.start("apply -f - "+g.flags, manifest)().Code).To(BeZero())
}

type prediction struct {
	Effect string
	plan.Forecast
}

func (g gitOps) plan(manifest string) prediction {
	g.t.Helper()
	before := g.get()
	ran := g.sh.start("holdfast plan -f - -o json --pod-defaults defaults.yaml "+g.flags, manifest)()
	g.Expect(g.get()).To(And(HaveField("Generation", before.Generation), HaveField("Annotations", before.Annotations)), "plan should change nothing")
	predictions := items[prediction](g.sh, ran)
	g.Expect(predictions).To(HaveLen(1))
	g.Expect(ran.Code).To(Equal(map[string]int{"None": 0, "NoRestart": 1, "Restart": 1, "Refused": 4, "Unknown": 3}[predictions[0].Effect]))
	return predictions[0]
}

// foretold plans a manifest, applies it, and expects the operator to do just what the plan said.
func (g gitOps) foretold(annotations, spec string) prediction {
	g.t.Helper()
	manifest := cacheManifest(annotations, spec)
	p := g.plan(manifest)
	before, restarts, sizes, primary := g.status(), g.restarts(), g.volumeSizes(), g.primary()
	content := g.entries().Head().Revision.Content
	g.forget()

	g.apply(manifest)
	g.settle()
	g.awaitReady()

	after := g.status()
	g.Expect(after.Revision).To(BeEquivalentTo(p.Revision))
	g.Expect(g.revisions()).To(HaveEach(after.Revision))
	g.Expect(heldChanges(after)).To(ConsistOf(p.Held), "what is still held")
	g.Expect(without(heldChanges(before), heldChanges(after))).To(ConsistOf(p.Released), "the held changes that went along")
	g.Expect(p.Changes).To(ContainElements(revision.Describe(content, g.entries().Head().Revision.Content)))

	stayed := without(namesOf(after), without(namesOf(after), namesOf(before)))
	restarted := g.podsOf(call.removesPod, stayed)
	g.Expect(p.members(plan.Restart)).To(HaveExactElements(restarted), "the restarts, in order")
	for _, member := range restarted {
		restarts[member]++
	}
	for _, member := range stayed {
		g.Expect(g.restarts()[member]).To(Equal(restarts[member]), "the restarts of %s", member)
	}
	g.Expect(p.members(plan.InPlace)).To(HaveExactElements(g.podsOf(changesInPlace, stayed)), "the changes in place, in order")
	g.Expect(p.members(plan.Create)).To(ConsistOf(without(namesOf(after), stayed)))
	g.Expect(p.members(plan.Remove)).To(ConsistOf(without(namesOf(before), stayed)))
	grown := g.volumeSizes()
	maps.DeleteFunc(grown, func(member, size string) bool { return sizes[member] == "" || sizes[member] == size })
	g.Expect(p.members(plan.Grow)).To(ConsistOf(slices.Collect(maps.Keys(grown))))
	for _, step := range p.Steps {
		g.Expect(step.Handover).To(Equal(string(step.Member) == primary && g.primary() != primary), "the handover of %s", step.Member)
	}
	return p
}

func changesInPlace(c call) bool {
	return c.writes() && (c.is("PATCH pods/*/resize") || c.is("DO set * on *"))
}

var cacheMember = regexp.MustCompile(`cache-\d+`)

// podsOf returns those of some members that the operator made a call about, in order.
func (g gitOps) podsOf(match func(call) bool, among []string) (members []string) {
	for _, made := range g.calls(match) {
		if member := cacheMember.FindString(made); slices.Contains(among, member) {
			members = append(members, member)
		}
	}
	return slices.Compact(members)
}

func (g gitOps) volumeSizes() map[string]string {
	sizes := map[string]string{}
	for _, claim := range g.claims() {
		sizes[cacheMember.FindString(claim.Name)] = claim.Spec.Resources.Requests.Storage().String()
	}
	return sizes
}

func (p prediction) members(way plan.Way) (members []string) {
	for _, step := range p.Steps {
		if step.Way == way {
			members = append(members, string(step.Member))
		}
	}
	return members
}

func namesOf(status v1alpha1.StatefulClusterStatus) []string {
	return each(status.Members, func(m *v1alpha1.Member) string { return m.Name })
}

func heldChanges(status v1alpha1.StatefulClusterStatus) []string {
	if status.Held == nil {
		return nil
	}
	return status.Held.Changes
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

// saying matches a prediction by its effect and its number of steps, and by whether the operator's change stays held.
func saying(effect string, steps int, stillHeld bool) OmegaMatcher {
	held := 0
	if stillHeld {
		held = 1
	}
	return And(HaveField("Effect", effect), HaveField("Steps", HaveLen(steps)), HaveField("Held", HaveLen(held)))
}

func TestPlanForetellsEditsThatReleaseNothing(t *testing.T) {
	const small, large = "resources: {limits: {memory: 256Mi}}", "resources: {limits: {memory: 512Mi}}"
	g := newGitOps(t, "", "replicas: 2, "+small)

	t.Log("no edit and no request")
	g.Expect(g.foretold("", "replicas: 2, "+small)).To(saying("None", 0, true))

	t.Log("edits that reach no pod, and a lost status")
	g.Expect(g.foretold("", "replicas: 2, rollout: {progressDeadline: 1h}, storage: {size: 2Gi}, "+small)).To(saying("NoRestart", 2, true))
	kept := "storage: {size: 2Gi}, "
	g.Expect(g.foretold("", kept+small)).To(saying("NoRestart", 1, true), "without replicas, the default of three applies")
	g.Expect(api.Status().Patch(g.ctx, g.ref(), g.mergePatch("status: null"))).To(Succeed())
	g.awaitHeld()
	g.Expect(g.foretold("", kept+small)).To(saying("None", 0, true))

	t.Log("edits to live fields")
	g.Expect(g.foretold("", kept+large)).To(saying("NoRestart", 3, true))
	g.Expect(g.foretold("", kept+"config: {maxmemory-policy: allkeys-lru}, "+large)).To(saying("NoRestart", 3, true))
	g.Expect(g.foretold("", kept+large)).To(saying("NoRestart", 3, true), "a field that leaves the manifest leaves the spec")
	g.Expect(g.foretold("", kept+"serviceTemplate: {metadata: {labels: {team: a}}}, "+large)).To(saying("NoRestart", 0, true))
	g.Expect(g.foretold("", kept+"replicas: 2, "+large)).To(saying("NoRestart", 1, true))
}

func TestPlanForetellsAnEditBackAndThenAnEditThatRolls(t *testing.T) {
	g := newGitOps(t, "--server-side", "")
	completed, second := g.status().Revision, g.replicas()[1]

	t.Log("an edit back to the last completed revision, with one pod moved")
	g.apply(cacheManifest("", "config: {databases: 4}, rollout: {soak: 24h}"))
	g.eventually().Should(HaveField("Status.Canary", Not(BeNil())))
	g.settle()
	g.Expect(g.pod(second).Labels).To(HaveKeyWithValue(v1alpha1.RevisionLabel, completed))
	back := g.foretold("", "")
	g.Expect(back).To(And(saying("Restart", 1, true), HaveField("Revision", BeEquivalentTo(completed))))

	t.Log("any other edit")
	g.Expect(g.foretold("", "config: {databases: 8}")).To(And(saying("Restart", 3, false), HaveField("Released", HaveLen(1))))
}

func TestPlanForetellsRequests(t *testing.T) {
	g := newGitOps(t, "", "replicas: 2")
	holdAgain := func(podDefaults string) {
		g.sh.write("defaults.yaml", podDefaults)
		g.upgrade(release{version: v2.version, podDefaults: podDefaults})
		g.awaitHeld()
	}

	t.Log("a restart request, and the same again")
	g.Expect(g.foretold("holdfast.dev/restart: once", "replicas: 2")).To(And(saying("Restart", 2, false), HaveField("Released", HaveLen(1))))
	holdAgain(v3.podDefaults)
	g.Expect(g.foretold("holdfast.dev/restart: once", "replicas: 2")).To(saying("None", 0, true))

	t.Log("an apply-held request for another revision, and for the held one")
	g.Expect(g.foretold("holdfast.dev/apply-held: other", "replicas: 2")).To(saying("None", 0, true))
	g.Expect(g.foretold(fmt.Sprintf("holdfast.dev/apply-held: %q", g.status().Held.Revision), "replicas: 2")).To(saying("Restart", 2, false))
}

func TestPlanForetellsOperatorChangesAppliedInPlace(t *testing.T) {
	ns := setUp(t)
	g := gitOps{&cluster{ns, "cache"}, ns.shell(), ""}
	defaults := func(cpu string) release {
		return release{version: v2.version, podDefaults: "spec: {containers: [{name: db, resources: {requests: {cpu: " + cpu + "}}}]}"}
	}
	ns.upgrade(defaults("10m"))
	g.apply(cacheManifest("", "replicas: 2"))
	g.awaitReady()
	ns.upgrade(defaults("20m"))
	g.sh.write("defaults.yaml", ns.operator.podDefaults)
	g.awaitHeld()

	g.Expect(g.foretold("", "replicas: 2, rollout: {operatorChanges: Apply}")).To(And(saying("NoRestart", 2, false), HaveField("Released", HaveLen(1))))
}

func TestPlanNeverGuesses(t *testing.T) {
	g := newGitOps(t, "", "replicas: 1, config: {databases: 4}")
	sh := g.sh
	sh.write("cache.yaml", cacheManifest("", "replicas: 1, config: {databases: 8}"))
	sh.write("other.yaml", v3.podDefaults)

	g.Expect(sh.holdfast(3, "plan -f cache.yaml")).To(And(ContainSubstring("--pod-defaults"), Not(ContainSubstring("restart"))))
	g.Expect(sh.holdfast(3, "plan -f cache.yaml --pod-defaults other.yaml")).To(ContainSubstring("not those in other.yaml"))

	// This stands in for the operator's pod, which has to be seen and need not run.
	pod := g.pod("cache-0")
	g.create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace.name, Name: "operator", Labels: engine.OperatorLabels()},
		Spec: corev1.PodSpec{SecurityContext: pod.Spec.SecurityContext, Containers: []corev1.Container{{
			Name: "manager", Image: "holdfast", SecurityContext: pod.Spec.Containers[0].SecurityContext,
			Env: []corev1.EnvVar{{Name: "POD_DEFAULTS", Value: v2.podDefaults}},
		}}},
	})
	g.Expect(sh.holdfast(1, "plan -f cache.yaml")).To(ContainSubstring("1. restart cache-0"))

	sh.write("bare.yaml", cacheManifest("", "replicas: 1"))
	g.Expect(sh.holdfast(3, "plan -f bare.yaml --server-side")).To(ContainSubstring("applied client-side"))
	sh.write("future.yaml", cacheManifest("", "replicas: 1, "+futureField+": x"))
	g.Expect(sh.holdfast(3, "plan -f future.yaml")).To(ContainSubstring(futureField))

	impostor := withDefault(v2.version, "timeout", "7")
	impostor.podDefaults = v2.podDefaults
	g.upgrade(impostor)
	g.settle()
	g.Expect(sh.holdfast(3, "plan -f cache.yaml")).To(ContainSubstring("another rendering"))

	g.upgrade(v1)
	g.settle()
	g.Expect(sh.holdfast(3, "plan -f cache.yaml")).To(ContainSubstring("the operator is version 1.0.0, and this plugin is 2.0.0"))
}

func TestPlanSuitsAPipeline(t *testing.T) {
	g := newGitOps(t, "", "replicas: 1")
	sh := g.sh
	// These are the permissions that the manual lists.
	ci := sh.user("ci", "get,patch,create holdfast.dev/statefulclusters", "get,list apps/statefulsets", "list apps/controllerrevisions", "get,list /pods,persistentvolumeclaims")
	planned := func(code int, flags, manifests string) string {
		t.Helper()
		sh.write("manifests.yaml", manifests)
		return sh.holdfast(code, "plan -f manifests.yaml --pod-defaults defaults.yaml %s %s", ci, flags)
	}
	live, rolling := cacheManifest("", "replicas: 1, config: {timeout: 5}"), cacheManifest("", "replicas: 1, config: {databases: 4}, rollout: {paused: true}")

	g.Expect(planned(1, "", live+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}\n"+
		"---\n{apiVersion: holdfast.dev/v1alpha1, kind: StatefulTask, metadata: {name: once}, spec: {cluster: cache, action: Restart}}\n"+
		strings.Replace(cacheManifest("", ""), "name: cache", "name: fresh", 1),
	)).To(And(ContainSubstring("change cache-0 in place"), ContainSubstring("StatefulTask once is not planned"),
		ContainSubstring("fresh: would be created"), ContainSubstring("create fresh-2")))
	g.Expect(api.Get(g.ctx, g.key("fresh"), &v1alpha1.StatefulCluster{})).To(MatchError(ContainSubstring("not found")))

	planned(0, "--restarts-only", live)
	g.Expect(planned(1, "--restarts-only", rolling)).To(MatchRegexp("would wait: .*paused"))
	g.Expect(planned(4, "", cacheManifest("", "resources: {limits: {memory: lots}}"))).To(ContainSubstring("spec.resources.limits.memory"))
	g.Expect(planned(2, "", cacheManifest("", "replica: 2"))).To(ContainSubstring(`unknown field "spec.replica"`))
	g.Expect(planned(2, "", live+rolling)).To(ContainSubstring("twice"))
	g.Expect(planned(2, "--server-side --field-manager=flux", cacheManifest("", "replicas: 2"))).To(ContainSubstring("--force-conflicts"))
}

func TestThePluginShowsWhatIsHeldAndAppliesIt(t *testing.T) {
	c, held := setUp(t).holding("replicas: 2")
	sh := c.shell()

	c.Expect(sh.holdfast(0, "status")).To(MatchRegexp(`cache +Valkey +2/2 +2/2 +cache-0 +Healthy +` + held.Revision))
	c.Expect(sh.holdfast(0, "status cache")).To(MatchRegexp(`cache-1 +Replica +true +` + c.status().Revision))
	c.Expect(sh.holdfast(1, "diff")).To(And(MatchRegexp(`\n\+ .*NEW_IN`), Not(ContainSubstring("\x1b"))))

	c.Expect(sh.holdfast(0, "pause cache --wait")).To(ContainSubstring("Paused"))
	c.Expect(sh.holdfast(0, "apply-held cache")).To(ContainSubstring("it is paused"))
	c.settle()
	c.Expect(c.restarts()).To(BeEmpty())
	c.Expect(sh.holdfast(0, "resume cache --wait")).To(MatchRegexp(fmt.Sprintf(`(?s)cache-1 +not ready.*cache-1 +ready as \w+, on revision %[1]s.*cache-0 +ready as Replica, on revision %[1]s`, held.Revision)))
	c.Expect(sh.createdTasks()).To(ConsistOf(HaveField("Spec.Args", HaveKeyWithValue(v1alpha1.RevisionArg, BeEquivalentTo(held.Revision)))))
	c.Expect(c.restarts()).To(Equal(onceEach(2)))

	sh.holdfast(0, "diff cache")
	c.Expect(sh.holdfast(0, "apply-held cache --wait")).To(ContainSubstring("nothing is held"))
	c.Expect(sh.holdfast(0, "switchover cache --to cache-0 --wait --ignore-windows")).To(MatchRegexp(`(?s)cache-0 +ready as Primary.*Succeeded`))
	c.Expect(c.primary()).To(Equal("cache-0"))
	c.Expect(sh.createdTasks()).To(And(HaveLen(2), ContainElement(HaveField("Spec.IgnoreWindows", true))))
	c.Expect(sh.holdfast(0, "task cache")).To(MatchRegexp(`ApplyHeld +Succeeded.*\n.*Switchover +cache-0 +Succeeded`))
	c.expectWhole()
}

func TestThePluginTakesContextsInTurnAndStopsAtAFailure(t *testing.T) {
	staging, prod := setUp(t), newNamespace(t)
	prod.operator = prod.start(v1)
	lone, bystander, pair := staging.newCluster("cache", "replicas: 1"), staging.newCluster("other", "replicas: 1"), prod.newCluster("cache", "replicas: 2")
	for _, c := range []*cluster{lone, pair} {
		c.awaitReady().patch(c.ref(), "metadata: {labels: {tier: cache}}")
	}
	sh, both := staging.shell(prod), "--contexts "+staging.name+","+prod.name

	sh.Expect(sh.holdfast(0, "status -l tier=cache %s", both)).To(MatchRegexp(`^CONTEXT.*\n%s +cache .*\n%s +cache .*\n$`, staging.name, prod.name))
	sh.Expect(sh.holdfast(2, "restart -l tier=cache %s", both)).To(ContainSubstring("--yes"))
	sh.Expect(sh.holdfast(2, "restart other --yes %s", both)).To(ContainSubstring("context " + prod.name))
	sh.Expect(sh.holdfast(2, "restart -l tier=none")).To(ContainSubstring("No clusters match"))
	sh.Expect(sh.createdTasks()).To(BeEmpty())

	sh.Expect(sh.holdfast(4, "switchover cache --yes --wait %s", both)).To(ContainSubstring("Nothing was asked of " + prod.name))
	sh.Expect(prod.shell().createdTasks()).To(BeEmpty())

	ran := sh.start("holdfast restart -l tier=cache --yes --wait -o json "+both, "")()
	sh.Expect(ran.Code).To(BeZero())
	done := items[struct{ Task v1alpha1.StatefulTask }](sh, ran)
	sh.Expect(done).To(HaveLen(2))
	sh.Expect(done[1].Task.CreationTimestamp.Time).To(BeTemporally(">=", done[0].Task.Status.CompletionTime.Time))
	sh.Expect(lone.restarts()).To(Equal(onceEach(1)))
	sh.Expect(pair.restarts()).To(Equal(onceEach(2)))
	sh.Expect(bystander.restarts()).To(BeEmpty())
}

func TestThePluginTakesDatacentersOneAfterAnotherUnasked(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t) // with no operator: the test ends the tasks
	for _, name := range []string{"east", "north", "west"} {
		ns.create(&v1alpha1.StatefulCluster{ObjectMeta: ns.meta(name), Spec: v1alpha1.StatefulClusterSpec{
			Engine: v1alpha1.Cassandra, Image: "cassandra:5.0", Storage: v1alpha1.Storage{Size: "1Gi"},
		}})
	}
	sh := ns.shell()
	end := func(cluster, condition, reason string) {
		var task v1alpha1.StatefulTask
		ns.Eventually(sh.createdTasks).Should(ContainElement(HaveField("Spec.Cluster", cluster), &task))
		ns.Expect(task.Spec.Args).To(HaveKeyWithValue("keyspace", BeEquivalentTo("shop")))
		task.Status.Conditions = []metav1.Condition{{Type: condition, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.Now()}}
		ns.Expect(api.Status().Update(ns.ctx, &task)).To(Succeed())
	}

	wait := sh.start("holdfast task west east north Repair --arg keyspace=shop --yes", "")
	end("west", v1alpha1.ConditionComplete, "Succeeded")
	end("east", v1alpha1.ConditionFailed, "JobFailed")

	ns.Expect(wait()).To(And(HaveField("Code", 4), HaveField("Err", ContainSubstring("Nothing was asked of "+ns.name+"/north"))))
	ns.Expect(sh.createdTasks()).To(HaveLen(2))
}

func TestThePluginShowsEachRack(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	ring := &v1alpha1.StatefulCluster{ObjectMeta: ns.meta("ring"), Spec: v1alpha1.StatefulClusterSpec{
		Engine: v1alpha1.Cassandra, Image: "cassandra:5.0", Storage: v1alpha1.Storage{Size: "1Gi"},
		Replicas: 2, Racks: []v1alpha1.Rack{{Name: "a", Zone: "north"}, {Name: "a-b"}},
	}}
	ns.create(ring)
	sh := ns.shell()
	ns.Expect(sh.holdfast(0, "status")).To(MatchRegexp(`ring +Cassandra +0/4 +0/4 +Pending`))

	for name, ready := range map[string]bool{"ring-a-0": true, "ring-a-1": false, "ring-a-b-0": true, "ring-a-b-1": true} {
		ring.Status.Members = append(ring.Status.Members, v1alpha1.Member{Name: name, Role: v1alpha1.RingMember, Ready: ready})
	}
	ns.Expect(api.Status().Update(ns.ctx, ring)).To(Succeed())
	ns.Expect(sh.holdfast(0, "status ring")).To(MatchRegexp(`Racks: +a in north, 1/2 healthy; a-b, 2/2 healthy\n`))
}

func TestThePluginHelpsANewUser(t *testing.T) {
	c := setUp(t).newCluster("cache", "replicas: 1").awaitReady()
	sh := c.shell()
	sh.write("cache.yaml", cacheManifest("", ""))
	viewer := sh.user("viewer", "get,list holdfast.dev/statefulclusters")
	unwatching := sh.user("unwatching", "get,create holdfast.dev/statefulclusters,statefultasks")

	for line, help := range map[string]string{
		"status cahce":                       "The clusters there are: cache",
		"status cache -n elsewhere":          "status -A",
		"status --context nowhere":           `"nowhere"`,
		"switchover cache --to cache-7":      "Its members are: cache-0",
		"task cache restart":                 "begins with a capital",
		"task cache Reboot":                  `"Restart"`,
		"status -A " + viewer:                `cannot list resource "statefulclusters"`,
		"restart cache " + viewer:            `cannot create resource "statefultasks"`,
		"pause cache " + viewer:              "Ask an administrator",
		"plan -f cache.yaml " + viewer:       "permissions of kubectl apply",
		"restart cache --wait " + unwatching: `cannot list resource`,
	} {
		c.Expect(sh.holdfast(2, "%s", line)).To(ContainSubstring(help))
	}
	c.Expect(sh.createdTasks()).To(BeEmpty())

	for typed, offered := range map[string]string{
		"sw": "switchover", "restart c": "cache", "switchover cache --to c": "cache-0", "task cache Repl": "Replace",
		"task cache Replace --arg d": "discardData=", "status --contexts a,test": "a," + sh.name,
	} {
		c.Expect(sh.start("__complete holdfast "+typed, "")().Out).To(MatchRegexp(`^%s(\t.*)?\n:[46]\n`, offered))
	}
}

func TestWaitingEndsWithADeletedTaskOrATimeout(t *testing.T) {
	c := setUp(t).newCluster("cache", "replicas: 1").awaitReady()
	c.operator.stop()
	sh := c.shell()

	wait := sh.start("holdfast restart cache --wait", "")
	c.Eventually(sh.createdTasks).Should(HaveLen(1))
	c.delete(&sh.createdTasks()[0])

	c.Expect(wait()).To(And(HaveField("Code", 4), HaveField("Out", ContainSubstring("has been deleted"))))
	sh.holdfast(5, "restart cache --wait --timeout 1s")
}
