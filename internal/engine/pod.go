package engine

import (
	"bytes"
	"io/fs"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// PasswordEnv gives a container the password of a Secret.
func PasswordEnv(name, secret string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: secret},
		Key:                  v1alpha1.PasswordKey,
	}}}
}

// PodIPEnv gives a container its pod's address.
func PodIPEnv() corev1.EnvVar {
	return corev1.EnvVar{Name: "HOLDFAST_POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}
}

// LabelEnv gives a container a label of its pod, which is empty where that is absent.
func LabelEnv(name, label string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + label + "']"}}}
}

// FieldFile shows a field of the pod as a file.
func FieldFile(file, fieldPath string) corev1.DownwardAPIVolumeFile {
	return corev1.DownwardAPIVolumeFile{Path: file, FieldRef: &corev1.ObjectFieldSelector{FieldPath: fieldPath}}
}

// AnnotationFile shows an annotation of the pod as a file, which is empty while the annotation is absent.
func AnnotationFile(file, annotation string) corev1.DownwardAPIVolumeFile {
	return FieldFile(file, "metadata.annotations['"+annotation+"']")
}

// Script joins a first line and files of the folder scripts into one command. It leaves out
// comments and layout, so that a better comment is not a change to anyone's pods.
func Script(files fs.FS, first string, parts ...string) *corev1.ExecAction {
	script := []byte(first)
	for _, part := range parts {
		text, err := fs.ReadFile(files, "scripts/"+part+".sh")
		if err != nil {
			panic(err)
		}
		script = slices.Grow(script, len(text))
		for line := range bytes.Lines(text) {
			if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
				script = append(append(script, '\n'), line...)
			}
		}
	}
	return &corev1.ExecAction{Command: []string{"sh", "-c", string(script)}}
}
