package valkey_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/engine/valkey"
	"holdfast.dev/holdfast/tests/servers"
)

const relay engine.ID = "relay"

// move is an origin, and a group that has been told of it.
type move struct {
	*WithT
	*servers.Group
	t   *testing.T
	old *servers.Outside
}

func newMove(t *testing.T, from, to string, lines ...string) move {
	t.Helper()
	t.Parallel()
	m := move{WithT: NewWithT(t), Group: servers.NewGroup(t, to, true, nil), t: t, old: servers.StartOutside(t, from, lines...)}
	m.SetDefaultEventuallyTimeout(servers.Patience)
	m.Endpoints.Origin = &engine.OriginEndpoint{Host: m.old.Host, Password: servers.OutsidePassword}
	m.Start(relay, false)
	return m
}

func (m move) origin() engine.Origin {
	return valkey.Driver{}.ObserveOrigin(m.t.Context(), m.Endpoints)
}

func (m move) write(key string) {
	m.Expect(m.old.Client.Set(m.t.Context(), key, "", 0).Err()).To(Succeed())
}

func (m move) awaitCopy(id engine.ID, keys int64) {
	m.t.Helper()
	m.Eventually(m.Observe).WithArguments(id).Should(And(HaveField("Linked", true), HaveField("Keys", keys)))
}

func (m move) link(id engine.ID, keys int64) {
	m.t.Helper()
	m.Expect(m.Do(engine.OpenTap{Member: id})).To(Succeed())
	m.Expect(m.Observe(id).Tap).To(Equal(engine.Open))
	m.awaitCopy(id, keys)
	m.Expect(m.Do(engine.LatchTap{Member: id})).To(Succeed())
	m.Expect(m.Observe(id).Tap).To(Equal(engine.Latched))
}

func TestAMoveTakesOneFullSyncOfEachMemberFromTheFirstLinkToThePromotion(t *testing.T) {
	for name, pair := range map[string][2]string{
		"Valkey":              {"valkey-server", "valkey-server"},
		"Redis":               {"redis-server", "redis-server"},
		"Redis 7.2 to Valkey": {servers.OldRedis(t), "valkey-server"},
		"Redis 7.2 to Redis":  {servers.OldRedis(t), "redis-server"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t, pair[0], pair[1])
			m.write("before")
			m.Expect(m.origin()).To(And(HaveField("Error", ""), HaveField("Unreadable", BeEmpty()), HaveField("Keys", int64(1))))
			m.link(relay, 1)
			m.Start(replica, false)
			m.Expect(m.Do(engine.Follow{Member: replica, Primary: relay})).To(Succeed())
			m.awaitCopy(replica, 1)
			m.write("through the latched link")
			m.awaitCopy(replica, 2)
			m.Eventually(m.Observe).WithArguments(relay).Should(And(HaveField("Followers", ConsistOf(replica)), HaveField("History", m.origin().History)))

			// The two change places, as in a roll.
			m.link(replica, 2)
			m.Expect(m.Do(engine.Follow{Member: relay, Primary: replica})).To(Succeed())
			m.write("through the other member")
			m.awaitCopy(relay, 3)

			m.Expect(m.Do(engine.Promote{Member: replica, Process: m.Observe(replica).Process})).To(Succeed())
			m.Expect(m.Client(replica).Set(t.Context(), "own", "", 0).Err()).To(Succeed())
			m.awaitCopy(relay, 4)
			m.Expect([]engine.Server{m.Observe(relay), m.Observe(replica)}).To(HaveEach(HaveField("Tap", engine.NoTap)))

			m.Eventually(m.Observe).WithArguments(replica).Should(HaveField("Followers", ConsistOf(relay)))
			// Only with the operator's login can it follow again.
			m.Expect(m.Do(engine.Handover{From: replica, To: relay})).To(Succeed())
			m.awaitCopy(replica, 4)
			m.Expect(m.old.Counter("sync_full")).To(Equal(1))
			m.Expect(servers.Counter(t, m.Client(replica), "sync_full")).To(BeZero())
		})
	}
}

func TestALatchedLinkDoesNotCopyAnOriginThatIsBackEmpty(t *testing.T) {
	for name, password := range map[string]engine.Password{"with a password": servers.OutsidePassword, "with none": ""} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			if password == "" {
				lines = []string{`requirepass ""`, "protected-mode no"}
			}
			m := newMove(t, "valkey-server", "valkey-server", lines...)
			m.Endpoints.Origin.Password = password
			m.write("kept")
			m.link(relay, 1)

			m.old.Kill()
			m.Expect(m.origin()).To(And(HaveField("Error", ContainSubstring("connection refused")), HaveField("Lasting", false)))
			m.old.Start()

			m.Eventually(m.old.Counter).WithArguments("acl_access_denied_auth").Should(BeNumerically(">", 1))
			m.Expect(m.Observe(relay)).To(And(HaveField("Linked", false), HaveField("Keys", int64(1))))
		})
	}
}

func TestAnotherHostOrPasswordMakesALinkStale(t *testing.T) {
	m := newMove(t, "valkey-server", "valkey-server", "user mover on >its-own +psync +replconf +ping +info")
	m.Expect(m.Do(engine.OpenTap{Member: relay})).To(Succeed())

	m.Endpoints.Origin.Username, m.Endpoints.Origin.Password = "mover", "its-own"
	m.Expect(m.Observe(relay).Tap).To(Equal(engine.StaleTap))
	m.Expect(m.origin().Error).To(BeEmpty())
	m.link(relay, 0)

	m.Endpoints.Origin.Port = 6380
	m.Expect(m.Observe(relay).Tap).To(Equal(engine.StaleTap))
}

func TestAPrimaryIsNeverPointedAtAnOrigin(t *testing.T) {
	m := newMove(t, "valkey-server", "valkey-server")
	m.Start(primary, true)

	m.Expect(m.Do(engine.OpenTap{Member: primary})).To(MatchError(ContainSubstring("writes of its own")))
}

func TestAnOriginThatCannotBeFollowedSaysWhy(t *testing.T) {
	for name, test := range map[string]struct {
		lines    []string
		password engine.Password
		says     string
		lasting  bool
	}{
		"a wrong password": {password: "mistaken", says: "WRONGPASS", lasting: true},
		"no password":      {says: "NOAUTH", lasting: true},
		"cluster mode":     {lines: []string{"cluster-enabled yes"}, password: servers.OutsidePassword, says: "cluster mode", lasting: true},
		"a lost replica":   {lines: []string{"replicaof 127.0.0.1 0"}, password: servers.OutsidePassword, says: "no primary"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMove(t, "valkey-server", "valkey-server", test.lines...)
			m.Endpoints.Origin.Password = test.password

			m.Expect(m.origin()).To(And(HaveField("Error", And(ContainSubstring(test.says), Not(ContainSubstring("mistaken")))), HaveField("Lasting", test.lasting)))
		})
	}
}

func TestASnapshotThatIsSaidToBeUnreadableIs(t *testing.T) {
	m := newMove(t, "redis-server", "valkey-server")
	m.write("key")
	m.Expect(m.origin().Unreadable).To(HaveKeyWithValue(relay, MatchRegexp(`it is Redis 8\.8, .* the Valkey 9\.1 of relay cannot load`)))

	m.Expect(m.Do(engine.OpenTap{Member: relay})).To(Succeed())

	m.Eventually(m.old.Counter).WithArguments("sync_full").Should(BeNumerically(">", 1))
	m.Expect(m.Observe(relay)).To(And(HaveField("Linked", false), HaveField("Keys", BeZero())))
}

func TestValkeyMayBeToldToTryASnapshotOfANewerRedis(t *testing.T) {
	m := newMove(t, "redis-server", "valkey-server")
	m.write("key")
	relaxed := m.Endpoints.Members[relay]
	relaxed.Config.Settings = map[string][]string{"rdb-version-check": {"relaxed"}}
	m.Endpoints.Members[relay] = relaxed
	m.Expect(m.Do(engine.Configure{Member: relay, Settings: relaxed.Config.Settings})).To(Succeed())

	m.Expect(m.origin().Unreadable).To(BeEmpty())
	m.link(relay, 1)
}
