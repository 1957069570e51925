package controllers

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// maxOrdinal follows from the schema's bounds on replicas and shards.
const maxOrdinal = 99

// readGroups reads StatefulSets, then pods, then claims. A claim is made before its pod, so no pod seems to lack one.
func (p *pass) readGroups(ctx context.Context) error {
	p.sets, p.seats = map[string]*appsv1.StatefulSet{}, map[engine.ID]*seat{}
	if err := p.readSets(ctx); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := p.list(ctx, &pods, v1alpha1.GroupLabel); err != nil {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := p.list(ctx, &claims, v1alpha1.ClusterLabel); err != nil {
		return err
	}
	sizes := map[string]int{}
	for name := range p.sets {
		sizes[name] = 0
	}
	take := func(name string) *seat {
		group, ordinal, isNumbered := cutOrdinal(name)
		if !isNumbered || !p.isGroup(group) {
			return &seat{} // which nobody sees
		}
		sizes[group], p.seats[engine.ID(name)] = max(sizes[group], ordinal+1), p.seatOf(engine.ID(name))
		return p.seats[engine.ID(name)]
	}
	for i := range pods.Items {
		take(pods.Items[i].Name).pod = &pods.Items[i]
	}
	for i := range claims.Items {
		if name, isData := strings.CutPrefix(claims.Items[i].Name, claimPrefix); isData {
			take(name).claim = &claims.Items[i]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		g := plan.Group{Name: name, Set: p.setOf(p.sets[name]), Members: make([]plan.Member, sizes[name])}
		for ordinal := range g.Members {
			g.Members[ordinal] = p.memberOf(plan.MemberID(name, ordinal))
		}
		p.snapshot.Groups = append(p.snapshot.Groups, g)
	}
	return nil
}

// readSets also finds one that has lost its label, and a stranger under one of the spec's names.
func (p *pass) readSets(ctx context.Context) error {
	var sets appsv1.StatefulSetList
	if err := p.list(ctx, &sets, v1alpha1.ClusterLabel); err != nil {
		return err
	}
	for i := range sets.Items {
		if set := &sets.Items[i]; p.isGroup(set.Name) && p.mayManage(set) {
			p.sets[set.Name] = set
		}
	}
	for _, name := range p.cluster.Spec.Groups(p.cluster.Name) {
		if p.sets[name] != nil {
			continue
		}
		set := &appsv1.StatefulSet{}
		if found, err := p.get(ctx, name, set); err != nil {
			return err
		} else if found {
			p.sets[name] = set
		}
	}
	return nil
}

// isGroup reports whether a name is that of the cluster, of a shard, or of a rack, which begins with a letter.
func (p *pass) isGroup(name string) bool {
	cluster, _, isNumbered := cutOrdinal(name)
	rack, isNamed := strings.CutPrefix(name, p.cluster.Name+"-")
	return name == p.cluster.Name || isNumbered && cluster == p.cluster.Name || isNamed && rack >= "a"
}

func cutOrdinal(name string) (before string, ordinal int, found bool) {
	dash := strings.LastIndexByte(name, '-')
	ordinal, err := strconv.Atoi(name[dash+1:])
	return name[:max(dash, 0)], ordinal, err == nil && ordinal <= maxOrdinal && name[dash+1:] == strconv.Itoa(ordinal)
}

// seatOf returns an empty seat for a member that has no objects.
func (p *pass) seatOf(id engine.ID) *seat { return cmp.Or(p.seats[id], &seat{}) }

// members yields the snapshot's members, of every group.
func (p *pass) members(yield func(*plan.Member) bool) {
	for _, g := range p.snapshot.Groups {
		for i := range g.Members {
			if !yield(&g.Members[i]) {
				return
			}
		}
	}
}

// readNewNames looks for strangers under the names of members that are about to be created.
func (p *pass) readNewNames(ctx context.Context) error {
	if p.source == fromCache {
		return nil
	}
	for _, group := range p.cluster.Spec.Groups(p.cluster.Name) {
		first := 0
		if set := p.sets[group]; set != nil {
			first = int(*set.Spec.Replicas)
		}
		for ordinal := first; ordinal < int(p.cluster.Spec.Replicas) && p.cluster.Spec.Members() <= plan.MaxMembers; ordinal++ {
			if err := p.readNewName(ctx, string(plan.MemberID(group, ordinal))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) readNewName(ctx context.Context, name string) error {
	pod := &corev1.Pod{}
	err := p.APIReader.Get(ctx, client.ObjectKey{Namespace: p.cluster.Namespace, Name: name}, pod)
	if err == nil && !p.labelled(pod) {
		p.snapshot.Taken = describe(pod)
	}
	if err = client.IgnoreNotFound(err); err == nil && !p.cluster.Spec.Storage.Ephemeral {
		_, err = p.get(ctx, claimPrefix+name, &corev1.PersistentVolumeClaim{})
	}
	return err
}
