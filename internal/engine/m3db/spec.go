package m3db

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const (
	// copies is the replication factor: the least with which a node can stop while a majority is left.
	copies           = 3
	defaultShards    = 256
	day              = 24 * time.Hour
	defaultRetention = 2 * day
)

var (
	namespacesPath = specPath.Child("m3db", "namespaces")
	// namespaceName is narrow, as it becomes the name of a folder.
	namespaceName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`)
)

// Check refuses a spec that M3DB cannot carry out, and an edit that it cannot follow. Was is nil for a new cluster.
func Check(spec, was *v1alpha1.StatefulClusterSpec) error {
	if len(spec.Racks) < copies {
		return field.Required(specPath.Child("racks"), "M3DB keeps three copies of its data, each in another rack, so it needs at least three")
	}
	if shards := shardsOf(spec); shards*copies < spec.Members() {
		return field.Invalid(specPath.Child("replicas"), spec.Replicas, "some members would have no copy of any of the "+strconv.Itoa(shards)+" shards")
	}
	namespaces, err := namespacesOf(spec)
	if err != nil || was == nil {
		return err
	}
	existing, _ := namespacesOf(was) // those of a spec that was refused have never been created
	for _, old := range existing {
		if !slices.Contains(namespaces, old) {
			return field.Forbidden(namespacesPath.Key(old.name), "a namespace that exists cannot be changed or removed; others can be added")
		}
	}
	return nil
}

func shardsOf(spec *v1alpha1.StatefulClusterSpec) int {
	return int(cmp.Or(spec.M3DB.NumberOfShards, defaultShards))
}

// namespace is one of the spec's, with its defaults filled in.
type namespace struct {
	name                             string
	retention, blockSize, resolution time.Duration
}

func namespacesOf(spec *v1alpha1.StatefulClusterSpec) (namespaces []namespace, err error) {
	given := spec.M3DB.Namespaces
	if len(given) == 0 {
		given = []v1alpha1.M3DBNamespace{{Name: "default"}}
	}
	for i, item := range given {
		ns, err := readNamespace(item, namespacesPath.Index(i))
		if err != nil {
			return nil, err
		}
		// The coordinator finds a namespace by these, and serves none at all if two are alike.
		if twin := slices.IndexFunc(namespaces, func(other namespace) bool {
			return other.resolution == ns.resolution && (ns.resolution == 0 || other.retention == ns.retention)
		}); twin >= 0 {
			return nil, invalid(namespacesPath.Index(i).Child("resolution"),
				"must set it apart from %s: only one namespace has none, and no two share both a resolution and a retention", namespaces[twin].name)
		}
		namespaces = append(namespaces, ns)
	}
	if !slices.ContainsFunc(namespaces, func(ns namespace) bool { return ns.resolution == 0 }) {
		return nil, field.Required(namespacesPath, "one namespace must have no resolution, to take the samples as they are written")
	}
	return namespaces, nil
}

func readNamespace(given v1alpha1.M3DBNamespace, path *field.Path) (ns namespace, err error) {
	if ns.name = given.Name; !namespaceName.MatchString(ns.name) {
		return ns, field.Invalid(path.Child("name"), ns.name, "must be letters, digits, '_', '.' and '-', from a letter or digit on")
	}
	if ns.retention, err = readDuration(given.Retention, defaultRetention, path.Child("retention")); err != nil {
		return ns, err
	}
	if ns.blockSize, err = readDuration(given.BlockSize, blockSizeFor(ns.retention), path.Child("blockSize")); err != nil {
		return ns, err
	}
	if ns.resolution, err = readDuration(given.Resolution, 0, path.Child("resolution")); err != nil {
		return ns, err
	}
	switch {
	case ns.blockSize < time.Minute:
		return ns, field.Invalid(path.Child("blockSize"), given.BlockSize, "must be at least 1m")
	case ns.retention < ns.blockSize:
		return ns, field.Invalid(path.Child("retention"), ns.retention.String(), "must be at least the block size, "+ns.blockSize.String())
	case ns.resolution > ns.blockSize:
		return ns, field.Invalid(path.Child("resolution"), given.Resolution, "must be at most the block size, "+ns.blockSize.String())
	}
	return ns, nil
}

// readDuration also takes whole days, in which retention is usually given.
func readDuration(text v1alpha1.Duration, unset time.Duration, path *field.Path) (time.Duration, error) {
	if text == "" {
		return unset, nil
	}
	if number, inDays := strings.CutSuffix(string(text), "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil && days > 0 {
			return time.Duration(days) * day, nil
		}
	}
	return text.Parse(path)
}

// blockSizeFor keeps the number of files in bounds. It must never change, as existing namespaces were made by it.
func blockSizeFor(retention time.Duration) time.Duration {
	switch {
	case retention <= day/2:
		return 30 * time.Minute
	case retention <= day:
		return time.Hour
	case retention <= 7*day:
		return 2 * time.Hour
	case retention <= 30*day:
		return day / 2
	default:
		return day
	}
}
