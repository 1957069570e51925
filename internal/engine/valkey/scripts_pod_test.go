package valkey

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/secrets"
)

// standInPod is a stand-in for a pod: it runs the rendered commands, with a real shell and server, on loopback.
// Its mounts are folders, and its PATH holds only the shell, the server and the CLI.
type standInPod struct {
	*WithT
	t        *testing.T
	renderer Renderer
	root     string
	port     int

	// These take effect at the next start.
	spec    engine.Spec
	lone    string
	secrets map[string]string
	// files are more keys, which every Secret has. They and the clients' password also take effect at the next mount.
	files map[string]string
	// tls is what its clients connect with.
	tls *tls.Config

	pod     corev1.PodSpec
	db      corev1.Container
	process *exec.Cmd
	exited  chan struct{}
	log     bytes.Buffer
}

// inEachImage runs a test for both flavours, under the shells of Debian and of Alpine.
func inEachImage(t *testing.T, test func(t *testing.T, newPod func() *standInPod)) {
	for _, renderer := range []Renderer{Valkey, Redis} {
		for _, shell := range []string{"dash", "busybox"} {
			t.Run(renderer.flavour+"/"+shell, func(t *testing.T) {
				t.Parallel()
				test(t, func() *standInPod { return newStandInPod(t, renderer, shell) })
			})
		}
	}
}

// newStandInPod returns a lone member with a volume and a password, not yet started.
func newStandInPod(t *testing.T, renderer Renderer, shell string) *standInPod {
	root, err := os.MkdirTemp("", "pod") //nolint:usetesting // the path of a socket must be short
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	p := &standInPod{
		WithT: NewWithT(t), t: t, renderer: renderer, root: root, files: map[string]string{},
		spec:    engine.Spec{Secrets: engine.Secrets{Operator: "operator", Clients: "clients"}},
		lone:    "cache-0",
		secrets: map[string]string{"operator": "operator-secret", "clients": "client-secret"},
	}
	p.SetDefaultEventuallyTimeout(time.Minute)
	for _, dir := range []string{"bin", "data", "etc/holdfast", "run/holdfast"} {
		p.Expect(os.MkdirAll(p.path(dir), 0o700)).To(Succeed())
	}
	server, cli := renderer.flavour+"-server", renderer.flavour+"-cli"
	for name, program := range map[string]string{"sh": shell, server: server, cli: cli} {
		path, err := exec.LookPath(program)
		p.Expect(err).NotTo(HaveOccurred(), "these tests need %s on PATH", program)
		p.Expect(os.Symlink(path, p.path("bin/"+name))).To(Succeed())
	}
	version, err := exec.Command(p.path("bin/"+server), "--version").Output()
	p.Expect(err).NotTo(HaveOccurred())
	target, err := filepath.EvalSymlinks(p.path("bin/" + server))
	p.Expect(err).NotTo(HaveOccurred())
	p.Expect(filepath.Base(target)).To(HavePrefix(renderer.flavour), "%s on PATH is the other flavour: %s", server, version)
	p.port = reservePort(t)
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		if t.Failed() {
			t.Log(p.log.String())
		}
	})
	return p
}

// reservePort binds a loopback port without listening on it. The kernel then hands it to nobody else,
// while a server, which also sets SO_REUSEADDR, can listen there through any number of restarts.
func reservePort(t *testing.T) int {
	g := NewWithT(t)
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	g.Expect(err).NotTo(HaveOccurred())
	syscall.CloseOnExec(socket)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	g.Expect(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)).To(Succeed())
	g.Expect(syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})).To(Succeed())
	address, err := syscall.Getsockname(socket)
	g.Expect(err).NotTo(HaveOccurred())
	return address.(*syscall.SockaddrInet4).Port
}

func (p *standInPod) path(name string) string { return filepath.Join(p.root, name) }

func (p *standInPod) write(name, text string) {
	p.Expect(os.WriteFile(p.path(name), []byte(text), 0o700)).To(Succeed())
}

// relocate moves the mounts and the port that a text names.
func (p *standInPod) relocate(text string) string {
	return strings.NewReplacer(dataDir, p.path(dataDir), "/etc/holdfast", p.path("etc/holdfast"),
		"/run/holdfast", p.path("run/holdfast"), strconv.Itoa(Port), strconv.Itoa(p.port)).Replace(text)
}

func (p *standInPod) command(argv []string) *exec.Cmd {
	command := exec.Command(p.path("bin/"+argv[0]), argv[1], p.relocate(argv[2]))
	command.Dir = p.relocate(p.db.WorkingDir)
	command.Env = []string{"PATH=" + p.path("bin")}
	for _, env := range p.db.Env {
		if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil {
			env.Value = p.secrets[from.SecretKeyRef.Name]
		} else if from != nil && from.FieldRef.FieldPath == "status.podIP" {
			env.Value = "127.0.0.1"
		}
		command.Env = append(command.Env, env.Name+"="+env.Value)
	}
	return command
}

func (p *standInPod) configure(settings string) { p.spec.Config = typedConfig(p.t, settings) }

func (p *standInPod) mounted() engine.Mounted {
	mounted := maps.Clone(p.files)
	if password, found := p.secrets[p.spec.Secrets.Clients]; found {
		mounted["password"] = password
	}
	return mounted
}

// mount brings the pod's Secrets up to date.
func (p *standInPod) mount() {
	_, err := secrets.Mount(p.pod, func(string) map[string]string { return p.mounted() }, p.relocate)
	p.Expect(err).NotTo(HaveOccurred())
}

// launch starts the container.
func (p *standInPod) launch() {
	content, err := p.renderer.Render("cache", p.spec)
	p.Expect(err).NotTo(HaveOccurred())
	p.pod, p.db = content.Pod.Spec, content.Pod.Spec.Containers[0]
	p.mount()
	// By default a server puts off writing its log while the disk is slow, and what a crash kept would be up to chance.
	p.write("etc/holdfast/config", "bind 127.0.0.1\nappendfsync always\n"+p.relocate(content.Config.File()))
	p.write("etc/holdfast/name", "cache-0")
	p.write("etc/holdfast/lone", p.lone)

	process, exited := p.command(p.db.Command), make(chan struct{})
	process.Stdout, process.Stderr = &p.log, &p.log
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.Expect(process.Start()).To(Succeed())
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	p.process, p.exited = process, exited
}

// start launches the container and waits until the server has loaded its data. It runs no probe.
func (p *standInPod) start() {
	p.t.Helper()
	p.launch()
	p.Eventually(func() (string, error) {
		select {
		case <-p.exited:
			return "", StopTrying("the server exited")
		default:
			return p.info("loading"), nil
		}
	}).Should(Equal("0"))
}

// signal waits for the container to end. As in a pod, SIGTERM goes to its first process alone, and SIGKILL to all.
func (p *standInPod) signal(signal syscall.Signal) {
	p.t.Helper()
	if p.process == nil {
		return
	}
	pid := p.process.Process.Pid
	if signal == syscall.SIGKILL {
		pid = -pid
	}
	_ = syscall.Kill(pid, signal)
	p.Eventually(p.exited).Should(BeClosed())
	p.process = nil
}

func (p *standInPod) restart(signal syscall.Signal) {
	p.t.Helper()
	p.signal(signal)
	p.start()
}

func (p *standInPod) run(action *corev1.ExecAction) error {
	output, err := p.command(action.Command).CombinedOutput()
	if err != nil {
		return errors.New(string(output))
	}
	return nil
}

func (p *standInPod) ready() error   { return p.run(p.db.ReadinessProbe.Exec) }
func (p *standInPod) alive() error   { return p.run(p.db.LivenessProbe.Exec) }
func (p *standInPod) preStop() error { return p.run(p.db.Lifecycle.PreStop.Exec) }

func (p *standInPod) doAs(user, password string, args ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{
		Addr: net.JoinHostPort("127.0.0.1", strconv.Itoa(p.port)), Username: user, Password: password, TLSConfig: p.tls,
		Protocol: 2, MaxRetries: -1, DialerRetries: 1, ReadTimeout: time.Minute,
	})
	defer func() { _ = client.Close() }()
	return client.Do(context.Background(), args...)
}

func (p *standInPod) do(args ...any) *redis.Cmd {
	return p.doAs(operatorUser, strings.TrimSuffix(p.secrets["operator"], "\n"), args...)
}

func (p *standInPod) must(args ...any) any {
	p.t.Helper()
	reply, err := p.do(args...).Result()
	p.Expect(err).NotTo(HaveOccurred())
	return reply
}

func (p *standInPod) setting(name string) any { return p.must("CONFIG", "GET", name).([]any)[1] }

// info returns a field of INFO, or nothing if the server does not answer.
func (p *standInPod) info(name string) string {
	text, _ := p.do("INFO").Text()
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// follow starts the pod as one member of several, and does what the operator would to make it a replica.
func (p *standInPod) follow(primary *standInPod) {
	p.t.Helper()
	p.lone = ""
	p.start()
	p.must("REPLICAOF", "127.0.0.1", primary.port)
	p.Eventually(p.ready).Should(Succeed())
}

// fill writes n keys.
func (p *standInPod) fill(prefix string, n int) {
	p.t.Helper()
	args := []any{"MSET"}
	for i := range n {
		args = append(args, prefix+strconv.Itoa(i), i)
	}
	p.must(args...)
}

func (p *standInPod) keys() any { return p.must("DBSIZE") }
