package cassandra

import (
	"errors"
	"strconv"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

// A note is a file in a pod, by which its scripts and the driver tell each other what CQL cannot.
type note string

// These are on the volume.
const (
	// noteOrder lets the server start: "found", "extend" for the first member of another datacenter, "join", or "replace <address>".
	noteOrder note = "order"
	// noteBalance has the member pick tokens that even out the load.
	noteBalance note = "balance"
	// noteJoined is there once the member has served.
	noteJoined note = "joined"
	// notePioneer is on the first member of a datacenter, until the system keyspaces are replicated there.
	notePioneer note = "pioneer"
	// noteUnrepaired is on a replacement, until it has been repaired.
	noteUnrepaired note = "unrepaired"
	// noteCleanedFor lists the nodes whose share of the data the member does not hold.
	noteCleanedFor note = "cleaned-for"
	// noteLeaving is there from the start of a decommission until the server next starts to serve, and noteDeparted from its end.
	noteLeaving  note = "leaving"
	noteDeparted note = "departed"
)

// These last as long as the server's process.
const (
	noteServing   note = "serving"
	noteDisplaced note = "displaced"
	// noteServed is the digest of the TLS files that the server has loaded.
	noteServed note = "served"
	// noteJob and noteChore each hold "<id> <state> <message>" of the last work of their kind.
	noteJob   note = "job"
	noteChore note = "chore"
)

type notes map[note]string

// parseNotes reads what `notes` of scripts/remote.sh prints.
func parseNotes(text string) (notes, error) {
	all := notes{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		all[note(name)] = value
	}
	// Cut short, they would make a member look vacant.
	if !strings.HasSuffix(text, "end yes\n") {
		return nil, errors.New("the pod's answer is incomplete")
	}
	return all, nil
}

func (n notes) has(name note) bool {
	_, present := n[name]
	return present
}

func (n notes) atWork(slot note) bool { return n.has(slot + "-at-work") }

// settled reports whether they will stay as they are until the driver acts or the server stops.
func (n notes) settled() bool {
	return n.has(noteServing) && !n.has(noteLeaving) && !n.atWork(noteJob) && !n.atWork(noteChore)
}

func (n notes) work(slot note) engine.JobStatus {
	id, rest, _ := strings.Cut(n[slot], " ")
	state, message, _ := strings.Cut(rest, " ")
	status := engine.JobStatus{ID: engine.JobID(id), State: engine.JobState(state), Message: strings.ToValidUTF8(message, "")}
	if status.State == engine.JobRunning && !n.atWork(slot) {
		status.State, status.Message = engine.JobFailed, "its process was killed"
	}
	return status
}

// transfer is how much the server has read and written, in steps so large that gossip alone takes hours to make one.
func (n notes) transfer() int64 {
	const step = 16 << 20
	read, _ := strconv.ParseInt(n["rchar"], 10, 64) // 0 where the kernel does not count
	written, _ := strconv.ParseInt(n["wchar"], 10, 64)
	return (read + written) / step
}

// phase is that of a member whose CQL port is closed. It is empty for one that ought to serve.
func (n notes) phase() engine.Phase {
	switch {
	case n.has(noteDeparted):
		return engine.Departed
	case n.has(noteDisplaced):
		return engine.Displaced
	case !n.has(noteOrder):
		return engine.Vacant
	case !n.has(noteJoined):
		return engine.Joining
	case !n.has(noteServing):
		return engine.Starting
	case n.has(noteLeaving):
		return engine.Leaving
	default:
		return ""
	}
}
