package sim

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/tests/servers"
)

// This is the contract for cluster mode. A name's first letter is its shard.

const a0, a1, b0, b1, c0 engine.ID = "a-0", "a-1", "b-0", "b-1", "c-0"

// Shard a has the slot of the keys 0 and 1, which is among these.
var firstSlots = engine.AllSlots().Lowest(3)

var clusterContract = []struct {
	name        string
	persistence Persistence
	check       func(*cluster)
}{
	{"most primaries elect a replica unasked", Journal, func(s *cluster) {
		s.form(a0, a1, b0, c0)
		s.silence(a0)
		s.comesTo(a1, "Primary", true, "Keys", int64(2))
		s.kill(a0)
		s.start(a0, false)
		s.comesTo(a0, "Upstream", a1, "Linked", true)
	}},
	{"a replica that has restarted, and has not been linked since, stands only when it is told to", Journal, func(s *cluster) {
		s.form(a0, a1, b0, c0)
		s.stop(a1)
		s.stop(a0)
		s.start(a1, false)
		s.learns(a1, a0, "Suspect", true)
		s.Consistently(s.observe, 2*time.Second, time.Second/4).WithArguments(a1).Should(HaveField("Primary", false))
		s.must(s.takeOver(a1, false))
		s.comesTo(a1, "Primary", true, "Fenced", true, "Keys", int64(2))
	}},
	{"half of the primaries neither serve nor elect", Journal, func(s *cluster) {
		s.form(a0, a1, b0)
		s.kill(a0)
		s.comesTo(b0, "Gossip.Serving", false)
		s.Expect(s.do(s.takeOver(a1, false))).NotTo(Succeed())
		s.must(s.takeOver(a1, true))
		s.learns(b0, a1, "Slots", Not(BeEmpty()))
	}},
	{"a server starts parked, and its name and slots last as long as its volume", Journal, func(s *cluster) {
		s.start(a0, false)
		first := s.observe(a0)
		s.comesTo(a0, "Primary", true, "Fenced", true, "Gossip.Serving", false, "Gossip.Nodes", HaveLen(1))
		s.must(engine.Assign{Member: a0, Slots: engine.AllSlots()})
		s.comesTo(a0, "Gossip.Serving", true)
		s.Expect(s.set(a0, 0)).To(BeEmpty())
		s.stop(a0)
		s.start(a0, false)
		s.Expect(s.do(engine.Unpark{Member: a0, Process: first.Process})).NotTo(Succeed())
		s.stop(a0)
		s.start(a0, true)
		s.comesTo(a0, "Fenced", false, "Gossip.Self", first.Gossip.Self, "Gossip.Serving", true)
		s.Expect(s.set(a0, 0)).To(Equal(a0))
	}},
	{"a primary that is back empty is no source, votes for its replica, and then follows it", Ephemeral, func(s *cluster) {
		s.form(a0, a1)
		s.kill(a0)
		s.start(a0, false)
		s.comesTo(a0, "Primary", true, "Fenced", true, "Keys", int64(0), "Offset", int64(0))
		s.comesTo(a1, "Linked", false, "Streamed", true, "Silence", BeNumerically(">=", 3*time.Second), "Keys", int64(2))
		s.comesTo(a0, "Gossip.Serving", true) // Valkey does not vote before
		s.must(s.takeOver(a1, false))
		s.comesTo(a0, "Upstream", a1, "Linked", true, "Keys", int64(2), "Fenced", true)
	}},
	{"a primary that is unparked is copied, whatever it has", Ephemeral, func(s *cluster) {
		s.form(a0, a1)
		s.kill(a0)
		s.start(a0, false)
		s.unpark(a0)
		s.comesTo(a1, "Linked", true, "Keys", int64(0))
	}},
	{"snapshots keep the offsets of both roles", Snapshots, func(s *cluster) {
		s.form(a0, a1)
		offset := BeNumerically(">=", s.observe(a1).Offset)
		s.stop(a0)
		s.stop(a1)
		s.start(a0, false)
		s.start(a1, false)
		s.comesTo(a0, "Primary", true, "Keys", int64(2), "Offset", offset)
		s.comesTo(a1, "Primary", false, "Keys", int64(2), "Offset", offset, "Streamed", false)
	}},
	{"a handover swaps the roles in a new epoch, and clients are sent on", Journal, func(s *cluster) {
		s.form(a0, a1, b0)
		before := s.believes(a0, a0)
		s.must(engine.Handover{From: a0, To: a1}, engine.Handover{From: a0, To: a1})
		s.comesTo(a0, "Upstream", a1, "Linked", true, "Keys", int64(2))
		s.learns(b0, a1, "Slots", before.Slots, "Epoch", BeNumerically(">", before.Epoch))
		s.learns(b0, a0, "Follows", s.names[a1], "Slots", BeEmpty())
		s.Expect(s.set(a0, 0)).To(Equal(a1))
	}},
	{"one new address is found unaided, and two once they are introduced", Journal, func(s *cluster) {
		s.form(a0, a1)
		s.restartElsewhere(a1)
		s.learns(a0, a1, "At", a1)
		s.restartElsewhere(a0, a1)
		s.Consistently(s.believes, time.Second, time.Second/4).WithArguments(a1, a0).Should(HaveField("At", BeEmpty()))
		s.must(engine.Meet{Member: a0, Others: []engine.ID{a1}}, engine.Meet{Member: a1, Others: []engine.ID{a0}})
		s.unpark(a0)
		s.comesTo(a1, "Upstream", a0, "Linked", true)
	}},
	{"a node with slots and keys is not reset, flushed or made a replica, and its slots are free once it is forgotten", Journal, func(s *cluster) {
		s.form(a0, a1, b0)
		take := engine.Assign{Member: b0, Slots: firstSlots}
		for _, op := range []engine.Op{
			take, engine.Reset{Member: a0}, engine.Flush{Member: a0, Process: s.observe(a0).Process},
			engine.Replicate{Member: a0, Primary: s.names[b0]}, engine.Forget{Member: a1, Node: s.names[a0]},
		} {
			s.Expect(s.do(op)).NotTo(Succeed(), "%s", op)
		}
		s.kill(a0)
		s.must(engine.Reset{Member: a1}, engine.Forget{Member: b0, Node: s.names[a0]}, engine.Forget{Member: b0, Node: s.names[a0]}, take)
		s.comesTo(a1, "Primary", true, "Keys", int64(0), "Gossip.Self", Not(Equal(s.names[a1])), "Gossip.Nodes", HaveLen(1))
		s.comesTo(b0, "Gossip.Nodes", Not(HaveKey(s.names[a0])))
	}},
	{"a move that is cut off hides no key, outlasts restarts of both ends, and can be finished", Journal, func(s *cluster) {
		s.form(a0, b0)
		s.moveOneKey(a0, b0)
		for _, id := range []engine.ID{a0, b0} {
			s.stop(id)
			s.start(id, true)
			s.comesTo(id, "Keys", int64(1), "Gossip.Transits", ContainElement(engine.Transit{Slot: key(0).slot(), To: s.names[b0]}))
		}
		s.Eventually(func() []engine.ID { return []engine.ID{s.set(a0, 0), s.set(b0, 1)} }, servers.Patience).Should(HaveExactElements(b0, a0))
		s.finishMove(a0, b0)
	}},
	{"a move is finished from the replica that has replaced its sender", Journal, func(s *cluster) {
		s.form(a0, a1, b0)
		s.moveOneKey(a0, b0)
		s.failOver(a0, a1)
		s.learns(b0, a0, "Follows", s.names[a1])
		s.comesTo(b0, "Gossip.Transits", Not(BeEmpty()))
		s.finishMove(a1, b0)
	}},
	{"a move is finished to a receiver that has lost track of who has the slots", Journal, func(s *cluster) {
		s.form(a0, b0)
		s.moveOneKey(a0, b0)
		s.loseTrack(b0, s.names[a0])
		s.finishMove(a0, b0)
	}},
	{"a move is finished to the replica that has replaced its receiver", Journal, func(s *cluster) {
		s.form(a0, b0, b1)
		s.moveOneKey(a0, b0)
		s.failOver(b0, b1)
		s.learns(a0, b0, "Follows", s.names[b1])
		s.comesTo(a0, "Gossip.Transits", Not(BeEmpty()))
		s.finishMove(a0, b1)
	}},
	{"a receiver that is back after its successor has finished the move is made a replica once it is flushed", Journal, func(s *cluster) {
		s.form(a0, b0, b1)
		s.moveOneKey(a0, b0)
		s.comesTo(b1, "Keys", int64(1))
		s.kill(b0)
		s.must(s.takeOver(b1, true))
		s.finishMove(a0, b1)
		// If Valkey heard from the sender before its successor, it would take the slots for itself, in a new epoch.
		s.kill(a0)
		s.start(b0, false)
		s.stepsDown(b0, b1)
		s.comesTo(b0, "Keys", int64(2), "Gossip.Transits", BeEmpty())
	}},
	{"a sender learns by gossip that a move has ended, and can concede", Journal, func(s *cluster) {
		s.form(a0, b0)
		s.moveOneKey(a0, b0)
		withKeys := engine.Slots{{First: key(0).slot(), Last: key(0).slot()}}
		s.Expect(s.do(engine.Concede{Member: a0, Owner: s.names[b0], Slots: withKeys})).NotTo(Succeed(), "it still has a key")
		s.moveOneKey(a0, b0)
		s.must(engine.Concede{Member: b0, Owner: s.names[b0], Slots: firstSlots})
		s.learns(a0, a0, "Slots", Satisfy(func(slots engine.Slots) bool { return !slots.Has(key(0).slot()) }))
		s.must(engine.Concede{Member: a0, Owner: s.names[b0], Slots: firstSlots})
		s.arrived(a0, b0)
	}},
	{"a primary that is back empty gives slots away while it is parked", Ephemeral, func(s *cluster) {
		s.form(a0, b0)
		s.kill(a0)
		s.start(a0, false)
		s.must(engine.Move{From: a0, To: b0, Slots: firstSlots})
		s.comesTo(a0, "Fenced", true, "Gossip.Transits", BeEmpty())
		s.comesTo(b0, "Gossip.Serving", true)
		s.Expect(s.set(b0, 0)).To(Equal(b0))
	}},
	{"a primary can be conceded slots that it credits to another", Journal, func(s *cluster) {
		s.form(a0, b0)
		s.kill(a0)
		s.must(engine.Concede{Member: b0, Owner: s.names[b0], Slots: firstSlots})
		s.learns(b0, b0, "Slots", Satisfy(func(slots engine.Slots) bool { return len(firstSlots.Minus(slots)) == 0 }))
	}},
	{"slots are streamed where the servers can, with no transit", Journal, func(s *cluster) {
		s.form(a0, b0)
		s.must(engine.Move{From: a0, To: b0, Slots: firstSlots, Streamed: s.observe(a0).Gossip.Streams})
		s.arrived(a0, b0)
	}},
}

func TestTheModelAndRealServersKeepOneContractInClusterMode(t *testing.T) {
	// Redis 7.2 can move slots only key by key.
	programs := map[string]string{"valkey": "valkey-server", "redis": "redis-server", "redis 7.2": servers.OldRedis(t)}
	// The clauses mostly wait for the servers' timers, so many more run at once than there are cores.
	var clauses errgroup.Group
	clauses.SetLimit(24)
	run := func(name string, test func(*testing.T)) {
		clauses.Go(func() error { t.Run(name, test); return nil })
	}
	for _, clause := range clusterContract {
		run("model/"+clause.name, func(t *testing.T) { clause.check(newCluster(t, newShardsModel(clause.persistence))) })
		for name, program := range programs {
			run(name+"/"+clause.name, func(t *testing.T) {
				group := servers.NewCluster(t, program, clause.persistence == Ephemeral, settingsFor(clause.persistence))
				clause.check(newCluster(t, &realShards{realServers{t: t, group: group, ephemeral: clause.persistence == Ephemeral}}))
			})
		}
	}
	_ = clauses.Wait() // each has told of its own failure
}

type clusterBackend interface {
	backend
	// readdress gives a server that is not running a new address, as a new pod does.
	readdress(id engine.ID)
	// set writes a key, following redirections. It returns the server that took the write, if any.
	set(id engine.ID, k key) engine.ID
	// moveOneKey begins to move firstSlots, and is cut off after the lowest key that is left.
	moveOneKey(from, to engine.ID)
	// loseTrack leaves the receiver of firstSlots thinking that nobody has them, as Redis can when their sender is deposed.
	loseTrack(receiver engine.ID, sender engine.NodeID)
}

type cluster struct {
	*subject
	clusterBackend
	names map[engine.ID]engine.NodeID
}

func newCluster(t *testing.T, servers clusterBackend) *cluster {
	return &cluster{&subject{NewWithT(t), servers}, servers, map[engine.ID]engine.NodeID{}}
}

func (s *cluster) must(ops ...engine.Op) {
	for _, op := range ops {
		s.ExpectWithOffset(1, s.do(op)).To(Succeed(), "%s", op)
	}
}

func (s *cluster) unpark(id engine.ID) {
	s.must(engine.Unpark{Member: id, Process: s.observe(id).Process})
}

func (s *cluster) takeOver(id engine.ID, unelected bool) engine.Op {
	return engine.TakeOver{Member: id, Process: s.observe(id).Process, Unelected: unelected}
}

// observe waits for an answer.
func (s *cluster) observe(id engine.ID) (server engine.Server) {
	s.Eventually(func() *engine.Gossip {
		server = s.clusterBackend.observe(id)
		return server.Gossip
	}, servers.Patience, poll).ShouldNot(BeNil())
	return server
}

func (s *cluster) believes(id, about engine.ID) engine.Node {
	return s.observe(id).Gossip.Nodes[s.names[about]]
}

// learns waits until what one server believes about another has all of the fields.
func (s *cluster) learns(id, about engine.ID, fields ...any) {
	s.Eventually(s.believes, servers.Patience, poll).WithOffset(1).WithArguments(id, about).Should(haveFields(fields))
}

// form shares the slots out among the members numbered 0, has the others follow them, and writes the keys 0 and 1.
func (s *cluster) form(members ...engine.ID) {
	primaryOf := func(id engine.ID) engine.ID { return id[:2] + "0" }
	primaries, free := slices.DeleteFunc(slices.Clone(members), func(id engine.ID) bool { return id != primaryOf(id) }), engine.AllSlots()
	for i, id := range members {
		s.start(id, false)
		s.unpark(id)
		if s.names[id] = s.observe(id).Gossip.Self; id == primaryOf(id) {
			share := free.Lowest(engine.SlotCount/len(primaries) + 1)
			free = free.Minus(share)
			s.must(engine.Assign{Member: id, Slots: share})
		}
		if i > 0 {
			s.must(engine.Meet{Member: id, Others: members[:i]})
		}
	}
	for _, id := range members {
		if s.learns(id, primaryOf(id), "Slots", Not(BeEmpty())); id != primaryOf(id) {
			s.Eventually(func() int64 { return s.believes(id, id).Epoch - s.believes(id, primaryOf(id)).Epoch }, servers.Patience, poll).ShouldNot(BeZero())
			s.must(engine.Replicate{Member: id, Primary: s.names[primaryOf(id)]})
		}
	}
	// All agree, and no two primaries have the same epoch any more.
	s.Eventually(func(g Gomega) {
		first, epochs := s.observe(a0).Gossip.Nodes, map[int64]bool{}
		for node := range maps.Values(first) {
			epochs[node.Epoch] = true
		}
		g.Expect(epochs).To(HaveLen(len(primaries)))
		for _, id := range members {
			g.Expect(s.observe(id)).To(haveFields([]any{"Gossip.Nodes", And(HaveLen(len(members)), Equal(first)), "Gossip.Serving", true, "Linked", id != primaryOf(id)}))
		}
	}, servers.Patience, poll).Should(Succeed())
	s.Expect([]engine.ID{s.set(a0, 0), s.set(a0, 1)}).To(HaveEach(a0))
	if slices.Contains(members, a1) {
		s.comesTo(a1, "Keys", int64(2))
	}
}

func (s *cluster) restartElsewhere(members ...engine.ID) {
	for _, id := range members {
		s.stop(id)
		s.readdress(id)
	}
	for _, id := range members {
		s.start(id, false)
	}
}

// failOver has a primary with one key crash, and come back as the replica of its successor.
func (s *cluster) failOver(from, to engine.ID) {
	s.comesTo(to, "Keys", int64(1))
	s.kill(from)
	s.must(s.takeOver(to, true))
	s.start(from, false)
	s.stepsDown(from, to)
}

// stepsDown has a deposed primary follow its successor. Whether it does so unasked depends on who tells it first.
func (s *cluster) stepsDown(id, successor engine.ID) {
	s.learns(id, id, "Slots", BeEmpty())
	if back := s.observe(id); back.Primary {
		s.learns(id, successor, "Follows", BeEmpty())
		s.must(engine.Flush{Member: id, Process: back.Process}, engine.Replicate{Member: id, Primary: s.names[successor]})
	}
	s.comesTo(id, "Upstream", successor, "Linked", true)
}

func (s *cluster) finishMove(from, to engine.ID) {
	s.learns(from, to, "Slots", Not(BeEmpty()))
	s.learns(to, from, "Slots", Not(BeEmpty()))
	s.comesTo(from, "Gossip.Serving", true)
	s.comesTo(to, "Gossip.Serving", true)
	s.must(engine.Move{From: from, To: to, Slots: firstSlots})
	s.arrived(from, to)
}

func (s *cluster) arrived(from, to engine.ID) {
	s.comesTo(to, "Keys", int64(2), "Gossip.Transits", BeEmpty(), "Gossip.Streaming", false)
	s.comesTo(from, "Keys", int64(0), "Gossip.Transits", BeEmpty(), "Gossip.Streaming", false)
	s.learns(from, to, "Slots", Satisfy(func(slots engine.Slots) bool { return len(firstSlots.Minus(slots)) == 0 }))
	s.Expect(s.set(from, 1)).To(Equal(to))
}

type shardsModel struct {
	*model
	shards clusterMode
}

func newShardsModel(persistence Persistence) *shardsModel {
	m := newModel(persistence)
	shards := clusterMode{
		database: &m.database, streams: true, prompt: func() bool { return true }, proceed: func() error { return nil },
		onTakeOver: func(*host) {}, onMigrate: func(key, *host, *host) {},
	}
	m.mode = shards
	return &shardsModel{m, shards}
}

func (m *shardsModel) readdress(id engine.ID) {
	old := m.host(id)
	old.gone, m.hosts = true, append(m.hosts, &host{id: id, disk: old.disk})
}

func (m *shardsModel) set(id engine.ID, k key) engine.ID {
	m.observe(id)
	h := m.shards.locate(m.host(id), k)
	if h == nil {
		return ""
	}
	m.shards.put(h, k, 1)
	return h.id
}

func (m *shardsModel) moveOneKey(from, to engine.ID) {
	var killed error
	cutOff := m.shards
	cutOff.proceed, cutOff.onMigrate = func() error { return killed }, func(key, *host, *host) { killed = errKilled }
	m.observe(from)
	_ = cutOff.move(firstSlots, m.host(from), m.host(to)) // it was meant to fail
}

func (m *shardsModel) loseTrack(receiver engine.ID, sender engine.NodeID) {
	owner := m.host(receiver).disk.node.find(sender)
	owner.slots = owner.slots.Minus(firstSlots)
}

type realShards struct{ realServers }

func (r *realShards) readdress(id engine.ID) { r.group.Readdress(id) }

func (r *realShards) set(id engine.ID, k key) engine.ID {
	asking := false
	for range mostRedirections {
		_, err := r.group.Client(id).Pipelined(r.t.Context(), func(commands redis.Pipeliner) error {
			if asking {
				commands.Do(r.t.Context(), "ASKING")
			}
			return commands.Set(r.t.Context(), nameOf(k), "", 0).Err()
		})
		if err == nil {
			return id
		}
		words := strings.Fields(err.Error())
		if asking = words[0] == "ASK"; !asking && words[0] != "MOVED" {
			break
		}
		for other, endpoint := range r.group.Endpoints.Members {
			if endpoint.Address == netip.MustParseAddrPort(words[2]) {
				id = other
			}
		}
	}
	return ""
}

func (r *realShards) moveOneKey(from, to engine.ID) {
	g, ctx, sender, receiver := NewWithT(r.t), r.t.Context(), r.group.Client(from), r.group.Client(to)
	for slot := range firstSlots.All {
		g.Expect(receiver.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sender.ClusterMyID(ctx).Val()).Err()).To(Succeed())
		g.Expect(sender.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", receiver.ClusterMyID(ctx).Val()).Err()).To(Succeed())
	}
	address := r.group.Endpoints.Members[to].Address
	lowest := slices.Min(sender.ClusterGetKeysInSlot(ctx, key(0).slot(), 2).Val())
	g.Expect(sender.Migrate(ctx, address.Addr().String(), strconv.Itoa(int(address.Port())), lowest, 0, servers.Patience).Err()).To(Succeed())
}

func (r *realShards) loseTrack(receiver engine.ID, sender engine.NodeID) {
	// Gossip mends a slot that is not being received, so the commands go in one write.
	_, err := r.group.Client(receiver).Pipelined(r.t.Context(), func(commands redis.Pipeliner) error {
		for slot := range firstSlots.All {
			commands.ClusterDelSlots(r.t.Context(), slot)
			commands.Do(r.t.Context(), "CLUSTER", "SETSLOT", slot, "IMPORTING", string(sender))
		}
		return nil
	})
	NewWithT(r.t).Expect(err).NotTo(HaveOccurred())
}

// nameOf returns a name for one of the keys 0 and 1, whose tag hashes to their slot.
func nameOf(k key) string { return fmt.Sprint("{22179}", k) }
