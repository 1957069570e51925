package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// These are the ops on Kubernetes. Each is about the very object that the snapshot saw,
// and must fail if that has been replaced since.
type (
	// Append creates the next entry of the log.
	Append struct{ Entry *revision.Entry }
	// Trim deletes an entry of the log.
	Trim struct{ Sequence int64 }
	// AdoptLog makes the cluster the owner of the log's entries.
	AdoptLog struct{}
	// Generate creates a Secret with a random password.
	Generate struct{ Secret string }
	// Publish makes the Services, the budget and the policy what the head of the log says.
	Publish struct{}

	// ApplySet creates or rewrites a StatefulSet.
	ApplySet struct {
		Group string
		Shape Shape
	}
	// OrphanSet deletes a StatefulSet, and leaves any pods running.
	OrphanSet struct{ Group string }

	// Mark sets a pod's marks.
	Mark struct {
		Member engine.ID
		Marks  Marks
	}
	// ResizePod sets these requests and limits of the database's container, and leaves the others.
	ResizePod struct {
		Member    engine.ID
		Resources corev1.ResourceRequirements
	}
	// Evict removes a pod, if its budget allows.
	Evict struct{ Member engine.ID }
	// Delete removes a pod that needs nothing from the budget, unless the pod has changed at all since it was seen.
	Delete struct{ Member engine.ID }

	// NoteImage sets a claim's OpenedBy.
	NoteImage struct {
		Member engine.ID
		Image  string
	}
	// ResizeClaim changes what a claim asks for.
	ResizeClaim struct {
		Member engine.ID
		Bytes  int64
	}
	// Discard deletes a claim. It lingers for as long as its pod does.
	Discard struct{ Member engine.ID }
)

func (o Append) String() string {
	return fmt.Sprintf("append entry %d (%s, revision %s)", o.Entry.Sequence, o.Entry.Cause, o.Entry.Revision.ID)
}

func (o ApplySet) String() string {
	text := fmt.Sprintf("set the StatefulSet %s to %d of revision %s", o.Group, o.Shape.Replicas, o.Shape.Revision)
	if o.Shape.Restarting {
		text += ", with a slot"
	}
	return text
}

func (o Mark) String() string {
	return fmt.Sprintf("mark %s as role %q, revision %s%s", o.Member, o.Marks.Role, o.Marks.Revision, after(", sized to ", string(o.Marks.Sized)))
}

func (o Trim) String() string     { return fmt.Sprintf("trim entry %d", o.Sequence) }
func (AdoptLog) String() string   { return "adopt the log" }
func (o Generate) String() string { return "generate the Secret " + o.Secret }
func (Publish) String() string    { return "publish the Services, budget and policy" }
func (o OrphanSet) String() string {
	return fmt.Sprintf("remove the StatefulSet %s from its pods", o.Group)
}
func (o Evict) String() string     { return fmt.Sprintf("evict %s", o.Member) }
func (o Delete) String() string    { return fmt.Sprintf("delete %s", o.Member) }
func (o NoteImage) String() string { return fmt.Sprintf("note that %s has run %s", o.Member, o.Image) }
func (o ResizePod) String() string { return fmt.Sprintf("resize %s", o.Member) }
func (o ResizeClaim) String() string {
	return fmt.Sprintf("resize the volume of %s to %s", o.Member, bytes(o.Bytes))
}
func (o Discard) String() string { return fmt.Sprintf("discard the volume of %s", o.Member) }
