package revision

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

// tree is decoded JSON without nulls, so that it does not depend on which unset fields a library knows.
// It is a map[string]tree, a []tree or a scalar, and nil stands for absence.
type tree = any

// path leads into a tree. The segment for an item of a named list is "[name]".
type path []string

func (p path) String() string {
	return strings.ReplaceAll(strings.Join(p, "."), ".[", "[")
}

func (p path) under(prefix ...string) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

func treeOf[T any](value T) tree { return parseTree(mustMarshal(value)) }

func parseTree(data []byte) tree {
	var t tree
	mustUnmarshal(data, &t)
	return withoutNulls(t)
}

func contentOf(t tree) engine.Content {
	var content engine.Content
	mustUnmarshal(mustMarshal(t), &content)
	return content
}

func withoutNulls(t tree) tree {
	switch t := t.(type) {
	case map[string]tree:
		maps.DeleteFunc(t, func(_ string, child tree) bool { return withoutNulls(child) == nil })
	case []tree:
		for _, child := range t {
			withoutNulls(child)
		}
	}
	return t
}

// branches returns the children of a map, or of a list whose items have distinct names, with their keys in order.
// Anything else is a leaf, and has none.
func branches(t tree) (keys []string, children map[string]tree) {
	switch t := t.(type) {
	case map[string]tree:
		return slices.Sorted(maps.Keys(t)), t
	case []tree:
		children = make(map[string]tree, len(t))
		for _, item := range t {
			fields, _ := item.(map[string]tree)
			name, _ := fields["name"].(string)
			key := "[" + name + "]"
			if name == "" || children[key] != nil {
				return nil, nil
			}
			keys, children[key] = append(keys, key), item
		}
	}
	return keys, children
}

// graft returns onto with what from has at the end of p. It changes neither.
func graft(onto, from tree, p path) tree {
	keys, children := branches(onto)
	_, donors := branches(from)
	if len(p) == 0 || children == nil || donors == nil {
		return from
	}
	children = maps.Clone(children)
	if !slices.Contains(keys, p[0]) {
		keys = append(keys, p[0])
	}
	children[p[0]] = graft(children[p[0]], donors[p[0]], p[1:])
	maps.DeleteFunc(children, func(_ string, child tree) bool { return child == nil })
	if _, isList := onto.([]tree); !isList {
		return children
	}
	var items []tree
	for _, key := range keys {
		if item := children[key]; item != nil {
			items = append(items, item)
		}
	}
	return items
}

// Only this package's own types and trees pass through these two, so a failure is a bug.

func mustMarshal[T any](value T) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(data.Bytes())
}

func mustUnmarshal[T any](data []byte, into *T) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		panic(err)
	}
}
