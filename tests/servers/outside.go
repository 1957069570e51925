package servers

import (
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine/valkey"
)

// OutsidePassword is that of every Outside.
const OutsidePassword = `the "old" one's password`

// Outside is a real primary that Holdfast does not manage. It keeps nothing on disk.
type Outside struct {
	Host   string
	Client *redis.Client

	t       *testing.T
	program string
	config  string
	process *exec.Cmd
}

// StartOutside runs one on a loopback address of its own, with more lines of config if any are given.
func StartOutside(t *testing.T, program string, lines ...string) *Outside {
	t.Helper()
	address := netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](126), rand.N[byte](255), 1 + rand.N[byte](254)}) //nolint:gosec // any will do
	o := &Outside{Host: address.String(), t: t, program: program}
	o.config = strings.Join(append([]string{
		"bind " + o.Host, "dir " + strconv.Quote(t.TempDir()), `save ""`, "repl-diskless-sync-delay 0", "requirepass " + strconv.Quote(OutsidePassword),
	}, lines...), "\n")
	o.Client = redis.NewClient(&redis.Options{
		Addr: netip.AddrPortFrom(address, valkey.Port).String(), Password: OutsidePassword, ReadTimeout: Patience, PoolSize: 100,
	})
	t.Cleanup(func() {
		_ = o.Client.Close()
		o.Kill()
	})
	o.Start()
	return o
}

// OldRedis returns the path of a Redis 7.2, which `make test-deps` puts beside the other servers.
func OldRedis(t *testing.T) string {
	t.Helper()
	current, err := exec.LookPath("redis-server")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return filepath.Join(filepath.Dir(current), "..", "redis-7.2", "bin", "redis-server")
}

// Start runs the server, which is empty, and waits until it answers.
func (o *Outside) Start() {
	o.t.Helper()
	expect := NewWithT(o.t)
	o.process = exec.Command(o.program, "-") //nolint:gosec,noctx // the test's clean-up ends it
	o.process.Stdin = strings.NewReader(o.config)
	expect.Expect(o.process.Start()).To(Succeed())
	expect.Eventually(func() error { return o.Client.Ping(o.t.Context()).Err() }, Patience).Should(Succeed())
}

// Kill ends the server, if it runs.
func (o *Outside) Kill() {
	if o.process.Process != nil && o.process.ProcessState == nil {
		_ = o.process.Process.Kill()
		_ = o.process.Wait() // it was meant to die
	}
}

// Counter returns a number from the server's INFO stats, such as sync_full.
func (o *Outside) Counter(name string) int { return Counter(o.t, o.Client, name) }

// Counter returns a number from any server's INFO stats.
func Counter(t *testing.T, client *redis.Client, name string) int {
	t.Helper()
	n, err := strconv.Atoi(client.InfoMap(t.Context(), "stats").Item("Stats", name))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return n
}
