package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// sizedAnnotation holds plan.Marks.Sized.
const sizedAnnotation = "holdfast.dev/sized"

var errRebuffed = errors.New("it is not changed in place")

// databaseOf returns the pod's database container, or an empty one.
func databaseOf(pod *corev1.Pod) *corev1.Container {
	if i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == v1alpha1.DatabaseContainer }); i >= 0 {
		return &pod.Spec.Containers[i]
	}
	return &corev1.Container{}
}

// resizeOf goes by the container's real resources: that no condition speaks of a resize proves nothing.
func resizeOf(pod *corev1.Pod, db *corev1.ContainerStatus) plan.Resize {
	current := func(kind corev1.PodConditionType) corev1.PodCondition {
		if c := condition(pod, kind); c.Status == corev1.ConditionTrue && (c.ObservedGeneration == 0 || c.ObservedGeneration >= pod.Generation) {
			return c
		}
		return corev1.PodCondition{}
	}
	pending, underWay := current(corev1.PodResizePending), current(corev1.PodResizeInProgress)
	resize := plan.Resize{NoRoom: pending.Type != "", Trouble: pending.Message + underWay.Message}
	if underWay.Reason == corev1.PodReasonError {
		resize.FailingSince = underWay.LastTransitionTime.Time
	}
	want, has := databaseOf(pod).Resources, db.Resources
	resize.Unfinished = resize.NoRoom || underWay.Type != "" || has == nil ||
		!has.Limits.Memory().Equal(*want.Limits.Memory()) || !has.Requests.Memory().Equal(*want.Requests.Memory()) ||
		!sameCores(has.Limits, want.Limits) || !sameCores(has.Requests, want.Requests)
	return resize
}

// sameCores allows for the least quota and share that a cgroup can have.
func sameCores(a, b corev1.ResourceList) bool {
	const leastMillicores = 10
	return max(a.Cpu().MilliValue(), leastMillicores) == max(b.Cpu().MilliValue(), leastMillicores)
}

// resize sends nothing to a pod that has those resources already, which is all that an old Kubernetes would accept.
func (p *pass) resize(ctx context.Context, pod *corev1.Pod, resources corev1.ResourceRequirements) error {
	resized := pod.DeepCopy()
	overlay := func(onto *corev1.ResourceList, changed corev1.ResourceList) {
		if *onto == nil {
			*onto = corev1.ResourceList{}
		}
		maps.Copy(*onto, changed)
	}
	db := databaseOf(resized)
	overlay(&db.Resources.Limits, resources.Limits)
	overlay(&db.Resources.Requests, resources.Requests)
	if equality.Semantic.DeepEqual(db, databaseOf(pod)) {
		return nil
	}
	err := p.Client.SubResource("resize").Patch(ctx, resized, client.StrategicMergeFrom(pod, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		*pod = *resized
	}
	return err
}

// noteRebuff remembers an error which says that a pod cannot be changed in place. The next operator finds that out again.
func (p *pass) noteRebuff(member engine.ID, err error) error {
	if err == nil {
		return nil
	}
	// A pod that is made anew needs the quota too, and by then the old one would be gone.
	final := errors.Is(err, engine.ErrRefused) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), "quota")
	if !final && !errors.Is(err, engine.ErrOnlyAtStart) && !apierrors.IsNotFound(err) && !problem(err).Lasting {
		return err
	}
	rebuffs := map[types.UID]plan.Rebuff{}
	for _, seat := range p.seats {
		if seat.pod != nil && p.memory.rebuffs[seat.pod.UID].Message != "" {
			rebuffs[seat.pod.UID] = p.memory.rebuffs[seat.pod.UID]
		}
	}
	rebuffs[p.seatOf(member).pod.UID] = plan.Rebuff{
		Rollout: p.snapshot.Log.Head().Started, Time: p.snapshot.Now, Message: fmt.Sprintf("%s: %s", member, err), Final: final,
	}
	p.memory.rebuffs = rebuffs
	return fmt.Errorf("%w: %w", errRebuffed, err)
}
