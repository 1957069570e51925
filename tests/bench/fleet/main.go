// Fleet measures what many clusters cost the operator, and prints each figure beside a baseline, in Markdown.
// It runs bin/manager against a control plane of its own, on loopback. Nodes and database servers are stand-ins.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"

	"holdfast.dev/holdfast/api/v1alpha1"
)

var (
	size     = flag.Int("size", 1000, "how many clusters to create")
	replicas = flag.Int("replicas", 1, "how many pods each has")
	profiles = flag.String("profiles", "", "a `folder` for profiles, and the operator's requests by kind")
	skip     = flag.String("skip", "", "`parts` to leave out, of: baseline,plugin,restart,upgrade,rest,strangers")
	patience = flag.Duration("patience", 10*time.Minute, "how long to wait for any one thing")
)

// bench is one run. Each part takes the fleet as the part before has left it.
type bench struct {
	*plane
	// empty is what an operator costs with no clusters.
	empty footprint
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctrl.SetLogger(logr.Discard())
	RegisterFailHandler(func(message string, _ ...int) { panic(message) }) // what is deferred stops the processes
	Expect(v1alpha1.AddToScheme(scheme.Scheme)).To(Succeed())

	b := &bench{plane: &plane{}}
	defer b.stop()
	b.start(ctx)
	fmt.Printf("%d clusters of %d on %d CPUs\n\n| Work | Holdfast | Baseline | The baseline is |\n|---|--:|--:|---|\n", *size, *replicas, runtime.NumCPU())
	b.create()
	for _, part := range []struct {
		name string
		run  func()
	}{{"plugin", b.plugin}, {"restart", b.restart}, {"upgrade", b.upgrade}, {"rest", b.rest}, {"strangers", b.strangers}} {
		if wanted(part.name) {
			part.run()
		}
	}
}

func wanted(part string) bool { return !slices.Contains(strings.Split(*skip, ","), part) }

// row prints two figures of one format.
func row(work, format string, figure, baseline float64, what string) {
	fmt.Printf("| %s | "+format+" | "+format+" | %s |\n", work, figure, baseline, what)
}

// each calls do with every number below n, for as many at once as keep an API server busy.
func each(n int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	Expect(group.Wait()).To(Succeed())
}

// nameOf gives all clusters names of one length, so that one's objects can be copied for another.
func nameOf(i int) string { return fmt.Sprintf("cache%05d", i) }

func must[T any](value T, err error) T {
	Expect(err).NotTo(HaveOccurred())
	return value
}

// cpuOf returns the seconds of CPU that a process has used.
func cpuOf(pid int) float64 {
	const ticksPerSecond = 100
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	var user, system float64
	must(fmt.Sscan(strings.Join(strings.Fields(stat[strings.LastIndex(stat, ")"):])[12:], " "), &user, &system))
	return (user + system) / ticksPerSecond
}
