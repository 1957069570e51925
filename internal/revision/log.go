package revision

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/json"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// Format is the version of an entry's JSON. Raise it whenever an older operator would misread an entry.
const Format = 1

// keptEntries is how many of the newest entries a log always keeps.
const keptEntries = 10

// Log is a cluster's entries, oldest first. It, not status, is the authority on what should run.
type Log []*Entry

// Entry is one decision. Creating it under its sequence number is the atomic act that makes it.
// An entry is never changed.
type Entry struct {
	Format   int   `json:"format"`
	Sequence int64 `json:"sequence"`
	Cause    Cause `json:"cause"`
	// Operator is the version that made the revision.
	Operator string `json:"operator,omitempty"`

	// Cluster, Generation and Spec are the resource as this entry observed it.
	Cluster    types.UID                    `json:"cluster"`
	Generation int64                        `json:"generation"`
	Spec       v1alpha1.StatefulClusterSpec `json:"spec"`
	// Used holds digests of the requests that have been used up, oldest first.
	Used []string `json:"used,omitempty"`

	// Revision is what every pod should run.
	Revision Revision `json:"revision"`
	// Started is the sequence number of the entry that began the rollout of this revision.
	Started int64 `json:"started"`
	// Completed is the sequence number of the last entry whose revision every member ran in health, or 0.
	Completed int64 `json:"completed,omitempty"`
	// Requested is true while the rollout carries a request, which undoing an edit must not drop.
	Requested bool `json:"requested,omitempty"`
	// Reverted is true while the rollout leads back to the completed image from another.
	Reverted bool     `json:"reverted,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
	// Trial is of the last operator change that was applied unasked.
	Trial Trial `json:"trial,omitzero"`
	// Tasks are those that were started last. They run until their own status says otherwise.
	Tasks []Task `json:"tasks,omitempty"`

	// Foreign is true for an entry of a newer operator, which this one has read only in part.
	Foreign bool `json:"-"`
}

// Cause is why an entry was made.
type Cause engine.Reason

// The causes.
const (
	Created          Cause = "Created"
	Adopted          Cause = "Adopted"
	SpecObserved     Cause = "SpecObserved"
	SpecChanged      Cause = "SpecChanged"
	SpecReverted     Cause = "SpecReverted"
	RestartRequested Cause = "RestartRequested"
	HeldApplied      Cause = "HeldChangesApplied"
	TaskStarted      Cause = "TaskStarted"
	Completed        Cause = "RolloutCompleted"
	RolledBack       Cause = "RolledBack"
	Halted           Cause = "Halted"
)

// Failure is a revision whose rollout was stopped.
type Failure struct {
	Revision ID `json:"revision"`
	// Pods is a digest of its pod template and config.
	Pods    string `json:"pods"`
	Message string `json:"message"`
	// RolledBackTo is the spec behind the revision that replaced it. It is nil if the rollout halted.
	RolledBackTo *v1alpha1.StatefulClusterSpec `json:"rolledBackTo,omitempty"`
}

// Trial is what one cluster can tell the rest of the fleet about an operator change.
type Trial struct {
	Release string  `json:"release,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
}

// Outcome is how a trial stands. It is empty for one that tells nothing.
type Outcome string

// The outcomes.
const (
	Begun  Outcome = "Begun"
	Passed Outcome = "Passed"
	Failed Outcome = "Failed"
)

func (t *Trial) end(outcome Outcome) {
	if t.Outcome == Begun {
		t.Outcome = outcome
	}
}

// Outcome returns how the cluster has fared with a release.
func (e *Entry) Outcome(release string) Outcome {
	if e.Trial.Release != release {
		return ""
	}
	return e.Trial.Outcome
}

// Halted reports whether the entry's own revision has failed, and stays where it got to.
func (e *Entry) Halted() bool { return e.Failure != nil && e.Failure.RolledBackTo == nil }

func (e *Entry) rolledBack() bool { return e.Failure != nil && e.Failure.RolledBackTo != nil }

// withSurroundingsOf returns the failure once an edit has brought all but the pods up to a newer spec.
func (f Failure) withSurroundingsOf(spec v1alpha1.StatefulClusterSpec) *Failure {
	if f.RolledBackTo != nil {
		f.RolledBackTo = new(*f.RolledBackTo)
		f.RolledBackTo.ServiceTemplate, f.RolledBackTo.NetworkPolicy = spec.ServiceTemplate, spec.NetworkPolicy
	}
	return &f
}

// basis is the spec that the entry's revision carries out.
func (e *Entry) basis() v1alpha1.StatefulClusterSpec {
	if e.rolledBack() {
		return *e.Failure.RolledBackTo
	}
	return e.Spec
}

// Encode returns the entry as it is stored.
func (e *Entry) Encode() []byte { return mustMarshal(e) }

// Decode reads a stored entry. What it cannot read whole, it reads as far as it can and marks Foreign,
// so that a downgraded operator can still reach the servers and fail over.
func Decode(sequence int64, data []byte) *Entry {
	entry := &Entry{}
	unknown, err := json.UnmarshalStrict(data, entry, json.DisallowUnknownFields)
	entry.Foreign = err != nil || len(unknown) > 0 || entry.Format != Format
	entry.Sequence = sequence
	return entry
}

// Head returns the newest entry, or nil.
func (l Log) Head() *Entry {
	if len(l) == 0 {
		return nil
	}
	return l[len(l)-1]
}

// Completed returns the entry of the last completed revision, or nil.
func (l Log) Completed() *Entry {
	return l.newest(func(e *Entry) bool { return e.Sequence == l.Head().Completed })
}

// Find returns a revision by its id, or nil.
func (l Log) Find(id ID) *Revision {
	if entry := l.holding(id); entry != nil {
		return &entry.Revision
	}
	return nil
}

// Stamped returns the revision whose config has that stamp, or nil.
func (l Log) Stamped(stamp engine.Stamp) *Revision {
	if entry := l.newest(func(e *Entry) bool { return stamp != "" && e.Revision.Content.Config.Stamp() == stamp }); entry != nil {
		return &entry.Revision
	}
	return nil
}

func (l Log) holding(id ID) *Entry {
	return l.newest(func(e *Entry) bool { return e.Revision.ID == id })
}

func (l Log) newest(match func(*Entry) bool) *Entry {
	for _, entry := range slices.Backward(l) {
		if match(entry) {
			return entry
		}
	}
	return nil
}

// Surplus returns the entries that nothing needs any more.
func (l Log) Surplus(inUse []ID) []*Entry {
	return slices.DeleteFunc(slices.Clone(l[:max(0, len(l)-keptEntries)]), func(e *Entry) bool {
		return e == l.Completed() || (slices.Contains(inUse, e.Revision.ID) && e == l.holding(e.Revision.ID))
	})
}

// next starts the entry that follows the head, with all that the head carries.
func (l Log) next(cause Cause) *Entry {
	entry := *l.Head()
	entry.Sequence++
	entry.Cause = cause
	return &entry
}

// finish returns an entry that is being made. If it starts no rollout, it is as complete as the head.
func (l Log) finish(entry *Entry) *Entry {
	if head := l.Head(); head.Completed == head.Sequence && entry.Revision.ID == head.Revision.ID {
		entry.Completed, entry.Requested = entry.Sequence, false
	}
	return entry
}

// Complete returns the entry which records that every member runs the head's revision in health.
func (l Log) Complete() *Entry {
	entry := l.next(Completed)
	entry.Completed, entry.Requested, entry.Reverted = entry.Sequence, false, false
	if entry.Halted() {
		entry.Failure = nil
	}
	entry.Trial.end(Passed)
	return entry
}

// Halt returns the entry that stops the rollout where it is.
func (l Log) Halt(message string) *Entry {
	entry := l.next(Halted)
	entry.Failure = &Failure{Revision: entry.Revision.ID, Pods: podDigest(entry.Revision.Content), Message: message}
	entry.Trial.end(Failed)
	entry.Tasks = slices.Clone(entry.Tasks)
	for i := range entry.Tasks {
		entry.Tasks[i].Failure = message
	}
	return entry
}

// RollBack returns the entry that stops the rollout and makes the last completed revision the target again.
func (l Log) RollBack(message string) *Entry {
	entry, completed := l.Halt(message), l.Completed()
	entry.Cause, entry.Requested = RolledBack, false
	entry.Failure.RolledBackTo = new(completed.basis())
	l.retarget(entry, completed.Revision)
	return entry
}

// retarget sets the revision of an entry that is being made.
func (l Log) retarget(entry *Entry, target Revision) {
	if completed := l.Completed(); completed != nil && target.Image() != entry.Revision.Image() {
		entry.Reverted = target.Image() == completed.Revision.Image()
	}
	if target.ID != entry.Revision.ID {
		entry.Started = entry.Sequence
	}
	entry.Revision = target
}
