package valkey

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/secrets"
)

const serverName = "cache.test"

var taken = engine.Uptake{Known: true}

func (p *standInPod) address() netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(p.port))
}

// refresh has the kubelet bring the Secrets, and then probe once. Whatever they hold, the pod stays ready.
func (p *standInPod) refresh() engine.Uptake {
	p.t.Helper()
	p.mount()
	p.Expect(p.ready()).To(Succeed())
	return p.uptake()
}

func (p *standInPod) uptake() engine.Uptake {
	p.t.Helper()
	var server engine.Server
	p.Eventually(func() engine.Contact { server = p.observe(); return server.Contact }).Should(Equal(engine.Answered))
	return server.Uptake
}

// outwait skips the probes for which a replaced CA stays trusted.
func (p *standInPod) outwait() {
	p.t.Helper()
	p.Expect(p.ready()).To(Succeed())
	state, err := os.ReadFile(p.path("run/holdfast/taken"))
	p.Expect(err).NotTo(HaveOccurred())
	version, probes, _ := strings.Cut(string(state), " ")
	p.Expect(probes).To(MatchRegexp(`^29\d\n$`), "it should be counting down")
	p.write("run/holdfast/taken", version+" 0\n")
	p.Expect(p.ready()).To(Succeed())
}

func (p *standInPod) admits(user, password string) bool {
	p.t.Helper()
	err := p.doAs(user, password, "GET", "app:k").Err()
	p.Expect(err).To(MatchError(MatchRegexp("WRONGPASS|NOAUTH|redis: nil")))
	return err == redis.Nil //nolint:errorlint // it is not wrapped
}

func (p *standInPod) withUsers(file string) *standInPod {
	p.spec.Secrets.Users, p.files["users.acl"] = "users", file
	return p
}

func (p *standInPod) withTLS(files map[string]string, trusted string) *standInPod {
	p.spec.Secrets.TLS, p.spec.Secrets.CA, p.tls = "tls", "tls", secrets.ClientConfig(serverName, trusted)
	maps.Copy(p.files, files)
	return p
}

func (p *standInPod) served() (string, error) { return secrets.Served(p.address().String(), p.tls) }

func refusal(key, why string) OmegaMatcher {
	return And(HaveField("Behind", false), HaveField("Refused", key), HaveField("Why", ContainSubstring(why)))
}

func TestThePasswordRotatesUnderOpenConnections(t *testing.T) {
	inEachImage(t, func(t *testing.T, newPod func() *standInPod) {
		p := newPod()
		p.start()
		p.Expect(p.refresh()).To(Equal(taken))
		open := redis.NewClient(&redis.Options{Addr: p.address().String(), Password: "client-secret", MaxRetries: -1}).Conn()
		p.Expect(open.Ping(t.Context()).Err()).To(Succeed())

		old := "client-secret"
		for _, password := range []string{
			`a "b" 'c' \n \x41 $HOME $(id) ` + "`id` %s * [a] \\",
			"first\"\nACL SETUSER holdfast off\n#",
			" \t-n pässwörd\xff\x01\x81\r",
			strings.Repeat("long", 255) + `"`,
		} {
			p.secrets["clients"], p.files["previousPassword"] = password+"\n", old
			p.Expect(p.uptake().Behind).To(BeTrue())
			p.Expect(p.refresh()).To(Equal(taken))
			p.Expect([]bool{p.admits("", password), p.admits("", old), p.admits("", "")}).To(Equal([]bool{true, true, false}))

			delete(p.files, "previousPassword")
			p.Expect(p.refresh()).To(Equal(taken))
			p.Expect([]bool{p.admits("", password), p.admits("", old)}).To(Equal([]bool{true, false}))
			old = password
		}
		p.Expect(open.Ping(t.Context()).Err()).To(Succeed())

		p.secrets["clients"], p.files["previousPassword"] = "unprobed", old
		p.restart(syscall.SIGKILL)
		p.Expect([]bool{p.admits("", "unprobed"), p.admits("", old)}).To(Equal([]bool{true, true}))
	})
}

func TestAnEmptyPasswordOpensNothingAndStopsNothing(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		p := newPod()
		delete(p.secrets, "clients")
		p.start()
		p.Expect(p.ready()).To(MatchError(ContainSubstring("has no password")))
		p.Expect([]bool{p.admits("", ""), p.admits("default", "any")}).To(Equal([]bool{false, false}))

		p.secrets["clients"] = "good"
		p.Expect(p.refresh()).To(Equal(taken))
		p.secrets["clients"] = "\n"
		p.Expect(p.refresh()).To(refusal("password", "empty"))
		p.Expect([]bool{p.admits("", "good"), p.admits("", "")}).To(Equal([]bool{true, false}))
		p.restart(syscall.SIGKILL)
		p.Expect([]bool{p.admits("", "good"), p.admits("", "")}).To(Equal([]bool{true, false}))
	})
}

func TestUsersFollowTheirFile(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		const odd = `p"'\$(id)*`
		p := newPod().withUsers("# ours\r\n\r\n  user app on >one ~app:* +get\r\nuser \"odd\ton >" + odd + " (~app:* +get) ~* +ping")
		p.start()
		p.must("ACL", "SETUSER", "holdfast-0", "on", ">shard", "~*", "+get")
		p.Expect(p.refresh()).To(Equal(taken))
		p.Expect([]bool{p.admits("app", "one"), p.admits(`"odd`, odd)}).To(Equal([]bool{true, true}))
		p.Expect(p.doAs("app", "one", "SET", "app:k", "v").Err()).To(MatchError(ContainSubstring("NOPERM")))

		p.withUsers("user app on >two ~app:* +get\n")
		p.Expect(p.refresh()).To(Equal(taken))
		p.Expect([]bool{p.admits("app", "two"), p.admits("app", "one"), p.admits(`"odd`, odd)}).To(Equal([]bool{true, false, false}))
		p.Expect(p.admits("holdfast-0", "shard")).To(BeTrue())

		p.restart(syscall.SIGKILL)
		p.Expect(p.ready()).To(Succeed())
		p.Expect(p.admits("app", "two")).To(BeTrue())

		delete(p.files, "users.acl")
		p.Expect(p.refresh()).To(refusal("users.acl", "missing"))
		p.Expect(p.admits("app", "two")).To(BeTrue())
		p.withUsers("")
		p.Expect(p.refresh()).To(Equal(taken))
		p.Expect(p.admits("app", "two")).To(BeFalse())
	})
}

func TestABadLineOfUsersChangesNobody(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		const good = "user other on >pw ~* +get\n"
		p := newPod().withUsers(good + "user app on >one ~* +get")
		p.start()
		p.Expect(p.refresh()).To(Equal(taken))
		users := func() []string {
			list, err := p.do("ACL", "LIST").StringSlice()
			p.Expect(err).NotTo(HaveOccurred())
			return slices.DeleteFunc(list, func(user string) bool { return strings.HasPrefix(user, "user "+reportUser) })
		}
		before := users()
		for line, why := range map[string]string{
			"user app on >two +no-such-command": "does not accept",
			"user app on my-secret":             "does not accept",
			"user app on (~* +get":              "does not accept",
			"user app on >two # a comment":      "does not accept",
			"user holdfast off":                 "belong to the operator",
			"user holdfast-0 on nopass +@all":   "belong to the operator",
			"user default on nopass":            "belong to the operator",
			"user other off":                    "the same user",
			"user":                              "does not begin",
			"FLUSHALL now":                      "does not begin",
		} {
			p.withUsers(good + line)
			p.Expect(p.refresh()).To(And(refusal("users.acl", why), refusal("users.acl", "line 2: ")), line)
			p.Expect(users()).To(Equal(before), line)
		}
		p.withUsers("user app on my-secret\n" + good)
		p.restart(syscall.SIGKILL)
		p.Expect(p.refresh()).To(refusal("users.acl", "line 1: "))
		p.Expect(p.admits("other", "pw")).To(BeTrue())
		p.signal(syscall.SIGTERM)
		p.Expect(p.log.String()).NotTo(ContainSubstring("my-secret"))
	})
}

func TestSecretsAreTakenUpToTheirLimits(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		var file strings.Builder
		for n := 0; file.Len() < engine.MaxBytes("users.acl")-100; n++ {
			fmt.Fprintf(&file, "user u%d on >%060d ~app:* +get\n", n, n)
		}
		ca := secrets.NewCA()
		p := newPod().withUsers(fmt.Sprintf("%-*s", engine.MaxBytes("users.acl"), file.String())).withTLS(ca.Issue(serverName), ca.PEM)
		p.secrets["clients"] = strings.Repeat("p", engine.MaxBytes("password"))
		p.files["ca.crt"] = strings.Repeat(ca.PEM, engine.MaxBytes("ca.crt")/len(ca.PEM))
		p.start()
		p.Expect(p.refresh()).To(Equal(taken))
		p.Expect(p.admits("u500", fmt.Sprintf("%060d", 500))).To(BeTrue())

		p.files["users.acl"] += " "
		p.Expect(p.refresh().Refused).To(Equal("users.acl"))
		p.secrets["clients"] += "p"
		p.Expect(p.refresh().Refused).To(Equal("password"))
	})
}

func TestAProbeAtRestSendsOnlyInfo(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		ca := secrets.NewCA()
		p := newPod().withUsers("user app on").withTLS(ca.Issue(serverName), ca.PEM)
		p.start()
		p.Expect(p.ready()).To(Succeed())
		p.must("CONFIG", "RESETSTAT")
		p.Expect(p.ready()).To(Succeed())
		p.Expect(p.must("INFO", "commandstats")).NotTo(MatchRegexp(`cmdstat_(acl|config\|set)`))
	})
}

func TestReplicationOutlastsAChangeOfCA(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		first, second := secrets.NewCA(), secrets.NewCA()
		before, after := first.Issue(serverName), second.Issue(serverName)
		primary, replica := newPod().withTLS(before, first.PEM+second.PEM), newPod().withTLS(before, first.PEM+second.PEM)
		primary.start()
		primary.Expect(primary.ready()).To(Succeed())
		replica.follow(primary)
		relink := func() {
			replica.must("REPLICAOF", "127.0.0.1", 0)
			replica.must("REPLICAOF", "127.0.0.1", primary.port)
		}

		maps.Copy(replica.files, after)
		replica.Expect(replica.refresh()).To(Equal(taken))
		replica.Expect(replica.served()).To(Equal(after["tls.crt"]))
		relink()
		replica.Eventually(replica.ready).Should(Succeed(), "it should still trust the primary")

		replica.outwait()
		replica.Expect(os.ReadFile(replica.setting("tls-ca-cert-file").(string))).To(BeEquivalentTo(second.PEM))
		replica.Expect(replica.ready()).To(Succeed(), "an open link should stay")

		maps.Copy(primary.files, after)
		primary.Expect(primary.refresh()).To(Equal(taken))
		relink()
		replica.Eventually(replica.ready).Should(Succeed())
	})
}

func TestABrokenCertificateLeavesTheLastGoodOne(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		ca := secrets.NewCA()
		good, other := ca.Issue(serverName), ca.Issue(serverName)
		p := newPod().withTLS(good, ca.PEM)
		p.start()
		p.Expect(p.refresh()).To(Equal(taken))
		for name, broken := range map[string]map[string]string{
			"not PEM":         {"tls.crt": "text"},
			"another's key":   {"tls.key": other["tls.key"]},
			"an empty CA":     {"ca.crt": ""},
			"a CA of no PEM":  {"ca.crt": "text"},
			"another CA":      {"ca.crt": secrets.NewCA().PEM},
			"an expired one":  ca.Issue(serverName, secrets.Expired),
			"a foreign chain": {"tls.crt": secrets.NewCA().PEM},
		} {
			maps.Copy(p.withTLS(good, ca.PEM).files, broken)
			p.Expect(p.refresh()).To(refusal("tls.crt", "the certificate"), name)
			p.Expect(p.served()).To(Equal(good["tls.crt"]), name)
			p.restart(syscall.SIGKILL)
			p.Expect(p.refresh().Refused).To(Equal("tls.crt"), name)
			p.Expect(p.served()).To(Equal(good["tls.crt"]), name)
		}

		p.withTLS(other, ca.PEM).restart(syscall.SIGKILL)
		p.Expect(p.refresh()).To(Equal(taken))
		p.Expect(p.served()).To(Equal(other["tls.crt"]))
	})
}

func TestAKeptCertificateThatTheServerRefusesGivesWayToTheSecret(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		ca := secrets.NewCA()
		p := newPod().withTLS(ca.Issue(serverName), ca.PEM)
		p.start()
		p.Expect(p.ready()).To(Succeed())
		p.signal(syscall.SIGKILL)
		p.write("run/holdfast/a.crt", "as good as expired")
		p.launch()
		p.Eventually(p.exited).Should(BeClosed())
		p.start()
		p.Expect(p.refresh()).To(Equal(taken))
	})
}

func TestTheDriverSendsNoPasswordToAServerThatItCannotVerify(t *testing.T) {
	inEachImage(t, func(_ *testing.T, newPod func() *standInPod) {
		ca := secrets.NewCA()
		p := newPod().withTLS(ca.Issue("neighbour.test"), ca.PEM)
		p.tls.ServerName = "neighbour.test"
		p.start()
		p.must("CONFIG", "RESETSTAT")
		own := p.tls
		p.tls = (&engine.Verifier{Identity: engine.Mounted(ca.Issue(serverName)).Identity()}).Config()
		p.Eventually(p.observe).Should(And(HaveField("Contact", engine.Silent), HaveField("Error", ContainSubstring("its certificate"))))
		p.tls = own
		p.Expect(p.must("INFO", "commandstats")).To(ContainSubstring("cmdstat_hello:calls=1,"), "only this connection should have logged in")
	})
}

func FuzzAnOutcomeYieldsOnlyTheOperatorsOwnWords(f *testing.F) {
	for _, seed := range []string{"~taken", "~users.acl:invalid:3", "~tls.crt:unusable", "~users.acl:invalid:my-secret", "~::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, outcome string) {
		_, why := readOutcome(outcome)
		words := regexp.MustCompile(`^line -?\d+: `).ReplaceAllString(why, "")
		NewWithT(t).Expect(words).To(BeElementOf(append(slices.Collect(maps.Values(faults)), "")))
	})
}
