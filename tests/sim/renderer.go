package sim

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/render"
	"holdfast.dev/holdfast/internal/revision"
)

// flaw is what is wrong with a revision.
type flaw string

const (
	sound       flaw = ""
	tooBig      flaw = "too big"
	noSuchImage flaw = "no such image"
	crashes     flaw = "crashes"
	neverReady  flaw = "never ready"
	refused     flaw = "refused"
)

// A spec has four things that reach pods. Its image and the setting take a restart; the knob and the memory limit do not.
// The first three read "<version>" or "<version> <flaw>".
const (
	setting = "setting"
	knob    = "knob"
	// capacity follows from the memory limit.
	capacity = "capacity"
)

// Memory, in the units of a limit.
const (
	firstLimit = 1000
	nodeMemory = 5000
	dataMemory = 200
)

func flawOf(r *revision.Revision) flaw {
	return flawOfPod(r.Image(), r.Content.Config.Settings[setting][0], r.Content.Config.Settings[knob][0], r.MemoryLimit())
}

func flawOfSpec(spec *v1alpha1.StatefulClusterSpec) flaw {
	return flawOfPod(spec.Image, valueOf(spec, setting), valueOf(spec, knob), limitOf(spec))
}

func flawOfPod(image, setting, knob string, limit int64) flaw {
	if limit > nodeMemory {
		return tooBig
	}
	return flawIn(image, setting, knob)
}

func flawIn(values ...string) flaw {
	for _, value := range values {
		if _, flawed, is := strings.Cut(value, " "); is {
			return flaw(flawed)
		}
	}
	return sound
}

func valueOf(spec *v1alpha1.StatefulClusterSpec, name string) string {
	return string(spec.Config[name].Raw)
}

func limitOf(spec *v1alpha1.StatefulClusterSpec) int64 {
	limit, _ := strconv.ParseInt(string(spec.Resources.Limits["memory"]), 10, 64) // the world wrote it
	return limit
}

// renderer stands in for an engine's. Each version of the operator has a default of its own.
func renderer(version int) func(v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
	return func(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
		return render.Rendering{Content: engine.Content{
			Config: engine.Config{StampLine: engine.StampPlaceholder, Settings: map[string][]string{
				setting: {valueOf(&spec, setting)}, knob: {valueOf(&spec, knob)},
				capacity: {strconv.FormatInt(limitOf(&spec)*2/3, 10)}, "default": {strconv.Itoa(version)},
			}},
			Pod: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name: v1alpha1.DatabaseContainer, Image: spec.Image,
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: plan.Quantity(limitOf(&spec))}},
			}}}},
		}}, nil
	}
}

// tuning implements engine.Tuning.
type tuning struct{}

func (tuning) Live(name string) bool  { return name == knob || name == capacity }
func (tuning) Resettable(string) bool { return false }

func (tuning) Capacity(config engine.Config) int64 {
	bytes, _ := strconv.ParseInt(config.Settings[capacity][0], 10, 64) // the renderer wrote it
	return bytes
}
