package revision

import (
	"k8s.io/apimachinery/pkg/types"

	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
)

// Task is a StatefulTask that has been started. What it is about is bound here, before anything is done.
type Task struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Data is the claim that a Replace deletes, or the pod where there is no claim.
	Data types.UID `json:"data,omitempty"`
	// From is the primary that a Switchover found.
	From engine.ID `json:"from,omitempty"`
	// Failure is why a rollout was stopped while it ran.
	Failure string `json:"failure,omitempty"`
}

// Ran reports whether a task of that name has been started.
func (e *Entry) Ran(task string) bool { return len(e.unused(token("task", task))) == 0 }

// Start returns the entry that starts the last of tasks, beside the others. It asks for no new revision.
func (in Input) Start(tasks []Task) *Entry {
	next := in.Log.next(TaskStarted)
	next.Tasks = tasks
	next.use(token("task", tasks[len(tasks)-1].Name), in.Requests)
	return in.Log.finish(next)
}

// StartRestart is Start with a restart request. It returns nil unless the head of the log carries out the spec.
func (in Input) StartRestart(tasks []Task) *Entry { return in.request(tasks, in.restart) }

// StartApplyHeld is Start with a request for the held changes. It returns nil unless the head of the log carries out the spec.
func (in Input) StartApplyHeld(tasks []Task) *Entry {
	return in.request(tasks, func(next *Entry, today render.Rendering) {
		if in.held(in.Log.Head()) != nil {
			in.applyHeld(next, today)
			next.Requested = true
		}
	})
}

func (in Input) request(tasks []Task, ask func(*Entry, render.Rendering)) *Entry {
	head := in.Log.Head()
	today, err := in.Render(in.Spec)
	if err != nil || head.Cluster != in.Cluster || head.Generation != in.Generation {
		return nil
	}
	next := in.Start(tasks)
	next.Completed = head.Completed
	ask(next, today)
	return in.Log.finish(next)
}
