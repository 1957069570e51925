package dragonfly_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/dragonfly"
	"holdfast.dev/holdfast/internal/engine/resp"
)

const operatorPassword = "operator"

// programs is a folder that holds dragonfly: a stand-in, unless the variable DRAGONFLY names the real program.
var programs string

func TestMain(m *testing.M) {
	programs, _ = os.MkdirTemp("", "dragonfly")
	defer os.RemoveAll(programs)
	install := exec.Command("go", "build", "-o", programs, "holdfast.dev/holdfast/tests/standins/dragonfly")
	if program := os.Getenv("DRAGONFLY"); program != "" {
		install = exec.Command("cp", program, filepath.Join(programs, "dragonfly"))
	}
	if output, err := install.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", install, err, output))
	}
	m.Run()
}

// group is some stand-ins for pods. Each runs the rendered commands, on a loopback address of its own, with folders for mounts.
type group struct {
	*WithT
	t  *testing.T
	at engine.Endpoints
	// spec takes effect at a pod's next start.
	spec    engine.Spec
	secrets string
	mounted engine.Mounted
	tls     *tls.Config
}

func newGroup(t *testing.T) *group {
	t.Parallel()
	g := &group{
		WithT: NewWithT(t), t: t, at: engine.Endpoints{Members: map[engine.ID]engine.Endpoint{}},
		spec: engine.Spec{Secrets: engine.Secrets{Operator: "operator", Clients: "clients"}}, secrets: t.TempDir(), mounted: engine.Mounted{},
	}
	g.SetDefaultEventuallyTimeout(time.Minute)
	_, err := exec.LookPath("redis-cli")
	g.Expect(err).NotTo(HaveOccurred(), "`make test-deps` installs it, and `tests/lab/lab tools` names its folder")
	g.mount(engine.Mounted{"password": "client"})
	return g
}

// mount changes keys of the Secrets, as the kubelet would.
func (g *group) mount(keys engine.Mounted) {
	version, err := os.MkdirTemp(g.secrets, "..version")
	g.Expect(err).NotTo(HaveOccurred())
	for key, value := range keys {
		g.mounted[key] = value
		_ = os.Symlink("..data/"+key, filepath.Join(g.secrets, key)) // it may be there already
	}
	for key, value := range g.mounted {
		g.Expect(os.WriteFile(filepath.Join(version, key), []byte(value), 0o600)).To(Succeed())
	}
	g.Expect(os.Symlink(version, version+".link")).To(Succeed())
	g.Expect(os.Rename(version+".link", filepath.Join(g.secrets, "..data"))).To(Succeed())
}

// formed starts a primary with the key "k", and replicas that have it.
func (g *group) formed(size int) []*pod {
	var pods []*pod
	for range size {
		pods = append(pods, g.newPod().start())
	}
	g.Expect(pods[0].promote()).To(Succeed())
	g.Expect(pods[0].do("SET", "k", "v")).To(Succeed())
	for _, replica := range pods[1:] {
		replica.join(pods[0])
	}
	return pods
}

func (g *group) carryOut(op engine.Op) error { return dragonfly.Driver{}.Do(g.t.Context(), g.at, op) }

type pod struct {
	*group
	id   engine.ID
	root string
	lone bool

	db      corev1.Container
	process *exec.Cmd
	exited  chan struct{}
	log     bytes.Buffer
}

func (g *group) newPod() *pod {
	p := &pod{group: g, id: engine.ID(fmt.Sprint("db-", len(g.at.Members))), root: g.t.TempDir()}
	address := netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](254), rand.N[byte](255), 1 + rand.N[byte](254)})
	g.at.Members[p.id] = engine.Endpoint{Address: netip.AddrPortFrom(address, resp.Port), Password: operatorPassword, TLS: g.tls, Mounted: g.mounted}
	for _, dir := range []string{"data", "etc", "run"} {
		g.Expect(os.Mkdir(filepath.Join(p.root, dir), 0o700)).To(Succeed())
	}
	g.t.Cleanup(func() {
		if p.end(syscall.SIGKILL); g.t.Failed() {
			g.t.Log(p.id, p.log.String())
		}
	})
	return p
}

func (p *pod) ip() string { return p.at.Members[p.id].Address.Addr().String() }

func (p *pod) relocate(text string) string {
	return strings.NewReplacer(engine.AuthDir, p.secrets, engine.TLSDir, p.secrets, "/etc/holdfast", p.root+"/etc",
		"/run/holdfast", p.root+"/run", "/data", p.root+"/data", "127.0.0.1", p.ip()).Replace(text)
}

func (p *pod) command(argv []string) *exec.Cmd {
	command := exec.Command(argv[0], argv[1], p.relocate(argv[2]))
	command.Env = []string{
		"PATH=" + programs + ":" + os.Getenv("PATH"), "HOLDFAST_OPERATOR_PASSWORD=" + operatorPassword,
		"HOLDFAST_POD_IP=" + p.ip(), "DFLY_bind=" + p.ip(), "DFLY_admin_bind=" + p.ip(),
	}
	return command
}

func (p *pod) launch() {
	content, err := dragonfly.Renderer{}.Render("db", p.spec)
	p.Expect(err).NotTo(HaveOccurred())
	files := map[string]string{"config": p.relocate(content.Config.File()), "name": string(p.id), "lone": ""}
	if p.lone {
		files["lone"] = string(p.id)
	}
	for name, text := range files {
		p.Expect(os.WriteFile(filepath.Join(p.root, "etc", name), []byte(text), 0o600)).To(Succeed())
	}
	p.db = content.Pod.Spec.Containers[0]
	process, exited := p.command(p.db.Command), make(chan struct{})
	process.Stdout, process.Stderr = &p.log, &p.log
	p.Expect(process.Start()).To(Succeed())
	p.process, p.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()
}

func (p *pod) start() *pod {
	p.t.Helper()
	p.launch()
	p.Eventually(p.observe).Should(And(HaveField("Contact", engine.Answered), HaveField("Loading", false)))
	p.Eventually(p.run).WithArguments(p.db.LivenessProbe.Exec).Should(Succeed())
	return p
}

func (p *pod) end(signal syscall.Signal) *pod {
	if p.process != nil {
		_ = p.process.Process.Signal(signal) // it may have exited
		<-p.exited
	}
	return p
}

// stop does as the kubelet does for a deleted pod.
func (p *pod) stop() *pod {
	p.Expect(p.run(p.db.Lifecycle.PreStop.Exec)).To(Succeed())
	return p.end(syscall.SIGTERM)
}

func (p *pod) run(action *corev1.ExecAction) error {
	if output, err := p.command(action.Command).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (p *pod) probe() error { return p.run(p.db.ReadinessProbe.Exec) }

func (p *pod) observe() engine.Server { return dragonfly.Driver{}.Observe(p.t.Context(), p.at)[p.id] }

func (p *pod) promote() error {
	return p.carryOut(engine.Promote{Member: p.id, Process: p.observe().Process})
}

func (p *pod) join(primary *pod) {
	p.t.Helper()
	p.Expect(p.carryOut(engine.Follow{Member: p.id, Primary: primary.id})).To(Succeed())
	p.Eventually(p.observe).Should(And(HaveField("Linked", true), HaveField("Upstream", primary.id)))
	p.Eventually(primary.observe).Should(HaveField("Followers", ContainElement(p.id)))
}

// client has one connection, and never retries.
func (p *pod) client(password string) *redis.Client {
	endpoint := p.at.Members[p.id]
	client := redis.NewClient(&redis.Options{
		Addr: endpoint.Address.String(), Password: password, TLSConfig: endpoint.TLS,
		PoolSize: 1, MaxRetries: -1, DialerRetries: 1, ReadTimeout: time.Minute,
	})
	p.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (p *pod) do(command ...any) error { return p.client("client").Do(p.t.Context(), command...).Err() }

func (p *pod) get(key string) (string, error) {
	return p.client("client").Get(p.t.Context(), key).Result()
}
