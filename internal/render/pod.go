package render

import (
	"bytes"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

var podDefaultsPath = field.NewPath("POD_DEFAULTS")

// ParsePodDefaults reads the YAML of POD_DEFAULTS. It returns nil if that is empty.
func ParsePodDefaults(yamlText string) ([]byte, error) {
	if len(yamlText) > maxBytes {
		return nil, tooLong(podDefaultsPath)
	}
	data, err := yaml.YAMLToJSONStrict([]byte(yamlText))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", podDefaultsPath, err)
	}
	if bytes.Equal(data, []byte("null")) {
		return nil, nil
	}
	defaults, err := readPatch[corev1.PodTemplateSpec](data, podDefaultsPath)
	if err != nil {
		return nil, err
	}
	resourcesPath := podDefaultsPath.Child("spec", "containers").Key(v1alpha1.DatabaseContainer).Child("resources")
	if err := checkResources(database(&defaults.sets).Resources, resourcesPath); err != nil {
		return nil, err
	}
	// What would be refused for every engine is refused now.
	anyPod := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: v1alpha1.DatabaseContainer, Image: "any image"}},
	}}
	if _, err := patchPod(anyPod, defaults, patch[corev1.PodTemplateSpec]{}); err != nil {
		return nil, err
	}
	return data, nil
}

// addPodBasics adds what the pods of every engine have: the restricted Pod Security level, and a spread.
func (e Environment) addPodBasics(name string, content *engine.Content) {
	pod := &content.Pod
	pod.Labels = engine.ClusterLabels(name)
	spec := &pod.Spec
	spec.AutomountServiceAccountToken = new(false)
	spec.EnableServiceLinks = new(false)

	security := &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		// Otherwise each start walks the whole volume.
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
	}
	if ids := spec.SecurityContext; ids != nil && !e.AssignsUIDs {
		security.RunAsUser, security.RunAsGroup, security.FSGroup = ids.RunAsUser, ids.RunAsGroup, ids.RunAsGroup
	}
	spec.SecurityContext = security
	database(pod).SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}

	// Members that share a budget hold the same data, so it is they that must not share a host or a zone.
	var together []string
	if content.BudgetPerGroup {
		together = []string{v1alpha1.GroupLabel}
	}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: members(name), MatchLabelKeys: together,
		})
	}
}

// patchPod applies POD_DEFAULTS and then the cluster's own template, and refuses what would break the operator's part.
func patchPod(ours corev1.PodTemplateSpec, defaults, template patch[corev1.PodTemplateSpec]) (corev1.PodTemplateSpec, error) {
	pod := *ours.DeepCopy()
	for i, p := range []patch[corev1.PodTemplateSpec]{defaults, template} {
		if p.empty() {
			continue
		}
		var err error
		if pod, err = p.apply(pod); err != nil {
			return pod, err
		}
		if i == 0 { // the default resources are already in ours, under those of the spec
			database(&pod).Resources = database(&ours).Resources
		}
		if err := guardPod(&ours, &pod, p.path); err != nil {
			return pod, err
		}
	}
	putDatabaseFirst(&pod)
	return pod, nil
}

func indexOfDatabase(pod *corev1.PodTemplateSpec) int {
	return slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == v1alpha1.DatabaseContainer })
}

// database returns the pod's database container, or an empty one that is not in the pod.
func database(pod *corev1.PodTemplateSpec) *corev1.Container {
	if i := indexOfDatabase(pod); i >= 0 {
		return &pod.Spec.Containers[i]
	}
	return &corev1.Container{}
}

// putDatabaseFirst makes it the container that kubectl logs and kubectl exec pick.
func putDatabaseFirst(pod *corev1.PodTemplateSpec) {
	i, db := indexOfDatabase(pod), *database(pod)
	pod.Spec.Containers = slices.Insert(slices.Delete(pod.Spec.Containers, i, i+1), 0, db)
}
