package m3db

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/internal/engine"
)

// servers play back replies in the real server's form, for the members a, b, c and d. Each is in the rack of its name, but d in a.
type servers struct {
	Gomega
	t  *testing.T
	at engine.Endpoints

	mu sync.Mutex
	// replies are by path, or by member and path. One that starts with a number has that as its status code.
	replies map[string]string
	changes []string
}

func newServers(t *testing.T) *servers {
	s := &servers{Gomega: NewWithT(t), t: t, replies: map[string]string{
		"/health":       `{"ok":true,"status":"up","bootstrapped":true}`,
		"/api/v1/query": `{"status":"success","data":{"resultType":"vector","result":[]}}`,
		namespacePath:   `{"registry":{"namespaces":{"default":{"bootstrapEnabled":true,"stagingState":{"status":"READY"}}}}}`,
	}}
	s.at = engine.Endpoints{
		Cluster: types.NamespacedName{Namespace: "team", Name: "metrics"}, Spec: specOf(s, "m3db: {numberOfShards: 2}"),
		Members: map[engine.ID]engine.Endpoint{},
	}
	s.place("a1: AA", "b1: AA", "c1: AA")
	network := [4]byte{127, byte(1 + rand.N(250)), byte(rand.N(256))}
	for i, id := range []engine.ID{"a", "b", "c", "d"} {
		network[3] = byte(i + 1)
		address := netip.AddrFrom4(network)
		s.at.Members[id] = engine.Endpoint{Address: netip.AddrPortFrom(address, coordinatorPort), Rack: rackOf(string(id))}
		s.reply(string(id)+"/debug/pprof/cmdline", fmt.Sprintf("m3dbnode\x00-f\x00file\x00id=%s1\x00host=%[1]s.svc", id))
		for _, port := range []uint16{coordinatorPort, healthPort, debugPort} {
			listener, err := net.Listen("tcp", netip.AddrPortFrom(address, port).String())
			s.Expect(err).NotTo(HaveOccurred())
			server := &http.Server{Handler: s.handler(id)}
			t.Cleanup(func() { _ = server.Close() })
			go func() { _ = server.Serve(listener) }()
		}
	}
	return s
}

func rackOf(id string) string { return strings.ReplaceAll(id[:1], "d", "a") }

func (s *servers) handler(id engine.ID) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		reply := cmp.Or(s.replies[string(id)+r.URL.Path], s.replies[r.URL.Path])
		if r.Method != http.MethodGet {
			body, _ := io.ReadAll(r.Body) // a short one fails the test
			s.changes, reply = append(s.changes, strings.TrimSpace(r.Method+" "+r.URL.Path+" "+string(body))), s.replies[r.Method]
		}
		if strings.HasPrefix(r.URL.Path, "/api/v1/services") && r.Header.Get("Cluster-Environment-Name") != "team/metrics" {
			reply = "400 wrong environment"
		}
		var code int
		if _, err := fmt.Sscan(reply, &code); err == nil {
			w.WriteHeader(code)
			reply = fmt.Sprintf(`{"status":"error","error":%q}`, reply[4:])
		}
		_, _ = io.WriteString(w, reply)
	}
}

func (s *servers) reply(path, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies[path] = text
}

// placementOf reads instances such as "a1: AL-". A letter is the state of each shard in turn, and a last word is the source of those that initialize.
func placementOf(instances ...string) placement {
	p := placement{Instances: map[engine.NodeID]instance{}, ReplicaFactor: 3, NumShards: 2, IsSharded: true}
	for _, text := range instances {
		words := append(strings.Fields(strings.ReplaceAll(text, ":", "")), "")
		i := newInstance(identity{engine.NodeID(words[0]), words[0][:1] + ".svc"}, rackOf(text))
		if strings.HasSuffix(words[0], ghostSuffix) {
			i.Endpoint = ghostEndpoint
		}
		for id, letter := range words[1] {
			if copied, has := map[rune]shard{'A': {id, available, ""}, 'L': {id, leaving, ""}, 'I': {id, initializing, engine.NodeID(words[2])}}[letter]; has {
				i.Shards = append(i.Shards, copied)
			}
		}
		p.Instances[i.ID] = i
	}
	return p
}

func (s *servers) place(instances ...string) {
	reply, _ := json.Marshal(object{"placement": placementOf(instances...), "version": 4}) // it has nothing that could fail
	s.reply(placementPath, string(reply))
}

func (s *servers) observe(id engine.ID) engine.Server {
	return Driver{}.Observe(s.t.Context(), s.at)[id]
}

// do returns the changes that an op asked for.
func (s *servers) do(op engine.Op) (changes []string, err error) {
	err = Driver{}.Do(s.t.Context(), s.at, op)
	s.mu.Lock()
	defer s.mu.Unlock()
	changes, s.changes = s.changes, nil
	return changes, err
}

// post matches one change, whose body is given in YAML.
func post(path, body string) OmegaMatcher {
	want, _ := yaml.YAMLToJSON([]byte(body)) // a mistake fails the match
	return HaveExactElements(WithTransform(func(change string) string { return strings.TrimPrefix(change, "POST "+path+" ") }, MatchJSON(want)))
}

func TestPhaseFollowsThePlacementBeforeTheNodesOwnWord(t *testing.T) {
	s := newServers(t)
	s.Expect(s.observe("a").Ring).To(Equal(&engine.Ring{
		Self: "a1", Phase: engine.Normal, Datasets: []engine.Dataset{{Name: "each shard", Copies: 3, ByRack: true}},
		Peers: map[engine.NodeID]engine.Peer{
			"a1": {Phase: engine.Normal, Liveness: engine.Unwatched, Rack: "a", Address: "a.svc:9000"},
			"b1": {Phase: engine.Normal, Liveness: engine.Unwatched, Rack: "b", Address: "b.svc:9000"},
			"c1": {Phase: engine.Normal, Liveness: engine.Unwatched, Rack: "c", Address: "c.svc:9000"},
		},
	}))
	s.Expect(s.observe("d").Ring.Phase).To(Equal(engine.Vacant))

	s.reply("a/health", `{"ok":true,"status":"up","bootstrapped":false}`)
	s.Expect(s.observe("a").Ring.Phase).To(Equal(engine.Starting))

	s.place("a1: AI d1", "d1: -L", "b1: AA", "c1: AA")
	s.Expect(s.observe("d").Ring.Phase).To(Equal(engine.Leaving))
	s.Expect(s.observe("a").Ring).To(And(HaveField("Phase", engine.Normal), HaveField("Chores", ConsistOf(takingShards))))

	s.place("a1: II a0-lost", "a0-lost: LL", "b1: AA", "c1: AA")
	s.Expect(s.observe("a").Ring).To(And(HaveField("Phase", engine.Joining), HaveField("Peers", HaveLen(3))))

	s.reply(placementPath, "404 placement does not exist")
	s.Expect(s.observe("a").Ring).To(Equal(&engine.Ring{Self: "a1", Phase: engine.Vacant}))
}

func TestMemberThatCannotReachAllOthersSaysSo(t *testing.T) {
	s := newServers(t)
	s.reply("b/api/v1/query", "500 failed to meet consistency level all with 2/3 success")
	s.Expect(s.observe("b").Ring.Chores).To(ConsistOf(reconnecting))
	s.Expect(s.observe("a").Ring.Chores).To(BeEmpty())

	s.reply("c/health", "500 ")
	s.Expect(s.observe("b").Ring.Chores).To(BeEmpty(), "the member that is down is the one to name")
}

func TestFailedReadIsNeverAnAnswer(t *testing.T) {
	for _, failure := range [][2]string{
		{"/debug/pprof/cmdline", "m3dbnode\x00-f\x00file"},
		{"/health", "<html>"},
		{placementPath, "500 context deadline exceeded"},
		{placementPath, "404 page not found"},
		{placementPath, "{}"},
		{namespacePath, "500 context deadline exceeded"},
	} {
		s := newServers(t)
		s.reply("a"+failure[0], failure[1])
		s.Expect(s.observe("a")).To(And(HaveField("Contact", engine.Silent), HaveField("Error", Not(BeEmpty())), HaveField("Ring", BeNil())), "%q", failure)
	}

	s := newServers(t)
	s.at.Members["e"] = engine.Endpoint{Address: netip.AddrPortFrom(s.at.Members["d"].Address.Addr().Next(), coordinatorPort)}
	s.Expect(s.observe("e").Contact).To(Equal(engine.Down))
}

func TestNamespaceIsCreatedWithColdWritesAndRepairAndThenOpened(t *testing.T) {
	s := newServers(t)
	s.reply("/api/v1/query", "500 unaggregated namespace is not yet initialized")
	settle := func(urgency engine.Urgency) ([]string, error) {
		chores := s.observe("a").Ring.Chores
		s.Expect(chores).To(HaveExactElements(And(HaveField("Urgency", urgency), HaveField("Running", false))))
		return s.do(engine.Settle{Member: "a", Chore: chores[0].Name})
	}

	s.reply(namespacePath, `{"registry":{"namespaces":{}}}`)
	s.Expect(settle(engine.AtOnce)).To(post(namespacePath, `
name: default
options:
  {bootstrapEnabled: true, flushEnabled: true, writesToCommitLog: true, cleanupEnabled: true, snapshotEnabled: true,
   repairEnabled: true, coldWritesEnabled: true,
   retentionOptions: {retentionPeriodDuration: 48h0m0s, blockSizeDuration: 2h0m0s, bufferPastDuration: 10m0s, bufferFutureDuration: 10m0s},
   indexOptions: {enabled: true, blockSizeDuration: 2h0m0s}, aggregationOptions: {aggregations: [{aggregated: false}]}}`))

	s.reply(namespacePath, `{"registry":{"namespaces":{"default":{"stagingState":{"status":"UNKNOWN"}}}}}`)
	s.Expect(settle(engine.WhenWhole)).To(post(namespacePath+"/ready", "name: default"))
}

func TestEachChangeOfThePlacementIsSafeToRepeat(t *testing.T) {
	s := newServers(t)
	instance := func(id string) string {
		return fmt.Sprintf("{id: %s1, isolationGroup: %s, zone: embedded, weight: 100, endpoint: '%[1]s.svc:9000', hostname: %[1]s.svc, port: 9000}", id, rackOf(id))
	}
	s.reply(http.MethodPost, "409 key already has a value")
	s.Expect(s.do(engine.Found{Member: "a", Others: []engine.ID{"b", "c"}})).To(post(placementPath+"/init",
		fmt.Sprintf("{numShards: 2, replicationFactor: 3, instances: [%s, %s, %s]}", instance("b"), instance("c"), instance("a"))))
	s.reply(http.MethodPost, "")

	s.Expect(s.do(engine.Join{Member: "d"})).To(post(placementPath, "instances: ["+instance("d")+"]"))
	s.place("a1: AL", "d1: -I a1", "b1: AA", "c1: AA")
	s.Expect(s.do(engine.Join{Member: "d"})).To(BeEmpty())

	s.place("a1: A-", "d1: -A", "b1: AA", "c1: AA")
	s.Expect(s.do(engine.Decommission{Member: "d", Node: "d1"})).To(ConsistOf("DELETE " + placementPath + "/d1"))
	s.Expect(s.do(engine.Decommission{Member: "d"})).To(BeEmpty(), "that would delete the whole placement")
	s.place("a1: AI d1", "d1: -L", "b1: AA", "c1: AA")
	s.Expect(s.do(engine.Decommission{Member: "d", Node: "d1"})).To(BeEmpty())

	s.place("a0: AA", "b1: AA", "c1: AA")
	s.Expect(s.do(engine.Replace{Member: "a", Node: "b1"})).Error().To(MatchError("the placement has no node b1 in the rack a"))
	replaced, _ := json.Marshal(object{"confirm": true, "placement": placementOf("a1: II a0-lost", "a0-lost: LL", "b1: AA", "c1: AA")})
	s.Expect(s.do(engine.Replace{Member: "a", Node: "a0"})).To(post(placementPath+"/set", string(replaced)))
	s.place("a1: II a0-lost", "a0-lost: LL", "b1: AA", "c1: AA")
	s.Expect(s.do(engine.Replace{Member: "a", Node: "a0"})).To(BeEmpty())
}

func TestNodeThatIsLostWhileShardsMoveCanBeReplaced(t *testing.T) {
	for name, c := range map[string]struct{ before, after []string }{
		"a joiner":       {[]string{"a0: -I d1", "d1: AL"}, []string{"a1: -I d1", "d1: AL"}},
		"a giver":        {[]string{"a0: AL", "d1: -I a0"}, []string{"a1: I- a0-lost", "a0-lost: LL", "d1: -I a0-lost"}},
		"a leaver":       {[]string{"a0: -L", "d1: AI a0"}, []string{"a0-lost: -L", "d1: AI a0-lost"}},
		"another's heir": {[]string{"a0: II a9-lost", "a9-lost: LL"}, []string{"a1: II a9-lost", "a9-lost: LL"}},
	} {
		heir := newInstance(identity{"a1", "a.svc"}, "a")
		NewWithT(t).Expect(placementOf(c.before...).replaced("a0", heir)).To(Equal(placementOf(c.after...)), name)
	}
}
