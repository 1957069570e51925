package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/gomega"
)

const mebibyte = 1 << 20

// operator is one run of bin/manager.
type operator struct {
	*plane
	process        *exec.Cmd
	metrics, pprof string
}

func (p *plane) startOperator(environment ...string) *operator {
	o := &operator{plane: p, process: p.command("bin/manager"), metrics: freeAddress(), pprof: freeAddress()}
	o.process.Env = append([]string{"KUBECONFIG=" + p.file("measured"), "METRICS_ADDRESS=" + o.metrics, "PPROF_ADDRESS=" + o.pprof}, environment...)
	Expect(o.process.Start()).To(Succeed())
	return o
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func (o *operator) stop() {
	_ = o.process.Process.Kill()
	_ = o.process.Wait() // it was killed
}

func (o *operator) cpu() float64 { return cpuOf(o.process.Process.Pid) }

// memory returns a line of the process's status, in MiB.
func (o *operator) memory(name string) float64 {
	return sumOf(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", o.process.Process.Pid)))), name+":") / 1024
}

// footprint is what an operator has cost, by the time that it has looked at every cluster.
type footprint struct{ cpu, peak, anonymous, heap float64 }

// settle asks for the count of passes only once the operator is quiet, as a scrape has a cost of its own.
func (o *operator) settle(clusters int) (f footprint) {
	const interval, quiet = 500 * time.Millisecond, 0.2
	anyway := time.Now().Add(20 * time.Second) // a large fleet at rest may never let it be so
	o.await("the operator should look at every cluster", interval, func() bool {
		before := f.cpu
		f = footprint{cpu: o.cpu(), peak: o.memory("VmHWM"), anonymous: o.memory("RssAnon")}
		if before == 0 || f.cpu-before > quiet && time.Now().Before(anyway) {
			return false
		}
		metrics := fetch(o.metrics + "/metrics")
		return sumOf(metrics, "holdfast_leader") == 1 && sumOf(metrics, "controller_runtime_reconcile_total{") >= float64(clusters)
	})
	fetch(o.pprof + "/debug/pprof/heap?gc=1") // a pool keeps its items through one collection
	f.heap = sumOf(fetch(o.pprof+"/debug/pprof/heap?gc=1&debug=1"), "# HeapAlloc = ") / mebibyte
	return f
}

// profile saves one of the operator's CPU over the next seconds, and one of the API server's, if profiles are wanted.
func (o *operator) profile(part string, seconds int) {
	if *profiles == "" {
		return
	}
	o.await("the operator should serve profiles", 10*time.Millisecond, func() bool { return fetch(o.pprof+"/debug/pprof/cmdline") != "" })
	path := fmt.Sprint("/debug/pprof/profile?seconds=", seconds)
	go func() { save(part+".cpu", fetch(o.pprof+path)) }()
	go func() {
		if profile, err := o.command("kubectl", "get", "--raw", path).Output(); err == nil {
			save(part+".apiserver.cpu", string(profile))
		}
	}()
}

// account returns the operator's requests since they were last counted, and saves them with its heap if profiles are wanted.
func (o *operator) account(part string) requests {
	made := o.requests()
	if *profiles != "" {
		save(part+".requests", made.String())
		save(part+".heap", fetch(o.pprof+"/debug/pprof/heap?gc=1"))
	}
	return made
}

func save(name, text string) {
	if err := os.WriteFile(filepath.Join(*profiles, name), []byte(text), 0o600); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// fetch returns nothing while nobody answers.
func fetch(address string) string {
	response, err := http.Get("http://" + address)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// sumOf adds up the first number on each line that begins so.
func sumOf(text, prefix string) (sum float64) {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			var value float64
			must(fmt.Sscan(rest[strings.LastIndex(rest, "}")+1:], &value))
			sum += value
		}
	}
	return sum
}
