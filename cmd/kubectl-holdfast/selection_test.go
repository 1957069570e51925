package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func TestNamesMayComeFromKubectlGet(t *testing.T) {
	g := NewWithT(t)
	var s selection
	g.Expect(s.parse([]string{"statefulcluster.holdfast.dev/b", "stc/a", "b"})).To(Succeed())
	g.Expect(s.names).To(Equal([]string{"b", "a"}))
}

func TestAnActionIsToldFromNamesByItsCapital(t *testing.T) {
	g := NewWithT(t)
	names, spec, err := parseTask([]string{"restart", "Compact", "cache"}, "", []string{"tables=a,b=c"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(names).To(Equal([]string{"restart", "cache"}))
	g.Expect(spec).To(Equal(v1alpha1.StatefulTaskSpec{Action: "Compact", Args: map[string]v1alpha1.Arg{"tables": "a,b=c"}}))
}

func TestAWrongCommandLineIsRefusedBeforeAnyRequest(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"empty.yaml": "", "nameless.yaml": "{apiVersion: holdfast.dev/v1alpha1, kind: StatefulCluster}",
		"misspelt.yaml": "{apiVersion: holdfast.dev/v1alpha1, kind: StatefullCluster, metadata: {name: a}}",
	} {
		NewWithT(t).Expect(os.WriteFile(name, []byte("---\n"+content), 0o600)).To(Succeed())
	}
	for line, complaint := range map[string]string{
		"restart":                          "say which clusters",
		"restart -A":                       "say which clusters",
		"restart --selector=":              "say which clusters",
		"restart a --all":                  "--all cannot go with",
		"restart a -l x=y":                 "not both",
		"restart a -A":                     "use -n, not -A",
		"restart a --timeout 1m":           "--timeout needs --wait",
		"restart a --contexts=":            "empty name",
		"restart a --contexts=x,":          "empty name",
		"pause a --context x --contexts y": "none of the others",
		"status shop/cache":                "give a namespace with -n",
		"status Cache":                     "lower-case",
		"status -l a=b=c":                  "--selector",
		"status -o wide":                   "must be json or yaml",
		"stauts":                           "Did you mean this?",
		"task a Replace":                   "--member",
		"task a Restart Switchover":        "one action",
		"task a Restart --arg x":           "key=value",
		"task a restart --wait":            "begins with a capital",
		"plan":                             "-f FILE",
		"plan cache.yaml":                  "with -f",
		"plan -f absent.yaml":              "does not exist",
		"plan -f empty.yaml":               "no objects",
		"plan -f nameless.yaml":            "metadata.name",
		"plan -f misspelt.yaml":            "StatefullCluster",
		"plan -f a --force-conflicts":      "needs --server-side",
		"plan -f a --pod-defaults b":       "--pod-defaults",
	} {
		t.Run(line, func(t *testing.T) {
			g, s := NewWithT(t), newScreen()
			root := s.root()
			root.SetArgs(append(strings.Fields(line), "--kubeconfig", filepath.Join(t.TempDir(), "absent")))
			g.Expect(s.report(root.Execute())).To(Equal(exitError))
			g.Expect(s.String()).To(ContainSubstring(complaint))
		})
	}
}

func TestABlankSelectorDoesNotChooseEverything(t *testing.T) {
	NewWithT(t).Expect((&selection{selector: " "}).parse(nil)).To(MatchError(ContainSubstring("--selector")))
}

func TestManyClustersNeedAYes(t *testing.T) {
	two := []*job{{target: midRollout()}, {target: midRollout()}}
	for name, c := range map[string]struct {
		jobs                []*job
		typed               string
		terminal, yes, goes bool
	}{
		"one cluster":       {jobs: two[:1], goes: true},
		"--yes":             {jobs: two, yes: true, goes: true},
		"yes":               {jobs: two, terminal: true, typed: " Yes\n", goes: true},
		"enter":             {jobs: two, terminal: true, typed: "\n"},
		"no":                {jobs: two, terminal: true, typed: "n\n"},
		"the end of input":  {jobs: two, terminal: true},
		"a yes from a pipe": {jobs: two, typed: "y\n"},
	} {
		s := newScreen()
		s.in, s.interactive = strings.NewReader(c.typed), c.terminal
		err := (&request{plugin: s.plugin, yes: c.yes}).confirm(t.Context(), "Restart", c.jobs)
		NewWithT(t).Expect(err == nil).To(Equal(c.goes), name)
	}
}
