package sim

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/servers"
)

// The contract is all that the simulator assumes about a server. It is run against the model and against real ones.

const a, b, c engine.ID = "a", "b", "c"

var contract = []struct {
	name        string
	persistence Persistence
	check       func(*subject)
}{
	{"a server starts parked and refuses writes", Journal, func(s *subject) {
		s.start(a, false)
		s.comesTo(a, "Primary", false, "Upstream", engine.ID(""), "Linked", false, "Streamed", false, "Offset", int64(0), "Journaled", true)
		s.Expect(s.write(a)).To(BeFalse())
	}},
	{"a lone server starts as a primary, with its data", Journal, func(s *subject) {
		s.start(a, true)
		s.Expect(s.write(a)).To(BeTrue())
		s.kill(a)
		s.comesTo(a, "Contact", engine.Down)
		s.start(a, true)
		s.comesTo(a, "Primary", true, "Keys", int64(1))
	}},
	{"a replica takes the history of its primary, which lists it", Journal, func(s *subject) {
		s.form(b)
		s.comesTo(b, "Streamed", true, "History", s.observe(a).History, "Offset", BeNumerically(">", 0))
	}},
	{"a replica sees at once that its primary has died, and keeps its data", Journal, func(s *subject) {
		s.form(b)
		s.kill(a)
		s.comesTo(b, "Linked", false, "Streamed", true, "Upstream", a, "Keys", int64(1))
	}},
	{"a replica of a silent primary stays linked and counts the silence", Journal, func(s *subject) {
		s.form(b)
		s.silence(a)
		s.comesTo(b, "Linked", true, "Silence", BeNumerically(">=", 2*time.Second))
	}},
	{"a primary that is back empty is no source until it is promoted", Ephemeral, func(s *subject) {
		s.form(b)
		s.kill(a)
		s.start(a, false)
		s.comesTo(b, "Linked", false, "Silence", BeNumerically(">=", 3*time.Second), "Keys", int64(1))
		s.promote(a)
		s.comesTo(b, "Linked", true, "Keys", int64(0))
	}},
	{"a journal keeps the data and loses the history", Journal, func(s *subject) {
		s.form(b)
		history := s.observe(a).History
		s.kill(a)
		s.start(a, false)
		s.comesTo(a, "Keys", int64(1), "Streamed", false, "History", Not(Equal(history)))
	}},
	{"a snapshot keeps the history, as of the last clean stop", Snapshots, func(s *subject) {
		s.form(b)
		before := s.observe(a)
		s.stop(a)
		s.start(a, false)
		s.comesTo(a, "Keys", int64(1), "History", before.History, "Offset", BeNumerically(">=", before.Offset), "Journaled", false)
		s.promote(a)
		s.Expect(s.write(a)).To(BeTrue())
		s.kill(a)
		s.start(a, false)
		s.comesTo(a, "Keys", int64(1), "History", before.History)
	}},
	{"a primary that is stopped lets its replicas catch up", Journal, func(s *subject) {
		s.form(b)
		s.Expect(s.write(a)).To(BeTrue())
		s.stop(a)
		s.comesTo(b, "Keys", int64(2))
	}},
	{"a server that has restarted since it was chosen is not promoted", Ephemeral, func(s *subject) {
		s.start(a, false)
		chosen := s.observe(a).Process
		s.kill(a)
		s.start(a, false)
		s.Expect(s.do(engine.Promote{Member: a, Process: chosen})).NotTo(Succeed())
		s.comesTo(a, "Primary", false)
	}},
	{"a handover swaps the roles, and the others follow through the old primary", Journal, func(s *subject) {
		s.form(b, c)
		s.Expect(s.write(a)).To(BeTrue())
		s.Expect(s.do(engine.Handover{From: a, To: b})).To(Succeed())
		s.Expect(s.do(engine.Handover{From: a, To: b})).To(Succeed(), "it is safe to repeat")
		s.Expect(s.write(b)).To(BeTrue())
		s.Expect(s.write(a)).To(BeFalse())
		s.comesTo(a, "Upstream", b, "Linked", true, "Keys", int64(3))
		s.comesTo(c, "Upstream", a, "Keys", int64(3))
		s.comesTo(b, "Followers", ConsistOf(a))
	}},
	{"a fenced primary stops taking writes when its replicas fall silent", Journal, func(s *subject) {
		s.form(b)
		s.Expect(s.do(engine.Fence{Member: a, On: true})).To(Succeed())
		s.Expect(s.do(engine.Fence{Member: b, On: true})).To(Succeed())
		s.comesTo(b, "Fenced", true, "Isolated", false)
		s.comesTo(a, "Fenced", true, "Isolated", false)
		s.silence(b)
		s.comesTo(a, "Isolated", true, "Followers", ConsistOf(b))
		s.Expect(s.write(a)).To(BeFalse())
		s.Expect(s.do(engine.Fence{Member: a})).To(Succeed())
		s.Expect(s.write(a)).To(BeTrue())
	}},
	{"a server takes settings and their stamp together or not at all, and forgets both when it restarts", Ephemeral, func(s *subject) {
		s.start(a, true)
		fromFile := s.observe(a).Stamp
		s.Expect(fromFile).NotTo(BeEmpty())
		s.Expect(s.do(engine.Configure{Member: a, Stamp: "1", Settings: map[string][]string{"hz": {"20"}}})).To(Succeed())
		s.comesTo(a, "Stamp", engine.Stamp("1"))
		s.Expect(s.do(engine.Configure{Member: a, Stamp: "2", Settings: map[string][]string{"hz": {"20 crashes"}}})).To(MatchError(engine.ErrRefused))
		s.comesTo(a, "Stamp", engine.Stamp("1"), "Memory", BeNumerically(">", 0))
		s.kill(a)
		s.start(a, true)
		s.comesTo(a, "Stamp", fromFile)
	}},
	{"a deposed primary keeps its place when parked, and loses its own writes when it follows", Journal, func(s *subject) {
		s.form(b)
		s.promote(b)
		s.Expect(s.write(a)).To(BeTrue())
		before := s.observe(a)
		s.Expect(s.do(engine.Follow{Member: a})).To(Succeed())
		s.comesTo(a, "Primary", false, "Streamed", false, "History", before.History, "Keys", int64(2))
		s.Expect(s.do(engine.Follow{Member: a, Primary: b})).To(Succeed())
		s.comesTo(a, "Linked", true, "Keys", int64(1))
	}},
}

func TestTheModelAndRealServersKeepOneContract(t *testing.T) {
	for _, clause := range contract {
		t.Run("model/"+clause.name, func(t *testing.T) {
			clause.check(&subject{NewWithT(t), newModel(clause.persistence)})
		})
		for program := range servers.Programs {
			t.Run(program+"/"+clause.name, func(t *testing.T) {
				t.Parallel()
				group := servers.NewGroup(t, program, clause.persistence == Ephemeral, settingsFor(clause.persistence))
				clause.check(&subject{NewWithT(t), &realServers{t: t, group: group, ephemeral: clause.persistence == Ephemeral}})
			})
		}
	}
}

func settingsFor(persistence Persistence) map[string]string {
	return map[Persistence]map[string]string{Snapshots: {"appendonly": "false"}}[persistence]
}

type backend interface {
	start(id engine.ID, lone bool)
	kill(id engine.ID)
	stop(id engine.ID)
	silence(id engine.ID)
	write(id engine.ID) bool
	do(op engine.Op) error
	observe(id engine.ID) engine.Server
}

type subject struct {
	*WithT
	backend
}

const poll = 50 * time.Millisecond

// haveFields takes pairs of name and value or matcher.
func haveFields(fields []any) types.GomegaMatcher {
	var all []types.GomegaMatcher
	for i := 0; i < len(fields); i += 2 {
		all = append(all, HaveField(fields[i].(string), fields[i+1]))
	}
	return And(all...)
}

// comesTo waits until a server has all of the fields.
func (s *subject) comesTo(id engine.ID, fields ...any) {
	s.Eventually(s.observe, servers.Patience, poll).WithOffset(1).WithArguments(id).Should(haveFields(fields))
}

func (s *subject) promote(id engine.ID) {
	s.Expect(s.do(engine.Promote{Member: id, Process: s.observe(id).Process})).To(Succeed())
}

// form starts the primary a and its replicas, which all hold one key.
func (s *subject) form(replicas ...engine.ID) {
	const primary = a
	s.start(primary, false)
	s.promote(primary)
	for _, id := range replicas {
		s.start(id, false)
		s.Expect(s.do(engine.Follow{Member: id, Primary: primary})).To(Succeed())
		s.comesTo(id, "Linked", true)
		s.comesTo(primary, "Followers", ContainElement(id))
	}
	s.Expect(s.write(primary)).To(BeTrue())
	for _, id := range replicas {
		s.comesTo(id, "Keys", int64(1))
	}
}

type model struct {
	database
	mode mode
}

func newModel(persistence Persistence) *model {
	m := &model{database: database{persistence: persistence, now: epoch, onFullSync: func(_, _ *host) {}}}
	m.mode = &m.database
	return m
}

func (m *model) start(id engine.ID, lone bool) {
	if m.host(id) == nil {
		m.hosts = append(m.hosts, &host{id: id, disk: &disk{}})
	}
	m.host(id).cut = false
	m.mode.start(m.host(id), engine.Config{StampLine: engine.StampPlaceholder}, lone)
	m.mode.step(m.host(id))
}

func (m *model) kill(id engine.ID)       { m.database.kill(m.host(id)) }
func (m *model) stop(id engine.ID)       { m.database.stop(m.host(id)) }
func (m *model) silence(id engine.ID)    { m.host(id).cut = true }
func (m *model) write(id engine.ID) bool { return m.database.write(m.host(id)) }
func (m *model) do(op engine.Op) error   { return m.mode.do(op, m.host) }

// observe lets a second pass first, as time passes for real servers.
func (m *model) observe(id engine.ID) engine.Server {
	m.now = m.now.Add(time.Second)
	for _, h := range m.hosts {
		if h.server != nil {
			m.mode.step(h)
		}
	}
	return m.mode.observe(m.host(id))
}

type realServers struct {
	t         *testing.T
	group     *servers.Group
	ephemeral bool
	writes    int
}

func (r *realServers) start(id engine.ID, lone bool) {
	if r.ephemeral {
		r.group.Wipe(id)
	}
	r.group.Start(id, lone)
}

func (r *realServers) kill(id engine.ID)                  { r.group.End(id, syscall.SIGKILL) }
func (r *realServers) stop(id engine.ID)                  { r.group.End(id, syscall.SIGTERM) }
func (r *realServers) silence(id engine.ID)               { r.group.Signal(id, syscall.SIGSTOP) }
func (r *realServers) do(op engine.Op) error              { return r.group.Do(op) }
func (r *realServers) observe(id engine.ID) engine.Server { return r.group.Observe(id) }

func (r *realServers) write(id engine.ID) bool {
	r.writes++
	return r.group.Client(id).Set(r.t.Context(), strconv.Itoa(r.writes), "", 0).Err() == nil
}
