package revision

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"holdfast.dev/holdfast/internal/engine"
)

// These functions compare revisions, never a live pod: servers, webhooks and autoscalers add to those.

// SameFrame reports whether the pods of two revisions differ by nothing but settings and the database's resources.
func SameFrame(a, b *Revision) bool {
	frame := func(r *Revision) *corev1.PodTemplateSpec {
		pod := r.Content.Pod
		pod.Spec.Containers = slices.Clone(pod.Spec.Containers)
		database(&pod).Resources = corev1.ResourceRequirements{}
		return &pod
	}
	x, y := &a.Content.Config, &b.Content.Config
	return a.ID == b.ID || a.Restarts == b.Restarts && a.Image() == b.Image() &&
		x.Separator == y.Separator && x.StampLine == y.StampLine && equality.Semantic.DeepEqual(frame(a), frame(b))
}

// Tunable reports whether a running server can go from the config of one revision to that of another.
func Tunable(from, to *Revision, tuning engine.Tuning) bool {
	for setting, values := range to.Content.Config.Since(from.Content.Config) {
		if to.Content.Config.StampLine == "" || !tuning.Live(setting) || values == nil && !tuning.Resettable(setting) {
			return false
		}
	}
	return true
}

// resizable are the resources that Kubernetes can change in place.
var resizable = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// Resize returns the requests and limits that differ between two revisions, and whether Kubernetes can change them
// with no restart.
func Resize(from, to *Revision) (changed corev1.ResourceRequirements, inPlace bool) {
	db, inPlace := database(&to.Content.Pod), true
	differing := func(before, after corev1.ResourceList) corev1.ResourceList {
		for name := range before {
			_, kept := after[name]
			inPlace = inPlace && kept
		}
		after = maps.Clone(after)
		for name, quantity := range after {
			if was, had := before[name]; had && was.Equal(quantity) {
				delete(after, name)
			} else if !slices.Contains(resizable, name) ||
				slices.Contains(db.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer}) {
				inPlace = false
			}
		}
		return after
	}
	was := database(&from.Content.Pod)
	changed.Limits, changed.Requests = differing(was.Resources.Limits, db.Resources.Limits), differing(requests(was), requests(db))
	return changed, inPlace && qosClass(&from.Content.Pod.Spec) == qosClass(&to.Content.Pod.Spec)
}

// HasSize reports whether a container has the resources in which one revision differs from another, and there are some.
func HasSize(has corev1.ResourceRequirements, from, to *Revision) bool {
	covers := func(has, changed corev1.ResourceList) bool {
		for name, quantity := range changed {
			if !quantity.Equal(has[name]) {
				return false
			}
		}
		return true
	}
	if was, is := &database(&from.Content.Pod).Resources, &database(&to.Content.Pod).Resources; covers(was.Limits, is.Limits) && covers(was.Requests, is.Requests) {
		return false // which is the usual case, and far quicker to see here
	}
	changed, _ := Resize(from, to)
	return len(changed.Limits)+len(changed.Requests) > 0 && covers(has.Limits, changed.Limits) && covers(has.Requests, changed.Requests)
}

// requests returns those of a pod that is made from the container: a limit with no request is a request too.
func requests(container *corev1.Container) corev1.ResourceList {
	all := corev1.ResourceList{}
	maps.Copy(all, container.Resources.Limits)
	maps.Copy(all, container.Resources.Requests)
	return all
}

func qosClass(pod *corev1.PodSpec) corev1.PodQOSClass {
	bestEffort, guaranteed := true, true
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, name := range resizable {
			request, limit := requests(&container)[name], container.Resources.Limits[name]
			bestEffort = bestEffort && request.IsZero() && limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Equal(limit)
		}
	}
	switch {
	case bestEffort:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}

// MemoryLimit is that of the database's container, in bytes, or engine.Unlimited.
func (r *Revision) MemoryLimit() int64 {
	if limit := database(&r.Content.Pod).Resources.Limits.Memory(); !limit.IsZero() {
		return limit.Value()
	}
	return engine.Unlimited
}
