package monitoring_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	alertsFile    = "../../config/monitoring/alerts.yaml"
	dashboardFile = "../../config/monitoring/dashboard.json"
	manualFile    = "../../docs/monitoring.md"
)

// promtool returns a command that runs in an empty folder.
func promtool(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", args...)
	if command.Err != nil {
		t.Fatalf("%v: `make unit` installs it and puts it on PATH", command.Err)
	}
	command.Dir = t.TempDir()
	return command
}

// expectSuccess runs a command, with files given as a name and a text each.
func expectSuccess(g Gomega, command *exec.Cmd, files ...[2]string) {
	for _, file := range files {
		g.Expect(os.WriteFile(filepath.Join(command.Dir, file[0]), []byte(file[1]), 0o600)).To(Succeed())
	}
	output, err := command.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
}

// rules cuts a plain rule file out of the PrometheusRule, as the manual does.
func rules(g Gomega) [2]string {
	_, spec, _ := strings.Cut(read(g, alertsFile), "\nspec:\n")
	return [2]string{"rules.yaml", spec}
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestAlertRulesAreValid(t *testing.T) {
	g := NewWithT(t)
	expectSuccess(g, promtool(t, "check", "rules", "--lint-fatal", "rules.yaml"), rules(g))
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	g := NewWithT(t)
	cases := read(g, "testdata/alerts_test.yaml")

	expectSuccess(g, promtool(t, "test", "rules", "cases.yaml"), rules(g), [2]string{"cases.yaml", cases})
	g.Expect(captures(`- alertname: (\w+)`, cases)).To(ContainElements(captures(`alert: (\w+)`, read(g, alertsFile))))
}

func TestEveryQueryOfTheDashboardParses(t *testing.T) {
	g := NewWithT(t)
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}
	// These are all the variables that there are, and a dollar sign that is left is a mistake.
	filled := strings.NewReplacer("$namespace", ".*", "$statefulcluster", ".*", "$__interval", "5m", "$__rate_interval", "5m")
	g.Expect(json.Unmarshal([]byte(filled.Replace(read(g, dashboardFile))), &dashboard)).To(Succeed())
	var queries []string
	for _, variable := range dashboard.Templating.List {
		queries = append(queries, captures(`^label_values\((.*), \w+\)$`, variable.Query)...)
	}
	g.Expect(dashboard.Panels).To(HaveEach(HaveField("Targets", Not(BeEmpty()))))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}

	g.Expect(queries).NotTo(ContainElement(ContainSubstring("$")))
	file := "groups:\n- name: dashboard\n  rules:\n"
	for _, query := range queries {
		file += "  - record: query\n    expr: |\n      " + query + "\n"
	}
	expectSuccess(g, promtool(t, "check", "rules", "--lint=none", "rules.yaml"), [2]string{"rules.yaml", file})
}

func TestAlertsAndTheDashboardNameOnlyWhatIsExported(t *testing.T) {
	g := NewWithT(t)
	text := exported(g)
	metrics, labels := captures(`(?m)^(holdfast_\w+)`, text), captures(`[{,](\w+)="`, text)

	for _, file := range []string{alertsFile, dashboardFile} {
		queries := read(g, file)
		g.Expect(captures(`(holdfast_\w+)`, queries)).To(HaveEach(BeElementOf(metrics)), file)
		g.Expect(captures(`(?:\$labels\.|\{\{)(\w+)`, queries)).To(HaveEach(BeElementOf(labels)), file)
		g.Expect(captures(`(\w+)=~?\\?"`, queries)).To(HaveEach(BeElementOf(labels)), file)
	}
}

func TestTheManualListsEveryMetricAndAlert(t *testing.T) {
	g := NewWithT(t)
	manual := read(g, manualFile)

	g.Expect(captures("(?m)^\\| `(holdfast_\\w+)", manual)).To(ConsistOf(captures(`# TYPE (\w+)`, exported(g))))
	g.Expect(captures("(?m)^\\| `(Holdfast\\w+)", manual)).To(ConsistOf(captures(`alert: (\w+)`, read(g, alertsFile))))
}

func TestThePodMonitorFindsTheOperatorAndKeepsItsLabels(t *testing.T) {
	g := NewWithT(t)
	var operator appsv1.Deployment
	var monitor struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct {
				Port        string
				HonorLabels bool
			}
		}
	}
	g.Expect(yaml.Unmarshal([]byte(read(g, "../../config/manager/manager.yaml")), &operator)).To(Succeed())
	g.Expect(yaml.Unmarshal([]byte(read(g, "../../config/monitoring/pod_monitor.yaml")), &monitor)).To(Succeed())

	g.Expect(monitor.Spec.Selector).To(Equal(*operator.Spec.Selector))
	g.Expect(monitor.Spec.PodMetricsEndpoints).To(HaveExactElements(HaveField("HonorLabels", true)))
	g.Expect(operator.Spec.Template.Spec.Containers[0].Ports).To(ContainElement(HaveField("Name", monitor.Spec.PodMetricsEndpoints[0].Port)))
}
