package cassandra

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

func notesOf(lines ...string) notes {
	all, _ := parseNotes(strings.Join(append(lines, "end yes\n"), "\n")) // they are whole
	return all
}

func TestNotesGiveThePhaseOfAMemberWhosePortIsClosed(t *testing.T) {
	const joined, served = "order join\njoined yes", "order join\njoined yes\nserving yes"
	for text, phase := range map[string]engine.Phase{
		"process 1":                engine.Vacant,
		"order join":               engine.Joining,
		joined:                     engine.Starting,
		joined + "\nleaving yes":   engine.Starting,
		joined + "\ndisplaced yes": engine.Displaced,
		served + "\nleaving yes":   engine.Leaving,
		served + "\ndeparted yes":  engine.Departed,
		served + "\npioneer yes":   engine.Joining,
	} {
		server := sighting{notes: notesOf(text), err: errPortClosed}.server(engine.Endpoint{}, nil, time.Now())
		NewWithT(t).Expect(server.Ring).To(HaveField("Phase", phase), text)
	}
}

func TestAFailedReadIsNeverAnAnswer(t *testing.T) {
	g := NewWithT(t)
	for _, s := range []sighting{
		{err: errors.New("no notes")},
		{notes: notesOf("order join", "joined yes", "serving yes"), err: errPortClosed},
		{notes: notesOf("order join", "joined yes"), err: errors.New("read system_views.gossip_info: timeout")},
	} {
		g.Expect(s.server(engine.Endpoint{}, nil, time.Now())).To(Equal(engine.Server{Contact: engine.Silent, Error: s.err.Error()}))
	}
	g.Expect(parseNotes("process 1\n")).Error().To(HaveOccurred())
}

func TestAJobWithNoProcessIsNotRunning(t *testing.T) {
	g := NewWithT(t)
	g.Expect(notesOf("job-at-work yes", "job a Running").work(noteJob)).To(Equal(engine.JobStatus{ID: "a", State: engine.JobRunning}))
	g.Expect(notesOf("job a Running").work(noteJob).State).To(Equal(engine.JobFailed))
	g.Expect(notesOf("job a Failed no such table").work(noteJob).Message).To(Equal("no such table"))
	g.Expect(notesOf().work(noteJob)).To(BeZero())
}

func FuzzNotes(f *testing.F) {
	f.Add("order replace 127.0.0.1:7000\njob a Failed \xff\nrchar 9\nend yes\n")
	f.Fuzz(func(t *testing.T, text string) {
		if all, err := parseNotes(text); err == nil {
			server := sighting{notes: all, err: errPortClosed}.server(engine.Endpoint{}, nil, time.Time{})
			NewWithT(t).Expect(server.Ring == nil).To(Equal(server.Contact == engine.Silent))
		}
	})
}

func TestAPeerIsAliveOnlyWhileItsPulseGetsThrough(t *testing.T) {
	g := NewWithT(t)
	start := time.Now()
	of := func(status string, generation, heartbeat int) rumour {
		return rumour{node: "b", status: status, pulse: pulse{generation, heartbeat}}
	}
	type gossip = map[engine.NodeID]map[engine.NodeID]rumour

	asked := pulses{}.next(gossip{"b": {"b": of("NORMAL,1", 2, 100)}}, start)
	g.Expect(asked.liveness(of("NORMAL,1", 2, 97), start)).To(Equal(engine.Alive))
	g.Expect(asked.liveness(of("NORMAL,1", 2, 50), start)).To(Equal(engine.Dead), "news of it is old")
	g.Expect(asked.liveness(of("NORMAL,1", 1, 100), start)).To(Equal(engine.Dead), "news of it is from before its restart")
	g.Expect(asked.liveness(of("shutdown,true", 2, 100), start)).To(Equal(engine.Dead))

	first, second := of("NORMAL,1", 2, 100), of("NORMAL,1", 2, 101)
	unasked := pulses{}.next(gossip{"a": {"b": first}}, start)
	g.Expect(unasked.liveness(first, start)).To(Equal(engine.Dead), "it has not been seen to rise")
	unasked = unasked.next(gossip{"a": {"b": second}}, start)
	g.Expect(unasked.liveness(second, start)).To(Equal(engine.Alive))
	later := start.Add(time.Minute)
	g.Expect(unasked.next(gossip{"a": {"b": second}}, later).liveness(second, later)).To(Equal(engine.Dead), "it has crashed")
}

func TestPeersAreTheNodesWithAPlaceAtTheirLatestAddress(t *testing.T) {
	peers := pulses{}.peers(newest([]rumour{
		{node: "a", address: "new", datacenter: "dc1", rack: "r", status: "NORMAL,1", pulse: pulse{2, 1}},
		{node: "a", address: "old", datacenter: "dc1", rack: "r", status: "shutdown,true", pulse: pulse{1, 900}},
		{node: "b", datacenter: "dc1", status: "LEFT,1,2"},
		{node: "c", datacenter: "dc2", status: "BOOT_REPLACE,x"},
		{address: "of no node"},
	}), "dc1", true, time.Now())

	NewWithT(t).Expect(peers).To(Equal(map[engine.NodeID]engine.Peer{
		"a": {Phase: engine.Normal, Address: "new", Rack: "r"}, "c": {Phase: engine.Joining, Remote: true},
	}))
}

const locator = "org.apache.cassandra.locator."

func TestDatasetsAreTheKeyspacesWithCopiesHere(t *testing.T) {
	g := NewWithT(t)
	g.Expect(keyspaces{
		"elsewhere":     {"class": locator + byRack, "dc2": "3"},
		"shop":          {"class": locator + byRack, "dc1": "5/2", "dc2": "1"},
		"system":        {"class": locator + "LocalStrategy"},
		"system_traces": {"class": locator + "SimpleStrategy", "replication_factor": "2"},
	}.datasets("dc1")).To(Equal([]engine.Dataset{
		{Name: "keyspace shop", Copies: 5, ByRack: true}, {Name: "keyspace system_traces", Copies: 2, Minor: true},
	}))
	g.Expect(keyspaces{"odd": {"class": byRack, "dc1": "many"}}.datasets("dc1")).Error().To(MatchError(ContainSubstring("keyspace odd")))
}

func TestANewDatacenterKeepsTheCopiesOfTheOthers(t *testing.T) {
	g := NewWithT(t)
	simple := replication{"class": "SimpleStrategy", "replication_factor": "1"}
	all := keyspaces{"system_traces": simple, "system_distributed": {"class": byRack, "west": "1"}, authKeyspace: {"class": byRack, "it's": "5"}}
	g.Expect(all.replicateHere("west", false)).To(ConsistOf(
		"ALTER KEYSPACE system_auth WITH replication = {'class': 'NetworkTopologyStrategy', 'it''s': '5', 'west': '3'}"))

	all[authKeyspace] = simple
	g.Expect(all.replicateHere("west", false)).Error().To(MatchError(ContainSubstring(byRack)))
	g.Expect(all.replicateHere("west", true)).To(HaveLen(2))
}

func TestJobsBecomeCallsOfNodetool(t *testing.T) {
	type args = map[string]v1alpha1.Arg
	for want, job := range map[string]engine.Job{
		"nodetool cleanup":                                 {Action: v1alpha1.Cleanup},
		"nodetool compact -- shop a b":                     {Action: v1alpha1.Compact, Args: args{"keyspace": "shop", "tables": "a,b"}},
		"nodetool repair --full --partitioner-range":       {Action: v1alpha1.Repair},
		"nodetool repair -- shop":                          {Action: v1alpha1.Repair, Args: args{"keyspace": "shop", "full": "false", "primaryRange": "false"}},
		"nodetool upgradesstables --include-all-sstables":  {Action: v1alpha1.UpgradeSSTables, Args: args{"all": "true"}},
		"nodetool rebuild --keyspace shop -- east":         {Action: v1alpha1.Rebuild, Args: args{"keyspace": "shop", "sourceDatacenter": "east"}},
		"snapshot 7 nightly":                               {Action: v1alpha1.Snapshot, ID: "7", Task: "nightly"},
		"snapshot 7 t --kt-list shop.a,shop.b":             {Action: v1alpha1.Snapshot, ID: "7", Args: args{"tag": "t", "keyspace": "shop", "tables": "a,b"}},
		"fail spec.args[tables] needs spec.args[keyspace]": {Action: v1alpha1.Flush, Args: args{"tables": "a"}},
	} {
		NewWithT(t).Expect(strings.Join(callOf(job), " ")).To(Equal(want))
	}
}

func TestNoArgCanPassForAnOptionOrAPath(t *testing.T) {
	for action, params := range Maintenance {
		for name, param := range params {
			for _, hostile := range []string{"", "-h", "a b", "a\n", "../a", "*", "$(id)"} {
				NewWithT(t).Expect(param.Pattern.MatchString(hostile)).To(BeFalse(), "%s %s=%q", action, name, hostile)
			}
		}
	}
}
