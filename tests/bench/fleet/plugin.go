package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
)

// planned is how many manifests the larger plan has, at most.
const planned = 50

func (b *bench) plugin() {
	const plugin = "bin/kubectl-holdfast"
	row("Plugin: status of the fleet", "%.2f s", b.timeCommand(0, plugin, "status", "-A"), b.timeCommand(0, "kubectl", "get", "stc", "-A"), "kubectl get stc -A")
	for _, n := range []int{1, min(planned, *size)} {
		var manifests strings.Builder
		for i := range n {
			cluster := newCluster(nameOf(i), *replicas)
			cluster.Spec.Image = "valkey/valkey:9.2"
			Expect(json.NewEncoder(&manifests).Encode(cluster)).To(Succeed())
		}
		file, work := b.write("clusters.json", manifests.String()), fmt.Sprintf("Plugin: plan of a new image for %d of them", n)
		took := b.timeCommand(1, plugin, "plan", "-f", file)
		row(work, "%.2f s", took, b.timeCommand(0, "kubectl", "get", "-f", file), "kubectl get -f")
		row(work, "%.2f s", took, b.timeCommand(0, "kubectl", "apply", "--dry-run=server", "-f", file), "kubectl apply --dry-run=server -f")
	}
}

// timeCommand returns the median of three runs, in seconds.
func (p *plane) timeCommand(exitCode int, program string, args ...string) float64 {
	var runs [3]float64
	for i := range runs {
		command, start := p.command(program, args...), time.Now()
		output, _ := command.CombinedOutput()
		runs[i] = time.Since(start).Seconds()
		Expect(command.ProcessState.ExitCode()).To(Equal(exitCode), "%s\n%s", command, output)
	}
	slices.Sort(runs[:])
	return runs[1]
}
