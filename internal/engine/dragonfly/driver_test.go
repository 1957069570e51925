package dragonfly_test

import (
	"bufio"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

// twoReconnects is how long a replica takes to try a lost primary twice.
const twoReconnects = 1200 * time.Millisecond

func beParked() OmegaMatcher {
	return And(HaveField("Contact", engine.Answered), HaveField("Primary", false), HaveField("Upstream", BeEmpty()), HaveField("Streamed", false))
}

func beShutOut() OmegaMatcher { return MatchError(MatchRegexp("^(WRONGPASS|NOAUTH)")) }

func TestAGroupFormsAndSaysSo(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)

	primary, replica := pods[0].observe(), pods[1].observe()

	g.Expect(primary).To(And(HaveField("Primary", true), HaveField("CannotFence", true), HaveField("Keys", int64(1))))
	g.Expect(replica).To(And(HaveField("History", primary.History), HaveField("Streamed", true), HaveField("Offset", BeNumerically(">", 0))))
	g.Expect(pods[1].get("k")).To(Equal("v"))
	g.Expect(pods[0].probe()).To(Succeed())
	g.Expect(pods[1].probe()).To(Succeed())
}

func TestAPrimaryThatComesBackStaleServesNobody(t *testing.T) {
	for name, clients := range map[string]string{"with a password": "clients", "without one": ""} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t)
			g.spec.Secrets.Clients = clients
			pods := g.formed(2)
			old, replica := pods[0], pods[1]
			g.Expect(old.do("SAVE")).To(Succeed())
			g.Expect(old.do("SET", "later", "v")).To(Succeed())
			g.Eventually(replica.get).WithArguments("later").Should(Equal("v"))

			old.end(syscall.SIGKILL).start()

			g.Expect(old.observe()).To(And(beParked(), HaveField("Keys", int64(1))))
			g.Expect(old.probe()).To(MatchError(ContainSubstring("waiting for the operator")))
			g.Expect(old.do("SET", "stray", "v")).To(beShutOut())
			g.Expect(old.client("").Set(t.Context(), "stray", "v", 0).Err()).To(beShutOut())
			g.Expect(g.carryOut(engine.Follow{Member: replica.id, Primary: old.id})).NotTo(Succeed(), "an order that came late")
			g.Consistently(replica.get, twoReconnects).WithArguments("later").Should(Equal("v"))
			g.Expect(replica.observe()).To(And(HaveField("Linked", false), HaveField("Streamed", true)))
			g.Expect(replica.probe()).To(MatchError(ContainSubstring("not linked")))

			g.Expect(replica.promote()).To(Succeed())
			old.join(replica)
			g.Expect(old.get("later")).To(Equal("v"))
		})
	}
}

func TestAReplicaTakesUpWithARestartedPrimaryOnlyWhenTold(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)
	primary, replica := pods[0], pods[1]

	primary.lone = true // so it does not start parked
	primary.end(syscall.SIGKILL).start()

	g.Expect(primary.do("SET", "new", "v")).To(Succeed())
	g.Consistently(replica.get, twoReconnects).WithArguments("k").Should(Equal("v"))
	g.Expect(replica.observe().Upstream).To(BeEmpty(), "or the topology would never tell it")
	replica.join(primary)
	g.Expect(replica.get("new")).To(Equal("v"))
}

func TestAMemberThatHasRestartedSinceItWasChosenIsNotPromoted(t *testing.T) {
	g := newGroup(t)
	replica := g.formed(2)[1]
	promote := engine.Promote{Member: replica.id, Process: replica.observe().Process}

	replica.end(syscall.SIGKILL).start()

	g.Expect(g.carryOut(promote)).To(MatchError(ContainSubstring("restarted")))
	g.Expect(replica.observe()).To(beParked())
}

func TestOpsAreSafeToRepeat(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)

	g.Expect(g.carryOut(engine.Follow{Member: pods[1].id, Primary: pods[0].id})).To(Succeed())
	g.Expect(pods[1].observe().Linked).To(BeTrue())

	promote := engine.Promote{Member: pods[1].id, Process: pods[1].observe().Process}
	g.Expect(g.carryOut(promote)).To(Succeed())
	g.Expect(g.carryOut(promote)).To(Succeed())
	g.Expect(pods[1].do("SET", "k", "w")).To(Succeed())
}

func TestADeposedPrimaryDropsItsClientsThoughItCannotReachItsSuccessor(t *testing.T) {
	g := newGroup(t)
	deposed, successor := g.formed(1)[0], g.newPod()
	client := deposed.client("client")
	g.Expect(client.Set(t.Context(), "k", "w", 0).Err()).To(Succeed())

	g.Expect(g.carryOut(engine.Follow{Member: deposed.id, Primary: successor.id})).NotTo(Succeed())

	g.Expect(client.Set(t.Context(), "k", "x", 0).Err()).To(HaveOccurred())
	g.Expect(deposed.observe()).To(beParked())
	g.Expect(g.carryOut(engine.Disconnect{Member: deposed.id})).To(Succeed())
	g.Expect(deposed.do("SET", "k", "x")).To(beShutOut())
}

func TestAHandoverAppliesEachAcknowledgedWriteOnceAndEndsTheOldProcess(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(3)
	old, heir, other := pods[0], pods[1], pods[2]
	var (
		writing      sync.WaitGroup
		acknowledged atomic.Int64
	)
	client := old.client("client")
	writing.Go(func() {
		for client.Incr(t.Context(), "n").Err() == nil {
			acknowledged.Add(1)
		}
	})
	g.Eventually(acknowledged.Load).Should(BeNumerically(">", 10))

	g.Expect(g.carryOut(engine.Handover{From: old.id, To: heir.id})).To(Succeed())

	writing.Wait()
	g.Expect(heir.get("n")).To(Equal(strconv.FormatInt(acknowledged.Load(), 10)))
	g.Expect(heir.observe().Primary).To(BeTrue())
	g.Eventually(old.exited).Should(BeClosed())
	g.Expect(old.start().observe()).To(And(beParked(), HaveField("SteppedDown", true)))
	g.Expect(g.carryOut(engine.Handover{From: old.id, To: heir.id})).To(Succeed(), "a repeat")
	other.join(heir)
}

func TestAHandoverToAnHeirThatHasRestartedFails(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)
	pods[1].end(syscall.SIGKILL).start()

	g.Expect(g.carryOut(engine.Handover{From: pods[0].id, To: pods[1].id})).To(MatchError(ContainSubstring("no longer streams")))

	g.Expect(pods[0].do("SET", "k", "w")).To(Succeed())
}

func TestATakeoverThatTimesOutLeavesThePrimaryServing(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)
	// A takeover waits for a paused write, as for one that is running.
	g.Expect(pods[0].do("CLIENT", "PAUSE", time.Minute.Milliseconds(), "WRITE")).To(Succeed())
	stuck, err := g.at.Members[pods[0].id].Dial(t.Context(), time.Minute)
	g.Expect(err).NotTo(HaveOccurred())
	defer stuck.Close()
	g.Expect(io.WriteString(stuck, "*2\r\n$4\r\nAUTH\r\n$6\r\nclient\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n")).To(BeNumerically(">", 0))
	g.Expect(bufio.NewReader(stuck).ReadString('\n')).To(Equal("+OK\r\n"), "so it has read the write too")

	g.Expect(g.carryOut(engine.Handover{From: pods[0].id, To: pods[1].id})).To(MatchError(ContainSubstring("did not take over")))

	g.Eventually(pods[0].do).WithArguments("CLIENT", "UNPAUSE").Should(Succeed())
	g.Expect(pods[0].do("SET", "after", "v")).To(Succeed())
	g.Eventually(pods[1].get).WithArguments("after").Should(Equal("v"))
}

func TestReplicasOfAnIdlePrimaryCanTellThatItLives(t *testing.T) {
	g := newGroup(t)
	pods := g.formed(2)
	primary, replica := pods[0], pods[1]
	seeing := primary.at.Members[primary.id]
	blind := seeing
	blind.Password = "wrong"

	g.at.Members[primary.id] = blind
	g.Eventually(replica.observe).Should(HaveField("Silence", BeNumerically(">=", 3*time.Second)))

	g.at.Members[primary.id] = seeing
	g.Expect(replica.observe().Silence).To(BeZero(), "by the primary's word")

	g.at.Members[primary.id] = blind
	g.Expect(primary.probe()).To(Succeed())
	g.Eventually(replica.observe).Should(HaveField("Silence", BeNumerically("<", 3*time.Second)), "by the probe's ping")
}

func TestSettingsChangeAllTogetherOrNotAtAll(t *testing.T) {
	g := newGroup(t)
	p := g.formed(1)[0]
	setting := func(name string) string { return p.client("client").ConfigGet(t.Context(), name).Val()[name] }
	configure := func(stamp engine.Stamp, settings map[string][]string) error {
		return g.carryOut(engine.Configure{Member: p.id, Settings: settings, Stamp: stamp})
	}
	g.Expect(p.observe().Stamp).To(Equal(mustRender(t, g.spec).Config.Stamp()))

	g.Expect(configure("7", map[string][]string{"maxmemory": {"1gb"}, "maxclients": {"100"}})).To(Succeed())
	g.Expect(configure("8", map[string][]string{"maxclients": {"200"}, "timeout": {"soon"}})).To(MatchError(engine.ErrRefused))
	g.Expect(configure("8", map[string][]string{"maxclients": {"200"}, "proactor_threads": {"2"}})).To(MatchError(engine.ErrOnlyAtStart))
	g.Expect(configure("8", map[string][]string{"dbnum": {"2"}})).To(MatchError(engine.ErrOnlyAtStart))
	g.Expect([]string{setting("maxmemory"), setting("maxclients")}).To(Equal([]string{"1073741824", "100"}))
	g.Expect(p.observe().Stamp).To(BeEquivalentTo("7"))

	g.Expect(configure("9", map[string][]string{"maxclients": nil})).To(Succeed())
	g.Expect(setting("maxclients")).To(Equal("64000"))
}
