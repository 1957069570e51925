package valkey

import (
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

func (p *standInPod) endpoints() engine.Endpoints {
	config, err := renderConfig(p.spec)
	p.Expect(err).NotTo(HaveOccurred())
	return engine.Endpoints{Members: map[engine.ID]engine.Endpoint{"it": {
		Address: p.address(), Password: engine.Password(p.secrets[p.spec.Secrets.Operator]), Config: config, TLS: p.tls, Mounted: p.mounted(),
	}}}
}

func (p *standInPod) tune(setting string, lines []string) error {
	return Driver{}.Do(p.t.Context(), p.endpoints(), engine.Configure{Member: "it", Stamp: "7", Settings: map[string][]string{setting: lines}})
}

func (p *standInPod) observe() engine.Server {
	return Driver{}.Observe(p.t.Context(), p.endpoints())["it"]
}

// awaitMode probes until the volume records that mode.
func (p *standInPod) awaitMode(mode string) {
	p.Eventually(func(g Gomega) {
		g.Expect(p.ready()).To(Succeed())
		g.Expect(os.ReadFile(p.path("data/holdfast-mode"))).To(BeEquivalentTo(mode + "\n"))
	}).Should(Succeed())
}

func withEachServer(t *testing.T, test func(*standInPod)) {
	for _, renderer := range []Renderer{Valkey, Redis} {
		t.Run(renderer.flavour, func(t *testing.T) {
			t.Parallel()
			test(newStandInPod(t, renderer, "dash"))
		})
	}
}

func TestASettingThatIsRemovedGoesBackToWhatTheServerStartsWith(t *testing.T) {
	withEachServer(t, func(p *standInPod) {
		p.configure("appendfsync: everysec") // the stand-in has its own
		p.start()
		for setting := range stockDefaults {
			atStart := p.setting(setting)
			p.Expect(p.tune(setting, nil)).To(Succeed(), setting)
			p.Expect(p.setting(setting)).To(Equal(atStart), setting)
		}
	})
}

func TestAClassOfClientsThatIsNoLongerNamedGetsItsDefaultLimits(t *testing.T) {
	withEachServer(t, func(p *standInPod) {
		const setting = "client-output-buffer-limit"
		p.start()
		p.Expect(p.tune(setting, []string{"replica 1gb 1gb 9"})).To(Succeed())
		p.Expect(p.tune(setting, []string{"normal 1 1 1"})).To(Succeed())
		p.Expect(p.setting(setting)).To(Equal(strings.Replace(stockDefaults[setting], "0 0 0", "1 1 1", 1)))
	})
}

func TestAServerSaysWhyItWillNotTakeASetting(t *testing.T) {
	withEachServer(t, func(p *standInPod) {
		p.start()
		stamp := p.observe().Stamp
		p.Expect(stamp).To(Equal(p.endpoints().Members["it"].Config.Stamp()))

		p.Expect(p.tune("maxclientz", []string{"1"})).To(And(MatchError(engine.ErrRefused), MatchError(ContainSubstring("maxclientz"))))
		p.Expect(p.tune("maxmemory-policy", []string{"sometimes"})).To(MatchError(engine.ErrRefused))
		p.Expect(p.tune("databases", []string{"4"})).To(MatchError(engine.ErrOnlyAtStart))
		p.Expect(p.observe().Stamp).To(Equal(stamp))
	})
}

func TestAppendonlyIsSwitchedOnARunningServer(t *testing.T) {
	withEachServer(t, func(p *standInPod) {
		p.start()
		for round, mode := range []string{"rdb", "aof", "rdb", "aof"} {
			p.fill(mode+strings.Repeat("-", round), 10)
			p.configure("appendonly: " + map[string]string{"aof": "yes", "rdb": "no"}[mode])
			p.Expect(p.observe().Adjusting).To(BeTrue())

			p.write("etc/holdfast/config", p.relocate(p.endpoints().Members["it"].Config.File()))
			p.awaitMode(mode)
			p.Eventually(p.observe).Should(HaveField("Adjusting", false))
			if round > 0 {
				p.restart(syscall.SIGKILL)
			}
			p.Expect(p.keys()).To(BeEquivalentTo(10 * (round + 1)))
		}
	})
}

func TestAServerAtItsCapacityHasEvictedNothing(t *testing.T) {
	withEachServer(t, func(p *standInPod) {
		p.configure("{maxmemory: 16mb, maxmemory-policy: allkeys-lru}")
		p.start()
		capacity, keys := Valkey.Capacity(p.endpoints().Members["it"].Config), 0
		for ; p.observe().Memory < capacity; keys++ {
			p.must("SET", keys, strings.Repeat("x", 100_000))
		}
		p.Expect(p.keys()).To(And(BeEquivalentTo(keys), BeNumerically(">", 100)))
	})
}
