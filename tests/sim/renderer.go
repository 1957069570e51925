package sim

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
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

// A spec has two things that reach pods: its image, and the one setting. Each reads "<version>" or "<version> <flaw>".
const setting = "setting"

func flawOf(r *revision.Revision) flaw {
	return flawIn(r.Image(), r.Content.Config.Settings[setting][0])
}

func flawIn(values ...string) flaw {
	for _, value := range values {
		if _, flawed, is := strings.Cut(value, " "); is {
			return flaw(flawed)
		}
	}
	return sound
}

func settingOf(spec *v1alpha1.StatefulClusterSpec) string { return string(spec.Config[setting].Raw) }

// renderer stands in for an engine's. Each version of the operator has a default of its own.
func renderer(version int) func(v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
	return func(spec v1alpha1.StatefulClusterSpec) (render.Rendering, error) {
		return render.Rendering{Content: engine.Content{
			Config: engine.Config{Settings: map[string][]string{setting: {settingOf(&spec)}, "default": {strconv.Itoa(version)}}},
			Pod:    corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: v1alpha1.DatabaseContainer, Image: spec.Image}}}},
		}}, nil
	}
}
