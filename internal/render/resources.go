package render

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func readResources(resources v1alpha1.Resources) (read corev1.ResourceRequirements, err error) {
	path := specPath.Child("resources")
	if read.Requests, err = readQuantities(resources.Requests, path.Child("requests")); err != nil {
		return read, err
	}
	if read.Limits, err = readQuantities(resources.Limits, path.Child("limits")); err != nil {
		return read, err
	}
	return read, checkResources(read, path)
}

func readQuantities(quantities map[string]v1alpha1.Quantity, path *field.Path) (corev1.ResourceList, error) {
	if len(quantities) == 0 {
		return nil, nil
	}
	list := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		quantity, err := quantities[name].Parse(path.Child(name))
		if err != nil {
			return nil, err
		}
		list[corev1.ResourceName(name)] = quantity
	}
	return list, nil
}

func checkResources(resources corev1.ResourceRequirements, path *field.Path) error {
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		if err := checkQuantity(name, resources.Limits[name], path.Child("limits", string(name))); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request, path := resources.Requests[name], path.Child("requests", string(name))
		if err := checkQuantity(name, request, path); err != nil {
			return err
		}
		if limit, limited := resources.Limits[name]; limited && request.Cmp(limit) > 0 {
			return field.Invalid(path, request.String(), "must not be above the limit of "+limit.String())
		}
	}
	return nil
}

// checkQuantity catches what Kubernetes would accept, though nobody means it.
func checkQuantity(name corev1.ResourceName, quantity resource.Quantity, path *field.Path) error {
	const fewestBytes, mostBytes, mostCores = 4 << 20, 1 << 60, 100_000
	switch name {
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		if !quantity.IsZero() && quantity.CmpInt64(fewestBytes) < 0 {
			return field.Invalid(path, quantity.String(),
				"is less than 4Mi: a bare number counts bytes and m means thousandths of a byte; write a size such as 512Mi or 2Gi")
		}
		if quantity.CmpInt64(mostBytes) > 0 {
			return field.Invalid(path, quantity.String(), "must be at most 1Ei")
		}
	case corev1.ResourceCPU:
		if quantity.Format == resource.BinarySI || quantity.CmpInt64(mostCores) > 0 {
			return field.Invalid(path, quantity.String(), "must be cores, such as 2, or thousandths of a core, such as 500m")
		}
	default:
		extended := strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
		if !extended || len(validation.IsQualifiedName(string(name))) > 0 {
			return invalid(path, "unknown resource; use cpu, memory, ephemeral-storage, hugepages-<size> or <domain>/<name>")
		}
	}
	return nil
}

// withDefaults fills in what own leaves out. A default gives way where it would put a request above a limit.
func withDefaults(own, defaults corev1.ResourceRequirements) corev1.ResourceRequirements {
	merged := corev1.ResourceRequirements{
		Requests: overlay(defaults.Requests, own.Requests),
		Limits:   overlay(defaults.Limits, own.Limits),
	}
	for name, request := range merged.Requests {
		if limit, limited := merged.Limits[name]; !limited || request.Cmp(limit) <= 0 {
			continue
		} else if _, chosen := own.Limits[name]; chosen {
			merged.Requests[name] = limit
		} else {
			merged.Limits[name] = request
		}
	}
	return merged
}

func overlay(under, over corev1.ResourceList) corev1.ResourceList {
	if len(under) == 0 {
		return over.DeepCopy()
	}
	merged := under.DeepCopy()
	maps.Copy(merged, over.DeepCopy())
	return merged
}
