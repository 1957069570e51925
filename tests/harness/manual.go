package harness

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"

	. "github.com/onsi/gomega"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// Follow runs, in one shell and in the namespace, the commands under a heading of a page in docs/.
func (ns *Namespace) Follow(page, heading string) string {
	text, err := os.ReadFile(InProject("docs/" + page))
	Expect(err).NotTo(HaveOccurred())
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := shellBlock.FindAllStringSubmatch(section, -1)
	Expect(blocks).NotTo(BeEmpty(), "%s should have commands under %q", page, heading)

	script := []string{`kubectl() { command kubectl --kubeconfig "$KUBECONFIG" --namespace "$NAMESPACE" "$@"; }`}
	for _, block := range blocks {
		script = append(script, block[1])
	}
	ctx, cancel := context.WithTimeout(ns.ctx, patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-ec", strings.Join(script, "\n"))
	shell.Env, shell.WaitDelay = append(os.Environ(), "KUBECONFIG="+ns.kubeconfig, "NAMESPACE="+ns.Name), patience/10
	return output(shell)
}

// Cluster returns one that something else has created.
func (ns *Namespace) Cluster(name string) *Cluster { return &Cluster{ns: ns, Name: name} }
