package secrets

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
)

// Mount is a stand-in for the kubelet's part in the projected volumes of a pod's first container, and reports whether any changed.
// Get returns the keys of a Secret, or none if there is no such Secret. Place says where a mount path really is.
// A volume that lacks a key which is not optional stays as it was, and is an error.
func Mount(pod corev1.PodSpec, get func(secret string) map[string]string, place func(string) string) (changed bool, err error) {
	for _, mount := range pod.Containers[0].VolumeMounts {
		for _, volume := range pod.Volumes {
			if volume.Name != mount.Name || volume.Projected == nil {
				continue
			}
			files, failure := project(volume.Projected, get)
			if failure == nil {
				var swapped bool
				swapped, failure = swap(place(mount.MountPath), files)
				changed = changed || swapped
			}
			err = errors.Join(err, failure)
		}
	}
	return changed, err
}

func project(volume *corev1.ProjectedVolumeSource, get func(string) map[string]string) (map[string]string, error) {
	files := map[string]string{}
	for _, source := range volume.Sources {
		keys := get(source.Secret.Name)
		for _, item := range source.Secret.Items {
			if value, found := keys[item.Key]; found {
				files[item.Path] = value
			} else if !*source.Secret.Optional {
				return nil, fmt.Errorf("secret %q has no key %q", source.Secret.Name, item.Key)
			}
		}
	}
	return files, nil
}

// swap lays files out as the kubelet does: in a folder for each version, behind the link ..data.
func swap(dir string, files map[string]string) (bool, error) {
	version, link := fmt.Sprintf("..%x", sha256.Sum256(fmt.Appendf(nil, "%q", files))), filepath.Join(dir, "..data")
	if current, _ := os.Readlink(link); current == version {
		return false, nil
	}
	err := os.MkdirAll(filepath.Join(dir, version), 0o700)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, version, name), []byte(text), 0o600))
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // it is there from an earlier version
	}
	return true, errors.Join(err, os.Symlink(version, link+"_tmp"), os.Rename(link+"_tmp", link))
}
