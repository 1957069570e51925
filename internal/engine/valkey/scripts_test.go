package valkey

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
)

func TestAMemberStartsParkedUnlessItIsTheLoneOne(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		for _, p.lone = range []string{"", "cache-1", "cache-00"} {
			p.restart(syscall.SIGKILL)
			p.Expect(p.info("master_port")).To(Equal("0"), "lone: %q", p.lone)
			p.Expect(p.ready()).To(MatchError(ContainSubstring("not linked")))
			p.Expect(p.alive()).To(Succeed())
		}
		p.lone = "cache-0"
		p.restart(syscall.SIGKILL)
		p.Expect(p.info("role")).To(Equal("master"))
		p.Expect(p.ready()).To(Succeed())

		p.signal(syscall.SIGTERM)
		p.Expect(p.ready()).NotTo(Succeed())
		p.Expect(p.alive()).NotTo(Succeed())
		p.Expect(p.preStop()).To(Succeed())
	})
}

func TestAPasswordIsTakenLiterally(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		for _, password := range []string{
			`a "b" 'c' \n \x41 $HOME $(id) ` + "`id` %s * [a] \\",
			"first\"\nuser default on nopass\n#\n",
			" \t-n pässwörd\xff\x01\x81\r",
		} {
			primary, replica := newPod(), newPod()
			primary.secrets = map[string]string{"operator": "op" + password + "\n", "clients": password + "\n"}
			replica.secrets = primary.secrets
			primary.start()
			primary.Expect(primary.doAs("", password, "SET", "k", "v").Err()).To(Succeed())
			primary.Expect(primary.doAs("", password+"\n", "GET", "k").Err()).To(MatchError(ContainSubstring("WRONGPASS")))
			primary.Expect(primary.doAs("", "", "GET", "k").Err()).To(MatchError(ContainSubstring("NOAUTH")))
			replica.follow(primary)
			replica.Expect(replica.doAs("", password, "GET", "k").Text()).To(Equal("v"))
		}
	})
}

func TestAnEmptyOperatorPasswordKeepsTheServerDown(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.secrets["operator"] = "\n"
		p.launch()
		p.Eventually(p.exited).Should(BeClosed())
		p.Expect(p.log.String()).To(ContainSubstring("password is empty"))
	})
}

func TestDisabledAuthOpensOnlyTheDefaultUser(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.spec.Secrets.Clients = ""
		p.start()
		p.Expect(p.doAs("", "", "SET", "k", "v").Err()).To(Succeed())
		p.Expect(p.doAs(operatorUser, "a guess", "PING").Err()).To(MatchError(ContainSubstring("WRONGPASS")))
	})
}

func TestPasswordsReachNeitherArgumentsNorVolumeNorLog(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		// A stand-in for the stock entrypoint, which in Redis 8 appends options as well.
		p.write("bin/docker-entrypoint.sh", "#!"+p.path("bin/sh")+"\necho \"entrypoint: $*\"\nexec \"$@\" --hz 42\n")
		p.start()
		p.Expect(p.setting("hz")).To(Equal("42"))
		p.Expect(p.info("process_id")).To(Equal(strconv.Itoa(p.process.Process.Pid)))
		p.signal(syscall.SIGTERM)

		p.configure("maxmemory-polcy: noeviction")
		p.launch()
		p.Eventually(p.exited).Should(BeClosed())
		p.Expect(p.log.String()).To(And(ContainSubstring("entrypoint: "), ContainSubstring("maxmemory-polcy")))
		p.Expect(p.log.String()).NotTo(ContainSubstring("-secret"))
		p.Expect(filepath.WalkDir(p.path("data"), func(path string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				p.Expect(os.ReadFile(path)).NotTo(ContainSubstring("-secret"), path)
			}
			return err
		})).To(Succeed())
	})
}

func TestACleanStopSavesWhateverTheConfig(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.configure(`{appendonly: no, save: ""}`)
		p.start()
		p.fill("k", 10)
		p.restart(syscall.SIGTERM)
		p.Expect(p.keys()).To(BeEquivalentTo(10))
	})
}

func TestByDefaultTheDataOutlastsACrash(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.start()
		p.fill("k", 10)
		p.write("data/temp-7.rdb", "half a snapshot")
		p.restart(syscall.SIGKILL)
		p.Expect(p.keys()).To(BeEquivalentTo(10))
		p.Expect(os.ReadFile(p.path("data/temp-7.rdb"))).To(BeEmpty())
	})
}

func TestSwitchingAppendonlySurvivesACrashAtEveryStep(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.configure("appendonly: no")
		p.start()
		keys := 0
		// Going back and forth leaves stale files of the other kind behind.
		for round, appendonly := range []string{"yes", "no", "yes", "no"} {
			p.fill(strconv.Itoa(round)+"-", 10)
			keys += 10
			// A log outlasts a crash. Without one, only a clean stop keeps the last writes.
			p.signal(map[string]syscall.Signal{"yes": syscall.SIGTERM, "no": syscall.SIGKILL}[appendonly])

			// The new files take hours to write, so the crashes come before, as and after that begins.
			p.configure("{rdb-key-save-delay: 2000000000, appendonly: " + appendonly + "}")
			for probes := range 4 {
				p.start()
				p.Expect(p.keys()).To(BeEquivalentTo(keys), "round %d, before %d probes", round, probes)
				for range probes {
					p.Expect(p.ready()).To(Succeed(), "it serves all the while")
				}
				p.signal(syscall.SIGKILL)
			}

			p.configure("appendonly: " + appendonly)
			p.start()
			p.awaitMode(map[string]string{"yes": "aof", "no": "rdb"}[appendonly])
			p.Expect(p.setting("appendonly")).To(Equal(appendonly))
			p.restart(syscall.SIGKILL)
			p.Expect(p.setting("appendonly")).To(Equal(appendonly))
			p.Expect(p.keys()).To(BeEquivalentTo(keys), "after round %d", round)
			p.Expect(p.ready()).To(Succeed())
		}
	})
}

func TestAFailedSnapshotKeepsTheLog(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.start()
		p.fill("k", 10)
		p.configure("appendonly: no")
		p.restart(syscall.SIGKILL)
		// No snapshot can be renamed over a folder.
		p.Expect(os.Mkdir(p.path("data/dump.rdb"), 0o700)).To(Succeed())
		p.Expect(p.ready()).To(Succeed())
		p.Eventually(p.info).WithArguments("rdb_last_bgsave_status").Should(Equal("err"))
		p.Expect(p.ready()).To(Succeed())
		p.Expect(p.setting("appendonly")).To(Equal("yes"))

		p.Expect(os.Remove(p.path("data/dump.rdb"))).To(Succeed())
		p.awaitMode("rdb")
		p.restart(syscall.SIGKILL)
		p.Expect(p.keys()).To(BeEquivalentTo(10))
	})
}

func TestASnapshotPutOnANewVolumeIsLoaded(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		source, p := newPod(), newPod()
		source.start()
		source.fill("k", 10)
		source.signal(syscall.SIGTERM)
		p.Expect(os.Rename(source.path("data/dump.rdb"), p.path("data/dump.rdb"))).To(Succeed())
		p.start()
		p.awaitMode("aof")
		p.fill("more", 5)
		p.restart(syscall.SIGKILL)
		p.Expect(p.keys()).To(BeEquivalentTo(15))
	})
}

func TestALogTurnedOffByHandIsTurnedBackOn(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.start()
		p.must("CONFIG", "SET", "appendonly", "no")
		p.Expect(p.ready()).To(Succeed())
		p.Expect(p.setting("appendonly")).To(Equal("yes"))
	})
}

func TestAnEphemeralMemberComesBackEmpty(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		primary, p := newPod(), newPod()
		primary.start()
		primary.fill("k", 10)
		p.spec.Ephemeral = true
		for range 2 {
			p.follow(primary)
			p.Expect(p.keys()).To(BeEquivalentTo(10))
			p.lone = "cache-0"
			p.restart(syscall.SIGKILL)
			p.Expect(p.keys()).To(BeZero())
			p.Expect(p.ready()).To(Succeed())
			p.signal(syscall.SIGTERM)
		}
	})
}

func TestALoadingServerIsAliveButNotReady(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.configure("appendonly: no")
		p.start()
		p.fill("k", 100_000)
		p.signal(syscall.SIGTERM)
		p.configure("{appendonly: no, key-load-delay: 1000, loading-process-events-interval-bytes: 1024}")
		p.launch()
		p.Eventually(p.info).WithArguments("loading").Should(Equal("1"))
		p.Expect(p.alive()).To(Succeed())
		p.Expect(p.ready()).To(MatchError(ContainSubstring("loading")))
	})
}

// beginPreStop returns once the hook has looked at the server twice, and so has chosen to wait.
func beginPreStop(p *standInPod) <-chan error {
	p.must("CONFIG", "RESETSTAT")
	done := make(chan error, 1)
	go func() { done <- p.preStop() }()
	p.Eventually(func() (int, error) {
		stats, err := p.do("INFO", "commandstats").Text()
		_, calls, _ := strings.Cut(stats, "cmdstat_ping:calls=")
		calls, _, _ = strings.Cut(calls, ",")
		pings, _ := strconv.Atoi(calls)
		return pings, err
	}).Should(BeNumerically(">", 2))
	p.Expect(done).NotTo(Receive())
	return done
}

func TestPreStopHoldsAPrimaryUntilItHasHandedOver(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		primary, replica := newPod(), newPod()
		primary.start()
		waits := func(p *standInPod) bool {
			p.must("CONFIG", "RESETSTAT")
			p.Expect(p.preStop()).To(Succeed())
			return strings.Contains(p.must("INFO", "commandstats").(string), "cmdstat_ping")
		}
		primary.Expect(waits(primary)).To(BeFalse(), "a primary without replicas")
		replica.configure("appendonly: no")
		replica.follow(primary)
		replica.Expect(waits(replica)).To(BeFalse(), "a replica")

		done := beginPreStop(primary)
		primary.must("CLIENT", "KILL", "TYPE", "normal")
		primary.Eventually(primary.info).WithArguments("slave0").Should(ContainSubstring("state=online"))
		primary.must("FAILOVER", "TO", "127.0.0.1", replica.port)
		primary.Eventually(done).Should(Receive(Succeed()))
		replica.Expect(replica.info("role")).To(Equal("master"))
	})
}

func TestPreStopHoldsAReplicaThatOthersFollowThrough(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		primary, relay, last := newPod(), newPod(), newPod()
		primary.start()
		relay.configure("appendonly: no")
		relay.follow(primary)
		last.follow(relay)

		done := beginPreStop(relay)
		last.must("REPLICAOF", "127.0.0.1", primary.port)
		relay.Eventually(done).Should(Receive(Succeed()))
	})
}

func TestAMemberTellsWhetherItLastStoppedAsAReplica(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.lone = ""
		p.start()
		steppedDownAfter := func(role ...any) bool {
			p.must(append([]any{"REPLICAOF"}, role...)...)
			p.Expect(p.preStop()).To(Succeed())
			p.restart(syscall.SIGTERM)
			return parseInfo(fmt.Sprint(p.must("INFO"))).server(engine.Endpoints{}).SteppedDown
		}
		p.Expect(steppedDownAfter("127.0.0.1", 1)).To(BeTrue())
		p.Expect(steppedDownAfter("127.0.0.1", 0)).To(BeTrue(), "a parked server has nothing new to tell")
		p.Expect(steppedDownAfter("NO", "ONE")).To(BeFalse())
	})
}

// newRestingReplica returns a replica of ten keys whose preStop hook has run.
func newRestingReplica(newPod func() *standInPod) (primary, replica *standInPod) {
	primary, replica = newPod(), newPod()
	primary.start()
	primary.fill("k", 5)
	replica.follow(primary) // which leaves it a snapshot of these alone
	primary.fill("more", 5)
	replica.Eventually(replica.keys).Should(BeEquivalentTo(10))
	replica.Expect(replica.preStop()).To(Succeed())
	return primary, replica
}

func TestAReplicaThatStopsInOrderCopiesOnlyWhatItMissedAndIsReadyOnceItHasALog(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		primary, p := newRestingReplica(newPod)
		p.signal(syscall.SIGTERM)
		primary.fill("missed", 5)

		p.configure("rdb-key-save-delay: 2000000000")
		p.start()
		p.must("REPLICAOF", "127.0.0.1", primary.port)
		p.Eventually(p.ready).Should(MatchError(ContainSubstring("writing its append-only file")))
		p.signal(syscall.SIGKILL)

		p.configure("{}")
		p.follow(primary)
		p.Expect(primary.info("sync_full")).To(Equal("1"))
		primary.fill("logged", 5)
		p.Eventually(p.keys).Should(BeEquivalentTo(20))
		p.restart(syscall.SIGKILL)
		p.Expect(p.keys()).To(BeEquivalentTo(20))
	})
}

func TestAReplicaThatDiesBeforeItsLastSaveStartsFromItsLog(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		primary, p := newRestingReplica(newPod)
		p.restart(syscall.SIGKILL)
		p.Expect(p.keys()).To(BeEquivalentTo(10))

		p.must("SAVE")
		p.must("REPLICAOF", "NO", "ONE")
		p.fill("later", 5)
		p.restart(syscall.SIGKILL)
		primary.Expect(p.keys()).To(BeEquivalentTo(15), "a later snapshot is not taken for the last")
	})
}

func TestPreStopWaitsForTheFirstLog(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.configure("appendonly: no")
		p.start()
		p.fill("k", 1)
		p.must("CONFIG", "SET", "rdb-key-save-delay", 2_000_000_000, "appendonly", "yes")
		done := beginPreStop(p)
		p.must("CONFIG", "SET", "appendonly", "no")
		p.Eventually(done).Should(Receive(Succeed()))
	})
}

func TestPreStopGivesUpWhenNobodyHandsOver(t *testing.T) {
	t.Parallel()
	primary, replica := newStandInPod(t, Valkey, "dash"), newStandInPod(t, Valkey, "dash")
	primary.start()
	replica.follow(primary)
	primary.Eventually(beginPreStop(primary)).Should(Receive(Succeed()))
	primary.Expect(primary.info("connected_slaves")).To(Equal("1"))
}

// The kubelet rewrites $$ and $(NAME) in commands and probes, and the stand-in pod does not.
func TestScriptsHoldNothingThatTheKubeletExpands(t *testing.T) {
	g := NewWithT(t)
	files, err := scripts.ReadDir("scripts")
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		script := Valkey.script(strings.TrimSuffix(file.Name(), ".sh")).Command[2]
		g.Expect(script).NotTo(MatchRegexp(`\$\$|\$\([\w.-]+\)|(?m)^#`), file.Name())
	}
}
