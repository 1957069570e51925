package revision

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/render"
)

// Input is all that decides what a cluster should run.
type Input struct {
	Cluster    types.UID
	Generation int64
	Spec       v1alpha1.StatefulClusterSpec
	Requests   Requests
	Log        Log
	// Running holds the revisions that the StatefulSet and its pods carry. It matters only where there is no log.
	Running []Revision

	// Operator is this operator's version. Render and Live are its code.
	Operator string
	// Release tells this operator, with its defaults, from any other.
	Release string
	Render  func(v1alpha1.StatefulClusterSpec) (render.Rendering, error)
	Live    func(setting string) bool
}

// Decision is what the freeze makes of an Input.
type Decision struct {
	// Next is the entry to append, if any.
	Next *Entry
	// Unasked is the entry that operatorChanges: Apply calls for, where there is no Next. The fleet may have to try it first.
	Unasked *Entry
	// Invalid is why the spec cannot be rendered.
	Invalid error
	// Held is what this operator would change in the head's revision, if anything.
	Held *Held
	// Ignored says why the apply-held annotation does nothing, where that may surprise.
	Ignored string
}

// Held is a revision that nobody has asked for.
type Held struct {
	ID      ID
	Changes []string
}

// Decide is the freeze: unless the user has edited the spec or made a request, the deployed revision stands,
// however differently today's code would render it.
func Decide(in Input) Decision {
	head := in.Log.Head()
	if head == nil && len(in.Running) > 0 {
		return Decision{Next: in.adopt()}
	}
	if head != nil && (head.Foreign || (head.Cluster == in.Cluster && head.Generation > in.Generation)) {
		return Decision{} // either the log is from a newer operator, or this copy of the resource is stale
	}
	today, err := in.renderOnce()
	if head == nil {
		if err != nil {
			return Decision{Invalid: err}
		}
		return Decision{Next: in.first(Created, New(today.Content, 0, in.Spec))}
	}

	decision := Decision{Invalid: err, Held: in.held(head)}
	if err == nil {
		decision.Next = in.advance(today, decision.Held)
	}
	if decision.Next == nil && err == nil {
		decision.Ignored, decision.Unasked = in.ignored(head, decision.Held), in.unasked(today)
	}
	return decision
}

// renderOnce renders the spec, and has Render give that again for the same spec, which the log's mostly is.
func (in *Input) renderOnce() (render.Rendering, error) {
	renderAnew := in.Render
	today, err := renderAnew(in.Spec)
	in.Render = func(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
		if reflect.DeepEqual(spec, in.Spec) {
			return today, err
		}
		return renderAnew(spec)
	}
	return today, err
}

// first starts a log. A request that is there from the start asks for nothing.
func (in Input) first(cause Cause, target Revision) *Entry {
	entry := &Entry{
		Format: Format, Sequence: 1, Started: 1, Cause: cause, Operator: in.Operator,
		Cluster: in.Cluster, Generation: in.Generation, Spec: in.Spec, Revision: target,
	}
	entry.use(in.Requests.restarts(), in.Requests)
	return entry
}

// adopt starts a log from pods that have lost theirs. The entry observes the spec that they were made from,
// and no generation, so that whatever the user has changed since then counts as an edit.
func (in Input) adopt() *Entry {
	running := slices.MaxFunc(in.Running, func(a, b Revision) int { return cmp.Compare(a.Restarts, b.Restarts) })
	entry := in.first(Adopted, running)
	entry.Generation, entry.Completed, entry.Spec = 0, entry.Sequence, running.Spec
	entry.Spec.Replicas, entry.Spec.Stopped, entry.Spec.Rollout = in.Spec.Replicas, in.Spec.Stopped, in.Spec.Rollout
	entry.Spec.ReplicaOf = in.Spec.ReplicaOf
	if entry.Spec.Shards > 0 && in.Spec.Shards > 0 {
		entry.Spec.Shards = in.Spec.Shards
	}
	if len(entry.Spec.Racks) > 0 && len(in.Spec.Racks) > 0 {
		entry.Spec.Racks = in.Spec.Racks
	}
	return entry
}

func (in Input) held(head *Entry) *Held {
	today, err := in.Render(head.basis())
	if err != nil {
		return nil
	}
	changes := Describe(head.Revision.Content, today.Content)
	if len(changes) == 0 {
		return nil
	}
	return &Held{ID: New(today.Content, head.Revision.Restarts, in.Spec).ID, Changes: changes}
}

// advance returns the entry that follows the head, or nil if nothing has happened.
func (in Input) advance(today render.Rendering, held *Held) *Entry {
	head := in.Log.Head()
	next := in.Log.next(SpecObserved)
	next.Cluster, next.Generation, next.Spec = in.Cluster, in.Generation, in.Spec
	edited := head.Cluster != in.Cluster || head.Generation != in.Generation
	if edited {
		in.applyEdit(next, today)
	}

	restarts, applyHeld := head.unused(in.Requests.restarts()), head.unused(in.Requests.applyHeld())
	if held == nil || in.Requests.ApplyHeld != string(held.ID) {
		applyHeld = nil
	}
	switch {
	case len(restarts) > 0:
		in.restart(next, today)
	case len(applyHeld) > 0:
		in.applyHeld(next, today)
		next.Requested = true
	case next.rolledBack() && len(leafChanges(next.Revision.Content, today.Content)) == 0:
		next.Failure = nil // the operator no longer renders what failed
	case !edited:
		return nil
	}
	next.use(slices.Concat(restarts, applyHeld), in.Requests)
	return in.Log.finish(next)
}

func (in Input) restart(next *Entry, today render.Rendering) {
	in.change(next, RestartRequested, New(today.Content, in.Log.Head().Revision.Restarts+1, in.Spec))
	next.Failure, next.Requested, next.Reverted = nil, true, false
}

// applyEdit moves next to the revision that the user's edit asks for, if it asks for one.
func (in Input) applyEdit(next *Entry, today render.Rendering) {
	head := in.Log.Head()
	touched, deployed := in.editSince(head.Spec, today), head.Revision.Content
	if len(touched) == 0 {
		return
	}
	if head.Failure != nil {
		if podsFailed := head.Halted() || head.Failure.Pods != podDigest(deployed); touched.reachesPods() || !podsFailed {
			next.Failure = nil
		}
		// What was rolled back and is still in the spec is asked for too.
		touched = append(touched, in.editSince(head.basis(), today)...)
	}
	if next.Failure != nil {
		// The edit reaches no pod, so the pods get nothing that has failed.
		today.Content.Pod, today.Content.Config = deployed.Pod, deployed.Config
		next.Failure = next.Failure.withSurroundingsOf(in.Spec)
	} else if completed := in.undoneTo(today); completed != nil {
		in.change(next, SpecReverted, completed.Revision)
		next.Trial.end("")
		return
	}
	if content, changed := in.carriedOut(touched, deployed, today.Content); changed {
		in.change(next, SpecChanged, New(content, head.Revision.Restarts, next.basis()))
	}
}

// undoneTo returns the last completed entry, if a rollout has left it and the spec asks for nothing else any more.
func (in Input) undoneTo(today render.Rendering) *Entry {
	head, completed := in.Log.Head(), in.Log.Completed()
	if completed == nil || head.Requested || completed.Revision.ID == head.Revision.ID {
		return nil
	}
	if asked, _ := in.editSince(completed.basis(), today).outstanding(completed.Revision.Content, today.Content); len(asked) > 0 {
		return nil
	}
	return completed
}

// applyHeld moves next to today's rendering. An edit that was rolled back is not among the held changes, and stays out.
func (in Input) applyHeld(next *Entry, today render.Rendering) {
	if next.rolledBack() && len(in.editSince(next.basis(), today)) > 0 {
		today, _ = in.Render(next.basis()) // it has been rendered once already, to tell what is held
	} else {
		next.Failure = nil
	}
	in.change(next, HeldApplied, New(today.Content, next.Revision.Restarts, next.basis()))
}

// unasked returns the entry with today's rendering, if operatorChanges: Apply calls for that.
func (in Input) unasked(today render.Rendering) *Entry {
	head := in.Log.Head()
	if in.Spec.Rollout.OperatorChanges != v1alpha1.Apply || len(leafChanges(head.Revision.Content, today.Content)) == 0 {
		return nil
	}
	if head.Failure != nil {
		userEditFailed := head.Halted() || len(in.editSince(head.basis(), today)) > 0
		if userEditFailed || head.Failure.Pods == podDigest(today.Content) {
			return nil
		}
	}
	next := in.Log.next(HeldApplied)
	in.applyHeld(next, today)
	next.Trial = Trial{Release: in.Release, Outcome: Begun}
	return next
}

func (in Input) change(next *Entry, cause Cause, target Revision) {
	next.Cause, next.Operator = cause, in.Operator
	in.Log.retarget(next, target)
}

func (in Input) ignored(head *Entry, held *Held) string {
	value := clip(in.Requests.ApplyHeld, maxValueRunes)
	used := len(head.unused(in.Requests.applyHeld())) == 0
	switch {
	case value == "":
		return ""
	case used && held != nil && value == string(held.ID):
		return fmt.Sprintf("%s=%s has been used once already; to apply these changes again, ask for a restart", v1alpha1.ApplyHeldAnnotation, value)
	case used:
		return ""
	case held == nil:
		return fmt.Sprintf("%s=%s does nothing, as nothing is held", v1alpha1.ApplyHeldAnnotation, value)
	default:
		return fmt.Sprintf("%s=%s does nothing, as the held revision is %s", v1alpha1.ApplyHeldAnnotation, value, held.ID)
	}
}
