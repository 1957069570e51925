package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	defaultProgressDeadline = 10 * time.Minute
	minVolumeBytes          = 1 << 20
	maxVolumeBytes          = 1 << 60
	// maxGroupName leaves room for the hash that a StatefulSet adds to its name in a label.
	maxGroupName = 52
	// MaxMembers bounds a cluster's pods. Each member of a sharded one reports on all the others.
	MaxMembers = 300

	anotherCluster = "; create another cluster and move the data"
)

var (
	storagePath = field.NewPath("spec", "storage")
	sizePath    = storagePath.Child("size")
	shardsPath  = field.NewPath("spec", "shards")
	racksPath   = field.NewPath("spec", "racks")
	rolloutPath = field.NewPath("spec", "rollout")
)

// obstacle says why this operator must leave the cluster's objects as they are.
func (p *planner) obstacle() *engine.Wait {
	switch {
	case p.head != nil && p.head.Foreign:
		return engine.Waitf(NewerOperatorNeeded, "entry %d of the revision log is from a newer operator; this one only keeps the database serving", p.head.Sequence)
	case p.UnknownFields != "":
		return engine.Waitf(NewerOperatorNeeded, "the spec is for a newer operator (%s); this one only keeps the database serving", p.UnknownFields)
	case p.Taken != "" && (p.head == nil || p.Decision.Next == nil || p.rejection() != nil): // an edit may do without that object
		return engine.Waitf(NameTaken, "metadata.name: %s exists and is not this cluster's; remove it, or label it %s=%s to have it adopted",
			p.Taken, v1alpha1.ClusterLabel, p.Cluster.Name)
	default:
		return nil
	}
}

// rejection says why the spec in the resource must not enter the log. The last one that did stays in force.
func (p *planner) rejection() *engine.Wait {
	next := p.Decision.Next
	if next != nil && next.Cause == revision.Adopted {
		return nil // it records what is there, whatever the spec says
	}
	err := p.Decision.Invalid
	if err == nil && next != nil {
		err = p.checkSpec(&next.Spec)
	}
	if err != nil {
		return engine.Waitf(InvalidSpec, "%s", err)
	}
	if next != nil {
		return p.admitSecrets(next)
	}
	return nil
}

// checkSpec checks the fields that no renderer sees, and the edits that existing data forbids.
func (p *planner) checkSpec(spec *v1alpha1.StatefulClusterSpec) error {
	if _, _, err := durationsOf(spec); err != nil {
		return err
	}
	if _, err := windowsOf(spec); err != nil {
		return err
	}
	if err := cmp.Or(p.checkOrigin(spec), p.checkLayout(spec), p.checkRacks(spec)); err != nil {
		return err
	}
	storage, err := storageOf(spec)
	if err != nil || p.head == nil {
		return err
	}
	if p.written() && spec.Engine != p.head.Spec.Engine {
		return field.Forbidden(field.NewPath("spec", "engine"), fmt.Sprintf("cannot change from %s, which may have written what %s cannot read", p.head.Spec.Engine, spec.Engine)+anotherCluster)
	}
	if p.completed != nil && spec.Storage.Ephemeral != p.head.Spec.Storage.Ephemeral {
		return field.Forbidden(storagePath.Child("ephemeral"), "cannot change once the cluster has run"+anotherCluster)
	}
	for _, m := range p.members {
		c := m.Claim
		if c != nil && !c.Blank && !spec.Storage.Ephemeral && storage.Bytes < min(p.storage.Bytes, c.Bytes) && c.Bytes <= c.Capacity {
			return field.Forbidden(sizePath, fmt.Sprintf("volumes cannot shrink, and that of %s has %s", m.ID, bytes(c.Bytes)))
		}
	}
	return nil
}

// written reports whether there may be data.
func (p *planner) written() bool {
	return p.completed != nil || p.members.any(func(m *member) bool { return m.keepsClaim() && m.Record.Standing != "" })
}

// checkLayout checks the shards or racks.
func (p *planner) checkLayout(spec *v1alpha1.StatefulClusterSpec) error {
	path, count, groups := shardsPath, int(spec.Shards), spec.Groups(p.Cluster.Name)
	if p.racked != nil || len(spec.Racks) > 0 {
		path, count = racksPath, len(spec.Racks)
	}
	switch longest := slices.MaxFunc(groups, func(a, b string) int { return len(a) - len(b) }); {
	case len(longest) > maxGroupName:
		return field.Invalid(path, count, fmt.Sprintf("would name a StatefulSet %s, which is over %d characters; shorten metadata.name", longest, maxGroupName))
	case spec.Members() > MaxMembers:
		return field.Invalid(path, count, fmt.Sprintf("times spec.replicas must be at most %d", MaxMembers))
	case p.head != nil && (spec.Shards > 0) != (p.head.Spec.Shards > 0):
		return field.Forbidden(shardsPath, "cannot be added or removed, since a server in cluster mode keeps its data differently and needs other clients"+anotherCluster)
	}
	for _, g := range p.Groups {
		i := slices.IndexFunc(g.Members, func(m Member) bool { return m.keepsClaim() && !m.Claim.Blank && m.Record.Standing != engine.Left })
		if i >= 0 && p.head == nil && !sameLayout(spec, p.Cluster.Name, g) {
			return field.Forbidden(path, fmt.Sprintf("does not fit the volume of %s, which an earlier cluster of this name left; "+
				"set it as that had it, delete those claims, or use another name", g.Members[i].ID))
		}
	}
	return nil
}

func (p *planner) checkRacks(spec *v1alpha1.StatefulClusterSpec) error {
	racked := p.racked
	if p.head != nil && spec.Engine != p.head.Spec.Engine {
		racked, _ = p.AskedTopology.(engine.Racked)
	}
	switch {
	case racked == nil && len(spec.Racks) > 0:
		return field.Forbidden(racksPath, fmt.Sprintf("%s runs without racks", spec.Engine))
	case racked == nil && spec.Rollout.Step == v1alpha1.StepRack:
		return field.Forbidden(rolloutPath.Child("step"), fmt.Sprintf("%s runs without racks", spec.Engine))
	case racked == nil:
		return nil
	case p.head != nil && (len(spec.Racks) > 0) != (len(p.head.Spec.Racks) > 0):
		return field.Forbidden(racksPath, "a cluster has racks from its creation or never, since a member cannot change its rack"+anotherCluster)
	}
	for i, rack := range spec.Racks {
		for _, g := range p.groups {
			// A rack that is leaving knows its zone only from its StatefulSet, which may have been deleted.
			if known := g.wanted > 0 || g.rack.Zone != ""; known && g.rack.Name == rack.Name && g.rack.Zone != rack.Zone {
				return field.Forbidden(racksPath.Index(i).Child("zone"),
					fmt.Sprintf("cannot change from %q, since volumes stay in their zone; put a rack of another name in its place", g.rack.Zone))
			}
		}
	}
	if p.written() && spec.Engine == p.head.Spec.Engine {
		return racked.Admit(spec, &p.head.Spec)
	}
	return racked.Admit(spec, nil)
}

func storageOf(spec *v1alpha1.StatefulClusterSpec) (Storage, error) {
	if spec.Storage.Ephemeral {
		if spec.Storage.Size != "" || spec.Storage.StorageClassName != nil {
			return Storage{}, field.Forbidden(storagePath.Child("ephemeral"), "cannot be set together with size or storageClassName")
		}
		return Storage{}, nil
	}
	size, err := spec.Storage.Size.Parse(sizePath)
	if err == nil && (size.CmpInt64(minVolumeBytes) < 0 || size.CmpInt64(maxVolumeBytes) > 0) {
		err = field.Invalid(sizePath, spec.Storage.Size, "must be between 1Mi and 1Ei; mind the unit, as in 10Gi")
	}
	return Storage{Bytes: size.Value(), Class: ptr.Deref(spec.Storage.StorageClassName, DefaultClass)}, err
}

func durationsOf(spec *v1alpha1.StatefulClusterSpec) (deadline, soak time.Duration, err error) {
	if given := spec.Rollout.ProgressDeadline; given != "" {
		deadline, err = given.Parse(rolloutPath.Child("progressDeadline"))
	}
	if given := spec.Rollout.Soak; err == nil && !slices.Contains([]v1alpha1.Duration{"", "0", "0s", "0m", "0h"}, given) {
		soak, err = given.Parse(rolloutPath.Child("soak"))
	}
	return cmp.Or(deadline, defaultProgressDeadline), soak, err
}

// Quantity returns a size in its shortest form.
func Quantity(size int64) resource.Quantity {
	binary, decimal := resource.NewQuantity(size, resource.BinarySI), resource.NewQuantity(size, resource.DecimalSI)
	if len(decimal.String()) < len(binary.String()) {
		return *decimal
	}
	return *binary
}

func bytes(size int64) string { return new(Quantity(size)).String() }
