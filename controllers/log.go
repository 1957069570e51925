package controllers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/revision"
)

// decoded is an entry of the log, which the cache holds in place of its JSON. It is never changed.
type decoded struct {
	metav1.TypeMeta
	entry *revision.Entry
	// scripts are most of an entry, and much the same in all. While these last, there is one copy of each.
	scripts []unique.Handle[string]
}

// DeepCopyObject implements runtime.Object.
func (d *decoded) DeepCopyObject() runtime.Object { return d }

func decode(object *appsv1.ControllerRevision) *decoded {
	if d, cached := object.Data.Object.(*decoded); cached {
		return d
	}
	d := &decoded{entry: revision.Decode(object.Revision, object.Data.Raw)}
	for _, command := range d.entry.Revision.Commands() {
		for i := range command {
			script := unique.Make(command[i])
			d.scripts, command[i] = append(d.scripts, script), script.Value()
		}
	}
	return d
}

func (p *pass) readLog(ctx context.Context) error {
	var list appsv1.ControllerRevisionList
	if err := p.list(ctx, &list, v1alpha1.LogLabel); err != nil {
		return err
	}
	p.takeLog(list.Items...)
	return nil
}

func (p *pass) takeLog(objects ...appsv1.ControllerRevision) {
	p.entries = make(map[int64]*appsv1.ControllerRevision, len(objects))
	entries := make(map[types.UID]*decoded, len(objects))
	for i := range objects {
		object := &objects[i]
		if !p.owns(object) && len(object.OwnerReferences) > 0 {
			// Its log is being deleted in no order, so what is left may end on an old entry.
			p.doomed = append(p.doomed, object)
			continue
		}
		d := p.memory.entries[object.UID]
		if d == nil || p.source == fromCache {
			d = decode(object)
		}
		p.entries[d.entry.Sequence], entries[object.UID] = object, d
		p.snapshot.Log = append(p.snapshot.Log, d.entry)
		p.snapshot.Ownerless = p.snapshot.Ownerless || !p.owns(object)
	}
	p.memory.entries = entries
	slices.SortFunc(p.snapshot.Log, func(a, b *revision.Entry) int { return cmp.Compare(a.Sequence, b.Sequence) })
}

// appendEntry fails with AlreadyExists if the log has moved on since it was read.
func (p *pass) appendEntry(ctx context.Context, entry *revision.Entry) error {
	for _, object := range p.doomed {
		if err := client.IgnoreNotFound(p.remove(ctx, object)); err != nil {
			return err
		}
	}
	data, err := normalized(entry.Encode())
	if err != nil {
		return err
	}
	object := &appsv1.ControllerRevision{
		ObjectMeta: p.metaFor(fmt.Sprintf("%s-log-%d", p.cluster.Name, entry.Sequence)),
		Revision:   entry.Sequence,
		Data:       runtime.RawExtension{Raw: data},
	}
	// It lacks the group label, so no StatefulSet can take it for one of its own revisions.
	metav1.SetMetaDataLabel(&object.ObjectMeta, v1alpha1.LogLabel, "true")
	metav1.SetMetaDataLabel(&object.ObjectMeta, v1alpha1.RevisionLabel, string(entry.Revision.ID))
	if err := p.Client.Create(ctx, object); err != nil {
		return err
	}
	p.appended = object
	return nil
}

// normalized writes JSON as the API server does when it applies a patch. Data must not change by a byte,
// so in any other form the garbage collector could never take an entry's owner away.
func normalized(data []byte) ([]byte, error) {
	var fields map[string]any
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func (p *pass) adoptLog(ctx context.Context) error {
	for _, object := range p.entries {
		if !p.owns(object) {
			if err := p.patch(ctx, object, func() { object.OwnerReferences = p.withOwner(nil, true) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// runningRevisions returns what the StatefulSets and their pods say that they are, where there is no log to tell.
func (p *pass) runningRevisions() []revision.Revision {
	if len(p.snapshot.Log) > 0 {
		return nil
	}
	var carriers []*metav1.ObjectMeta
	for _, name := range slices.Sorted(maps.Keys(p.sets)) {
		if set := p.sets[name]; set.DeletionTimestamp == nil {
			carriers = append(carriers, &set.Spec.Template.ObjectMeta)
		}
	}
	for m := range p.members {
		seat := p.seatOf(m.ID)
		if seat.pod != nil && seat.pod.DeletionTimestamp == nil {
			carriers = append(carriers, &seat.pod.ObjectMeta)
		}
	}
	var running []revision.Revision
	for _, carrier := range carriers {
		if its, err := revision.Unpack(carrier.Annotations[packedAnnotation]); err == nil {
			running = append(running, its)
		}
	}
	return running
}
