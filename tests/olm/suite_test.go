//go:build e2e

// Package olm_test runs the Operator Framework's real programs against Holdfast: scorecard, and OLM itself.
// Its tests run from the top of the repository, through `make scorecard` and `make e2e-olm`.
package olm_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/tests/harness"
)

func connect(t *testing.T) *harness.Kube {
	RegisterTestingT(t)
	return harness.Connect(context.WithoutCancel(t.Context()))
}

func newNamespace(t *testing.T, kube *harness.Kube, prefix string) *harness.Namespace {
	ns := kube.NewNamespace(prefix)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(ns.Describe())
		}
		ns.Remove()
	})
	return ns
}

// scorecard runs `operator-sdk scorecard`, which fails unless every test passes.
func scorecard(ns *harness.Namespace, bundle string, flags ...string) string {
	ns.Kubectl("apply", "--filename", "config/scorecard/rbac.yaml")
	results := run(".", "bin/operator-sdk", append([]string{
		"scorecard", bundle, "--kubeconfig", os.Getenv("THROWAWAY_KUBECONFIG"), "--namespace", ns.Name,
		"--service-account", "holdfast-scorecard", "--pod-security", "restricted", "--wait-time", "10m",
	}, flags...)...)
	fmt.Println(results)
	return results
}

func run(dir, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	ExpectWithOffset(1, err).NotTo(HaveOccurred(), "%s\n%s", cmd, output)
	return string(output)
}

var started = time.Now()

func step(format string, args ...any) {
	fmt.Printf("[%4.0fs] %s\n", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
}
