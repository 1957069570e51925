// Package servers runs real Valkey and Redis servers on loopback, set up as their pods would be.
package servers

import (
	"fmt"
	"maps"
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
	"github.com/onsi/gomega/gbytes"
	"github.com/redis/go-redis/v9"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
)

const (
	password = "operator"
	// Patience is how long a server may take over anything, on a busy machine.
	Patience = time.Minute
)

// Programs are the servers that every test is run against. They must be on PATH.
var Programs = map[string]valkey.Renderer{"valkey-server": valkey.Valkey, "redis-server": valkey.Redis}

// Group is some servers, each with an address and a folder that outlive its process.
type Group struct {
	Endpoints engine.Endpoints

	t         *testing.T
	program   string
	sharded   bool
	driver    engine.Driver
	config    string
	folder    string
	processes map[engine.ID]*exec.Cmd
	logs      map[engine.ID]*gbytes.Buffer
}

// NewGroup returns a group with no server running. Its settings are as in spec.config, each value in JSON.
func NewGroup(t *testing.T, program string, ephemeral bool, settings map[string]string) *Group {
	t.Helper()
	return newGroup(t, program, Programs[program], valkey.Driver{}, ephemeral, settings)
}

// NewCluster is NewGroup for cluster mode, where the program may also be OldRedis. A server is named "<shard>-<ordinal>".
func NewCluster(t *testing.T, program string, ephemeral bool, settings map[string]string) *Group {
	t.Helper()
	g := newGroup(t, program, Programs[filepath.Base(program)].Sharded(), valkey.ClusterDriver{}, ephemeral, settings)
	g.sharded = true
	return g
}

func newGroup(t *testing.T, program string, renderer engine.Renderer, driver engine.Driver, ephemeral bool, settings map[string]string) *Group {
	t.Helper()
	spec := engine.Spec{Image: program, Ephemeral: ephemeral, Config: map[string]apiextensionsv1.JSON{}}
	for name, value := range settings {
		spec.Config[name] = apiextensionsv1.JSON{Raw: []byte(value)}
	}
	content, err := renderer.Render("db", spec)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	g := &Group{
		Endpoints: engine.Endpoints{Members: map[engine.ID]engine.Endpoint{}},
		t:         t, program: program, driver: driver, folder: t.TempDir(), processes: map[engine.ID]*exec.Cmd{}, logs: map[engine.ID]*gbytes.Buffer{},
	}
	maps.DeleteFunc(content.Config.Settings, func(name string, _ []string) bool { return name == "dir" || name == "bind" })
	g.config = content.Config.File()
	t.Cleanup(func() {
		for id := range g.processes {
			g.End(id, syscall.SIGKILL)
		}
		for id, log := range g.logs {
			if t.Failed() {
				t.Logf("the log of %s:\n%s", id, log.Contents())
			}
		}
	})
	return g
}

// Start runs a server, parked unless it is lone, and waits until it has loaded its data.
func (g *Group) Start(id engine.ID, lone bool) {
	g.t.Helper()
	if _, known := g.Endpoints.Members[id]; !known {
		g.Readdress(id)
	}
	expect, folder := NewWithT(g.t), filepath.Join(g.folder, string(id))
	expect.Expect(os.MkdirAll(folder, 0o700)).To(Succeed())
	config := g.config + fmt.Sprintf("dir %q\nbind %s\nuser holdfast on >%s ~* &* +@all\nmasteruser holdfast\nmasterauth %[3]s\n",
		folder, g.Endpoints.Members[id].Address.Addr(), password)
	config += g.role(id, lone)
	server := exec.Command(g.program, "-") //nolint:gosec,noctx // the group ends it
	server.Stdin = strings.NewReader(config)
	if g.logs[id] == nil {
		g.logs[id] = gbytes.NewBuffer()
	}
	server.Stdout = g.logs[id]
	expect.Expect(server.Start()).To(Succeed(), "`make test-deps` installs the servers, and `tests/lab/lab tools` names their folder")
	g.processes[id] = server
	expect.Eventually(g.Observe, Patience).WithArguments(id).Should(And(HaveField("Contact", engine.Answered), HaveField("Loading", false)))
}

// role returns the lines that the start script has for parking a server, or not.
func (g *Group) role(id engine.ID, lone bool) string {
	switch {
	case g.sharded:
		shard, _, _ := strings.Cut(string(id), "-")
		login, replicas := "off", 1
		if lone {
			login, replicas = "on", 0
		}
		return fmt.Sprintf("min-replicas-to-write %d\nuser holdfast-%s %s >%s +psync +sync +replconf +ping\nmasteruser holdfast-%[2]s\n"+
			"cluster-announce-ip %[5]s\nreplica-announce-ip %[5]s\nbind-source-addr %[5]s\n",
			replicas, shard, login, password, g.Endpoints.Members[id].Address.Addr())
	case lone:
		return ""
	default:
		return "replicaof 127.0.0.1 0\n"
	}
}

// Readdress gives a server that is not running a new address, as a new pod does.
func (g *Group) Readdress(id engine.ID) {
	address := netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](254), rand.N[byte](255), 1 + rand.N[byte](254)}) //nolint:gosec // any will do
	g.Endpoints.Members[id] = engine.Endpoint{Address: netip.AddrPortFrom(address, valkey.Port), Password: password}
}

// Signal sends a server a signal.
func (g *Group) Signal(id engine.ID, signal syscall.Signal) {
	g.t.Helper()
	NewWithT(g.t).Expect(g.processes[id].Process.Signal(signal)).To(Succeed())
}

// End signals a server until it has gone. One that is writing its first log, as after a full sync, drops a SIGTERM.
func (g *Group) End(id engine.ID, signal syscall.Signal) {
	g.t.Helper()
	server, gone := g.processes[id], make(chan error, 1)
	go func() { gone <- server.Wait() }()
	defer func() { _ = server.Process.Kill() }()
	delete(g.processes, id)
	NewWithT(g.t).Eventually(func() <-chan error {
		_ = server.Process.Signal(signal) // it may have gone just now
		return gone
	}, Patience).Should(Receive(), "%s should end", id)
}

// Wipe removes an ephemeral server's snapshot, as the start script does. Its name in a cluster stays.
func (g *Group) Wipe(id engine.ID) {
	g.t.Helper()
	NewWithT(g.t).Expect(os.RemoveAll(filepath.Join(g.folder, string(id), "dump.rdb"))).To(Succeed())
}

// Observe is what the driver makes of one server.
func (g *Group) Observe(id engine.ID) engine.Server {
	return g.driver.Observe(g.t.Context(), g.Endpoints)[id]
}

// Do has the driver carry out an op.
func (g *Group) Do(op engine.Op) error { return g.driver.Do(g.t.Context(), g.Endpoints, op) }

// Client returns a client of one server that never retries.
func (g *Group) Client(id engine.ID) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: g.Endpoints.Members[id].Address.String(), MaxRetries: -1, ReadTimeout: Patience})
	g.t.Cleanup(func() { _ = client.Close() })
	return client
}
