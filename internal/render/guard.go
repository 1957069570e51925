package render

import (
	"cmp"
	"maps"
	slashpath "path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// The guards compare a patched object with ours, so that no form of patch gets past them.
// Their errors name list items by key, since a merge reorders them.

const ownedByOperator = "belongs to the operator"

func guardPod(ours, patched *corev1.PodTemplateSpec, root *field.Path) error {
	path := root.Child("spec")
	return cmp.Or(
		guardMetadata(ours.ObjectMeta, patched.ObjectMeta, root.Child("metadata")),
		guardDatabase(database(ours), database(patched), path.Child("containers").Key(v1alpha1.DatabaseContainer)),
		guardImages(patched.Spec.Containers, path.Child("containers")),
		guardImages(patched.Spec.InitContainers, path.Child("initContainers")),
		guardVolumes(ours.Spec.Volumes, patched.Spec.Volumes, path.Child("volumes")),
		same(corev1.RestartPolicyAlways, cmp.Or(patched.Spec.RestartPolicy, corev1.RestartPolicyAlways),
			path.Child("restartPolicy"), "a database's pods always restart"),
		same(nil, patched.Spec.ActiveDeadlineSeconds, path.Child("activeDeadlineSeconds"), "a database's pods have no deadline"),
	)
}

func guardMetadata(ours, patched metav1.ObjectMeta, path *field.Path) error {
	errs := slices.Concat(
		metavalidation.ValidateLabels(patched.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(patched.Annotations, path.Child("annotations")),
	)
	if len(errs) > 0 {
		// They come in map order, and the same spec must get the same message.
		return slices.MinFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
	}
	return cmp.Or(
		guardKeys(ours.Labels, patched.Labels, path.Child("labels")),
		guardKeys(ours.Annotations, patched.Annotations, path.Child("annotations")),
		same("", patched.Name, path.Child("name"), ownedByOperator),
		same(metav1.ObjectMeta{Labels: patched.Labels, Annotations: patched.Annotations}, patched,
			path, "only labels and annotations can be set"),
	)
}

func guardKeys(ours, patched map[string]string, path *field.Path) error {
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(patched))) {
		want, owned := ours[key]
		if strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") && (!owned || patched[key] != want) {
			return field.Forbidden(path.Key(key), ownedByOperator)
		}
	}
	return nil
}

func guardDatabase(ours, patched *corev1.Container, path *field.Path) error {
	if patched.Name == "" {
		return field.Forbidden(path, "the database container cannot be removed")
	}
	for _, env := range patched.Env {
		if strings.HasPrefix(env.Name, "HOLDFAST_") && !slices.ContainsFunc(ours.Env, equalTo(env)) {
			return field.Forbidden(path.Child("env").Key(env.Name), ownedByOperator)
		}
	}
	return cmp.Or(
		same(ours.Image, patched.Image, path.Child("image"), "set spec.image instead"),
		same(ours.Resources, patched.Resources, path.Child("resources"), "set spec.resources instead, which the database's own limit follows"),
		same(ours.Command, patched.Command, path.Child("command"), ownedByOperator+"; see spec.config"),
		same(ours.Args, patched.Args, path.Child("args"), ownedByOperator+"; see spec.config"),
		kept(ours.Env, patched.Env, path.Child("env"), func(e corev1.EnvVar) string { return e.Name }),
		kept(ours.Ports, patched.Ports, path.Child("ports"), func(p corev1.ContainerPort) string { return p.Name }),
		kept(ours.VolumeMounts, patched.VolumeMounts, path.Child("volumeMounts"), func(m corev1.VolumeMount) string { return m.MountPath }),
		guardMountPaths(ours.VolumeMounts, patched.VolumeMounts, path.Child("volumeMounts")),
		same(readinessCheck(ours), readinessCheck(patched), path.Child("readinessProbe"), "only its timing can be changed"),
		same(preStop(ours), preStop(patched), path.Child("lifecycle", "preStop"), "it gives a primary the time to hand over"),
	)
}

// guardMountPaths refuses a mount that would hide files in one of ours.
func guardMountPaths(ours, patched []corev1.VolumeMount, path *field.Path) error {
	for _, our := range ours {
		for _, mount := range patched {
			if !equalTo(our)(mount) && strings.HasPrefix(slashpath.Join("/", mount.MountPath)+"/", our.MountPath+"/") {
				return field.Forbidden(path.Key(mount.MountPath), our.MountPath+" "+ownedByOperator)
			}
		}
	}
	return nil
}

func readinessCheck(container *corev1.Container) corev1.ProbeHandler {
	return cmp.Or(container.ReadinessProbe, &corev1.Probe{}).ProbeHandler
}

func preStop(container *corev1.Container) *corev1.LifecycleHandler {
	return cmp.Or(container.Lifecycle, &corev1.Lifecycle{}).PreStop
}

func guardImages(containers []corev1.Container, path *field.Path) error {
	for _, container := range containers {
		if container.Image == "" {
			return field.Required(path.Key(container.Name).Child("image"),
				`a container that you add needs an image; to change the database's container, name it "db" under containers`)
		}
	}
	return nil
}

func guardVolumes(ours, patched []corev1.Volume, path *field.Path) error {
	// An ephemeral cluster's emptyDir may be given a size or a medium. No other volume may stand in for the data.
	data := corev1.Volume{Name: engine.DataVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	patched = slices.Clone(patched)
	for i, volume := range patched {
		if volume.Name != engine.DataVolume {
			continue
		}
		if volume.EmptyDir == nil || !slices.ContainsFunc(ours, equalTo(data)) {
			return field.Forbidden(path.Key(volume.Name), "this volume comes from spec.storage")
		}
		patched[i].EmptyDir = data.EmptyDir
	}
	return kept(ours, patched, path, func(v corev1.Volume) string { return v.Name })
}

func same[T any](ours, patched T, path *field.Path, why string) error {
	if !equalTo(ours)(patched) {
		return field.Forbidden(path, why)
	}
	return nil
}

// kept checks that each of our items is still in a list, unchanged.
func kept[T any](ours, patched []T, path *field.Path, key func(T) string) error {
	for _, item := range ours {
		if !slices.ContainsFunc(patched, equalTo(item)) {
			return field.Forbidden(path.Key(key(item)), ownedByOperator)
		}
	}
	return nil
}

func equalTo[T any](a T) func(T) bool {
	return func(b T) bool { return equality.Semantic.DeepEqual(a, b) }
}
