package render

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// patch is a strategic merge patch that is known to fit a T.
type patch[T any] struct {
	data []byte
	path *field.Path
	// tree is data, decoded.
	tree any
	// sets holds the values that it sets.
	sets T
}

func raw(value *apiextensionsv1.JSON) []byte {
	if value == nil {
		return nil
	}
	return value.Raw
}

func readPatch[T any](data []byte, path *field.Path) (patch[T], error) {
	p := patch[T]{data: data, path: path}
	if p.empty() {
		return p, nil
	}
	if len(data) > maxBytes {
		return p, tooLong(path)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&p.tree); err != nil {
		return p, invalid(path, "%v", err)
	}
	sets, err := conform(p.tree, reflect.TypeFor[T](), path)
	if err != nil {
		return p, err
	}
	if err := convert(sets, &p.sets); err != nil {
		return p, invalid(path, "%v", err)
	}
	return p, nil
}

func (p patch[T]) empty() bool { return len(p.data) == 0 }

// apply returns a patched copy.
func (p patch[T]) apply(original T) (patched T, err error) {
	data, err := json.Marshal(original)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, p.data, original)
	}
	if err == nil {
		// A merge leaves a directive in place where it has nothing to act on.
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&patched)
	}
	if err != nil {
		return patched, invalid(p.path, "%v", err)
	}
	return patched, nil
}

func convert(tree, into any) error {
	data, err := json.Marshal(tree)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// directive is the key by which a patch replaces or deletes, where it would otherwise merge.
const directive = "$patch"

// conform checks decoded JSON against a type, and returns it without what only removes: nulls and directives.
// A strict decoder would refuse directives, give no list index for a mistyped field, and parse quantities unbounded.
func conform(value any, t reflect.Type, path *field.Path) (any, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	decodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	switch {
	case value == nil:
		return nil, nil
	case t == reflect.TypeFor[resource.Quantity]():
		var quantity v1alpha1.Quantity
		if err := convert(value, &quantity); err != nil {
			return nil, err
		}
		_, err := quantity.Parse(path)
		return value, err
	case !decodesItself && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		return conformObject(value, t, path)
	case t.Kind() == reflect.Slice:
		return conformList(value, t.Elem(), "", path)
	case convert(value, reflect.New(t).Interface()) != nil:
		return nil, field.TypeInvalid(path, field.OmitValueType{}, "must be "+describe(t))
	}
	return value, nil
}

func conformObject(value any, t reflect.Type, path *field.Path) (any, error) {
	object, ok := value.(map[string]any)
	if !ok {
		return nil, field.TypeInvalid(path, field.OmitValueType{}, "must be a map")
	}
	sets := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		set, err := conformEntry(key, object[key], t, path)
		if err != nil {
			return nil, err
		}
		if set != nil {
			sets[key] = set
		}
	}
	if object[directive] == "delete" {
		return nil, nil
	}
	return sets, nil
}

func conformEntry(key string, value any, t reflect.Type, path *field.Path) (any, error) {
	if key == directive {
		// A merge would silently drop a map that replaces one that is not there.
		if value != "delete" {
			return nil, invalid(path.Child(key), "must be delete, or replace as a list item of its own; null removes a key from a map")
		}
		return nil, nil
	}
	if t.Kind() == reflect.Map {
		return conform(value, t.Elem(), path.Key(key))
	}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != key || name == "" || !inlined(t, f) {
			continue
		}
		if mergeKey := f.Tag.Get("patchMergeKey"); mergeKey != "" && value != nil {
			return conformList(value, f.Type.Elem(), mergeKey, path.Child(key))
		}
		return conform(value, f.Type, path.Child(key))
	}
	return nil, field.Forbidden(path.Child(key), "unknown field")
}

// inlined reports whether JSON has f directly in t. Go also promotes the fields of an embedded struct that JSON nests.
func inlined(t reflect.Type, f reflect.StructField) bool {
	name, _, _ := strings.Cut(t.Field(f.Index[0]).Tag.Get("json"), ",")
	return len(f.Index) == 1 || name == ""
}

func conformList(value any, item reflect.Type, mergeKey string, path *field.Path) (any, error) {
	list, ok := value.([]any)
	if !ok {
		return nil, field.TypeInvalid(path, field.OmitValueType{}, "must be a list")
	}
	var sets []any
	for i, value := range list {
		object, _ := value.(map[string]any)
		switch {
		case value == nil:
			return nil, field.Required(path.Index(i), "a list has no empty items")
		case mergeKey == "" && object[directive] != nil:
			return nil, field.Forbidden(path.Index(i).Child(directive), "this list is always replaced whole")
		case object[directive] == "replace" && len(object) == 1:
			continue
		}
		set, err := conform(value, item, path.Index(i))
		if err != nil {
			return nil, err
		}
		if mergeKey != "" && object[mergeKey] == nil {
			return nil, field.Required(path.Index(i).Child(mergeKey), "items of this list are merged by it")
		}
		if set != nil {
			sets = append(sets, set)
		}
	}
	return sets, nil
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string; put it in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Int32, reflect.Int64:
		return "a whole number that fits an " + t.Kind().String()
	default:
		return "a valid " + t.Name()
	}
}
