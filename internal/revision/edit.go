package revision

import (
	"slices"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
)

// edit is the set of leaves that a user has touched, in going from one spec to another.
// Both are rendered by today's code, so that no change of the operator's own is among them.
type edit []path

// editSince returns what the user has touched since the spec was before.
func (in Input) editSince(before v1alpha1.StatefulClusterSpec, now render.Rendering) edit {
	// A spec that today's code refuses renders as nothing, and then everything counts as touched.
	then, _ := in.Render(before)
	var touched edit
	// Setting a value to today's default changes no rendering, and still it is the user's choice.
	for _, c := range slices.Concat(leafChanges(then.Content, now.Content), leafChanges(then.Chosen, now.Chosen)) {
		touched = append(touched, c.path)
	}
	return touched
}

func (e edit) reachesPods() bool {
	return slices.ContainsFunc(e, func(p path) bool { return p.under("pod") || p.under("config") })
}

// outstanding splits the differences between deployed and today into those that the user asked for, and the rest.
func (e edit) outstanding(deployed, today engine.Content) (asked, held []change) {
	for _, c := range leafChanges(deployed, today) {
		if slices.ContainsFunc(e, func(p path) bool { return p.under(c.path...) }) {
			asked = append(asked, c)
		} else {
			held = append(held, c)
		}
	}
	return asked, held
}

// carriedOut returns the content that carries out the edit. An edit to live fields changes those alone.
// Any other restarts the pods anyway, and takes the held changes along.
func (in Input) carriedOut(e edit, deployed, today engine.Content) (content engine.Content, changed bool) {
	asked, held := e.outstanding(deployed, today)
	if len(asked) == 0 {
		return deployed, false
	}
	if len(held) == 0 || slices.ContainsFunc(asked, func(c change) bool { return !in.live(c) }) {
		return today, true
	}
	grafted, donor := treeOf(deployed), treeOf(today)
	for _, c := range asked {
		grafted = graft(grafted, donor, c.path)
	}
	return contentOf(grafted), true
}

// live reports whether a change could be made to a running cluster.
func (in Input) live(c change) bool {
	switch p := c.path; {
	case p.under("services"), p.under("policy"), p.under("budget"):
		return true
	case p.under("pod", "spec", "containers", "["+v1alpha1.DatabaseContainer+"]", "resources"):
		return true
	case p.under("config", "settings"):
		return in.Live(p[2])
	default:
		return false
	}
}
