package ring

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// Admit implements engine.Racked.
func (t Topology) Admit(spec, was *v1alpha1.StatefulClusterSpec) error {
	path := field.NewPath("spec")
	if spec.Storage.Ephemeral {
		return field.Forbidden(path.Child("storage", "ephemeral"), "a member of a ring needs a volume, or it would lose its place at every restart")
	}
	if was != nil {
		if err := cmp.Or(
			fixed(path.Child("cassandra", "clusterName"), was.Cassandra.ClusterName, spec.Cassandra.ClusterName),
			fixed(path.Child("cassandra", "datacenter"), was.Cassandra.Datacenter, spec.Cassandra.Datacenter),
			fixed(path.Child("m3db", "numberOfShards"), was.M3DB.NumberOfShards, spec.M3DB.NumberOfShards),
		); err != nil {
			return err
		}
	}
	if t.Check == nil {
		return nil
	}
	return t.Check(spec, was)
}

func fixed[T comparable](path *field.Path, was, now T) error {
	var unset T
	switch was {
	case now:
		return nil
	case unset:
		return field.Forbidden(path, "cannot be set once the ring has formed without it")
	default:
		return field.Forbidden(path, fmt.Sprintf("cannot change from %v, with which the ring has formed", was))
	}
}
