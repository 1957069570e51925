package revision

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

// change is one difference between two trees. A nil side is absent.
type change struct {
	path     path
	from, to tree
}

// orderSegment ends the path of a change to the order of a named list.
const orderSegment = "(order)"

// leafChanges returns a change for each leaf that differs.
func leafChanges[T any](from, to T) []change { return compare(differ{leaves: true}, from, to) }

func compare[T any](d differ, from, to T) []change {
	before, after := mustMarshal(&from), mustMarshal(&to)
	if bytes.Equal(before, after) {
		return nil // which is the usual case, and far quicker to see here
	}
	return d.walk(nil, parseTree(before), parseTree(after))
}

type differ struct {
	// leaves takes an added or removed branch apart, where it would otherwise be one change.
	leaves bool
}

func (d differ) walk(at path, from, to tree) []change {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	fromKeys, fromChildren := branches(from)
	toKeys, toChildren := branches(to)
	isLeaf := (from != nil && fromChildren == nil) || (to != nil && toChildren == nil) || len(fromKeys)+len(toKeys) == 0
	isWholeItem := (from == nil || to == nil) && len(at) > 0 && strings.HasPrefix(at[len(at)-1], "[")
	if isLeaf || (isWholeItem && !d.leaves) {
		return []change{{slices.Clone(at), from, to}}
	}

	var changes []change
	keptBefore := slices.DeleteFunc(slices.Clone(fromKeys), func(key string) bool { return toChildren[key] == nil })
	keptAfter := slices.DeleteFunc(slices.Clone(toKeys), func(key string) bool { return fromChildren[key] == nil })
	if !slices.Equal(keptBefore, keptAfter) {
		changes = append(changes, change{slices.Concat(at, path{orderSegment}), strings.Join(keptBefore, ""), strings.Join(keptAfter, "")})
	}
	added := slices.DeleteFunc(toKeys, func(key string) bool { return fromChildren[key] != nil })
	for _, key := range append(fromKeys, added...) {
		changes = append(changes, d.walk(append(at, key), fromChildren[key], toChildren[key])...)
	}
	return changes
}

// Limits on a description, which has to fit in status.
const (
	maxChanges    = 64
	maxPathRunes  = 200
	maxValueRunes = 160
)

// Describe lists the differences between two contents for a person, each as "path: old -> new".
func Describe(from, to engine.Content) []string {
	changes := compare(differ{}, from, to)
	lines := make([]string, 0, len(changes))
	for _, c := range changes {
		if len(lines) == maxChanges-1 && len(changes) > maxChanges {
			return append(lines, fmt.Sprintf("and %d more", len(changes)-len(lines)))
		}
		lines = append(lines, c.String())
	}
	return lines
}

func (c change) String() string {
	name := strings.Replace(c.path.String(), "config.settings.", "config.", 1)
	from, to := show(name, c.from), show(name, c.to)
	if from == to {
		return fmt.Sprintf("%s: changed", clip(name, maxPathRunes))
	}
	return fmt.Sprintf("%s: %s -> %s", clip(name, maxPathRunes), from, to)
}

// People do put credentials straight into pod templates. Status must not repeat them.
var (
	looksSecret = regexp.MustCompile(`(?i)pass(word|wd|\b|_)|token|secret|credential|api.?key|access.?key|_key\b|://[^/@\s]*:[^/@\s]*@`)
	references  = regexp.MustCompile(`(?i)imagePullSecrets|secret(Name|KeyRef|Ref)|automountServiceAccountToken|^secrets\.`)
)

func show(name string, value tree) string {
	if items, isList := value.([]tree); isList && len(items) == 1 {
		value = items[0]
	}
	text, isText := value.(string)
	if !isText {
		text = string(mustMarshal(value))
	}
	switch {
	case value == nil:
		return "(none)"
	case looksSecret.MatchString(references.ReplaceAllString(name+" "+text, "")):
		return "(hidden)"
	case strings.Contains(text, "\n"):
		return fmt.Sprintf("(%d lines)", strings.Count(strings.TrimSpace(text), "\n")+1)
	}
	return clip(text, maxValueRunes)
}

func clip(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}

// Covers reports whether live has every value that want sets, whatever else a server or a webhook has added.
// It takes the nulls out of both.
func Covers(live, want map[string]any) bool {
	return !slices.ContainsFunc(differ{leaves: true}.walk(nil, withoutNulls(live), withoutNulls(want)), func(c change) bool {
		return c.to != nil && c.path[len(c.path)-1] != orderSegment
	})
}
