package monitoring_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// health runs a kind's check on an object of generation 2, and returns "status: message".
// It uses Argo CD's interpreter with the base library alone: Argo CD has no string library unless it is asked to.
func health(g Gomega, kind, status string) string {
	var patch corev1.ConfigMap
	g.Expect(yaml.UnmarshalStrict([]byte(read(g, "../../config/argocd/health.yaml")), &patch)).To(Succeed())
	var object any
	g.Expect(yaml.Unmarshal([]byte("metadata: {generation: 2}\nstatus: "+status), &object)).To(Succeed())

	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, object))
	g.Expect(state.DoString(patch.Data["resource.customizations.health.holdfast.dev_"+kind])).To(Succeed())
	result := state.Get(-1)
	return fmt.Sprint(state.GetField(result, "status"), ": ", state.GetField(result, "message"))
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	default:
		return lua.LNil
	}
	return table
}

func condition(kind, status, reason string) string {
	return fmt.Sprintf("{type: %s, status: %q, reason: %s, message: why}, ", kind, status, reason)
}

func TestArgoCDReadsTheHealthOfACluster(t *testing.T) {
	current := func(conditions, more string) string {
		return fmt.Sprintf("{observedGeneration: 2, conditions: [%s], %s}", conditions, more)
	}
	working := func(reason string) string {
		return condition("Ready", "False", reason) + condition("Reconciling", "True", reason) + condition("Stalled", "False", reason)
	}
	const unseen, until = "Progressing: Waiting for the operator to see this spec", `waitingUntil: "2027-01-09T01:00:00Z"`
	healthy, unavailable := condition("Ready", "True", "Healthy"), condition("Available", "False", "Primary")
	stalled := condition("Ready", "False", "RolledBack") + condition("Stalled", "True", "RolledBack")

	for name, c := range map[string]struct{ status, want string }{
		"with no status":           {"", unseen},
		"new":                      {"{observedGeneration: -1}", unseen},
		"healthy before an edit":   {"{observedGeneration: 1, conditions: [" + healthy + "]}", unseen},
		"stalled before an edit":   {"{observedGeneration: 1, conditions: [" + stalled + "]}", unseen},
		"healthy":                  {current(healthy, ""), "Healthy: Healthy: why"},
		"holding changes":          {current(healthy, "held: {revision: abc}"), "Healthy: Healthy: why; the operator holds back its own changes, as revision abc"},
		"stopped":                  {current(condition("Ready", "True", "Stopped")+condition("Available", "False", "Stopped"), ""), "Healthy: Stopped: why"},
		"stalled":                  {current(stalled, "held: {revision: abc}"), "Degraded: RolledBack: why"},
		"rolling out":              {current(working("RollingOut"), ""), "Progressing: RollingOut: why"},
		"failing over":             {current(working("Repairing")+unavailable, ""), "Progressing: Repairing: why"},
		"queued":                   {current(working("Queued"), ""), "Progressing: Queued: why"},
		"soaking":                  {current(working("Soaking"), until), "Progressing: Soaking: why (until 2027-01-09T01:00:00Z)"},
		"paused":                   {current(working("Paused"), ""), "Suspended: Paused: why"},
		"outside its window":       {current(working("OutsideWindow"), until), "Suspended: OutsideWindow: why (until 2027-01-09T01:00:00Z)"},
		"paused and not available": {current(working("Paused")+unavailable, ""), "Progressing: Paused: why"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(health(g, "StatefulCluster", c.status)).To(Equal(c.want))
		})
	}
}

func TestArgoCDReadsTheHealthOfATask(t *testing.T) {
	with := func(conditions string) string { return "{conditions: [" + conditions + "]}" }
	const unseen = "Progressing: Waiting for the operator to see this task"

	for name, c := range map[string]struct{ status, want string }{
		"with no status": {"", unseen},
		"new":            {"{observedGeneration: -1}", unseen},
		"pending":        {with(condition("Complete", "False", "Pending")), "Progressing: Pending: why"},
		"running":        {with(condition("Complete", "False", "Running") + condition("Failed", "False", "Running")), "Progressing: Running: why"},
		"complete":       {with(condition("Complete", "True", "Succeeded")), "Healthy: Succeeded: why"},
		"failed":         {with(condition("Complete", "False", "RolledBack") + condition("Failed", "True", "RolledBack")), "Degraded: RolledBack: why"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(health(g, "StatefulTask", c.status)).To(Equal(c.want))
		})
	}
}
