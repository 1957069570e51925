// Package render turns a cluster's spec into everything that the operator deploys for it.
// The engine supplies the database's part; what all engines share is added here. It is pure.
package render

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// maxBytes bounds the config and each template. They are stored in every entry of the revision log.
const maxBytes = 64 << 10

var specPath = field.NewPath("spec")

// Environment is what a rendering takes from the operator's installation.
type Environment struct {
	// PodDefaults is a patch from ParsePodDefaults, or nil. It lies under each cluster's own.
	PodDefaults []byte
	// AssignsUIDs is true where the platform picks a pod's user and groups and refuses others, as OpenShift does.
	AssignsUIDs bool
}

// Digest tells environments apart, and gives nothing of them away.
func (e Environment) Digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%t %s", e.AssignsUIDs, e.PodDefaults))
	return hex.EncodeToString(sum[:5])
}

// Rendering is what a spec comes to.
type Rendering struct {
	Content engine.Content
	// Chosen is the part of Content that the user set, be it to a default. Its zero values say nothing.
	Chosen engine.Content
}

// Render returns what to deploy for the cluster of that name, or an error that names the field at fault.
// It reads nothing of how many members there are, the size and class of their volumes, or the rollout.
func (e Environment) Render(r engine.Renderer, name string, spec v1alpha1.StatefulClusterSpec) (Rendering, error) {
	in, err := e.read(name, spec)
	if err != nil {
		return Rendering{}, err
	}
	content, err := r.Render(name, in.Spec)
	if err != nil {
		return Rendering{}, err
	}
	if len(content.Config.File()) > maxBytes {
		return Rendering{}, tooLong(specPath.Child("config"))
	}
	content.Secrets = cmp.Or(content.Secrets, in.Secrets)
	content.Budget = policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: members(name)}

	e.addPodBasics(name, &content)
	if content.Pod, err = patchPod(content.Pod, in.podDefaults, in.podTemplate); err != nil {
		return Rendering{}, err
	}
	chosen := engine.Content{Config: chosenConfig(r, in.Spec, content.Config), Pod: in.chosenPod()}
	if chosen.Services, err = patchServices(content.Services, in.serviceTemplate); err != nil {
		return Rendering{}, err
	}
	if content.Policy, err = policy(name, spec.NetworkPolicy, content); err != nil {
		return Rendering{}, err
	}
	return Rendering{Content: content, Chosen: chosen}, nil
}

// input is a spec that has been parsed.
type input struct {
	engine.Spec
	// ownResources are without those of POD_DEFAULTS.
	ownResources             corev1.ResourceRequirements
	podDefaults, podTemplate patch[corev1.PodTemplateSpec]
	serviceTemplate          patch[serviceTemplate]
}

func (e Environment) read(name string, spec v1alpha1.StatefulClusterSpec) (in input, err error) {
	in.Spec = engine.Spec{Image: spec.Image, Ephemeral: spec.Storage.Ephemeral, Config: spec.Config, Cassandra: spec.Cassandra, M3DB: spec.M3DB}
	if spec.Image == "" || strings.ContainsFunc(spec.Image, unicode.IsSpace) {
		return in, field.Invalid(specPath.Child("image"), spec.Image, "must name an image, with no spaces")
	}
	configBytes := 0
	for setting, value := range spec.Config {
		configBytes += len(setting) + len(value.Raw)
	}
	if configBytes > maxBytes {
		return in, tooLong(specPath.Child("config"))
	}
	if in.Secrets, err = secrets(name, spec); err != nil {
		return in, err
	}
	if in.podDefaults, err = readPatch[corev1.PodTemplateSpec](e.PodDefaults, podDefaultsPath); err != nil {
		return in, err
	}
	if in.podTemplate, err = readPatch[corev1.PodTemplateSpec](raw(spec.PodTemplate), specPath.Child("podTemplate")); err != nil {
		return in, err
	}
	if in.serviceTemplate, err = readPatch[serviceTemplate](raw(spec.ServiceTemplate), specPath.Child("serviceTemplate")); err != nil {
		return in, err
	}
	if in.ownResources, err = readResources(spec.Resources); err != nil {
		return in, err
	}
	in.Resources = withDefaults(in.ownResources, database(&in.podDefaults.sets).Resources)
	return in, nil
}

func (in input) chosenPod() corev1.PodTemplateSpec {
	pod := in.podTemplate.sets.DeepCopy()
	if indexOfDatabase(pod) < 0 {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: v1alpha1.DatabaseContainer})
	}
	putDatabaseFirst(pod)
	db := database(pod)
	db.Image, db.Resources = in.Image, in.ownResources
	return *pod
}

func chosenConfig(r engine.Renderer, spec engine.Spec, config engine.Config) engine.Config {
	if len(spec.Config) == 0 {
		return engine.Config{}
	}
	chosen := engine.Config{Settings: map[string][]string{}}
	for setting := range spec.Config {
		name := r.Canonical(setting)
		chosen.Settings[name] = config.Settings[name]
	}
	return chosen
}

func members(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: engine.ClusterLabels(name)}
}

// invalid does not echo the value, which may be long or secret.
func invalid(path *field.Path, format string, args ...any) error {
	return field.Invalid(path, field.OmitValueType{}, fmt.Sprintf(format, args...))
}

func tooLong(path *field.Path) error { return field.TooLong(path, nil, maxBytes) }
