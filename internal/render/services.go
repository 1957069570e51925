package render

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/internal/engine"
)

// serviceTemplate is the part of a Service that can be patched.
type serviceTemplate struct {
	Metadata metav1.ObjectMeta  `json:"metadata,omitzero"`
	Spec     corev1.ServiceSpec `json:"spec,omitzero"`
}

// patchServices patches, in place, the Services that clients use: all but the headless. It returns what the template chose.
func patchServices(services []engine.Service, template patch[serviceTemplate]) (chosen []engine.Service, err error) {
	if template.empty() {
		return nil, nil
	}
	for i, service := range services {
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			continue
		}
		ours := serviceTemplate{service.Metadata, service.Spec}
		patched, err := template.apply(ours)
		if err != nil {
			return nil, err
		}
		if err := guardService(ours, patched, template.path); err != nil {
			return nil, err
		}
		choice := engine.Service{Name: service.Name, Metadata: *template.sets.Metadata.DeepCopy(), Spec: *template.sets.Spec.DeepCopy()}
		if len(chosen) > 0 {
			dropAddresses(&patched.Spec)
			dropAddresses(&choice.Spec)
		}
		services[i].Metadata, services[i].Spec = patched.Metadata, patched.Spec
		chosen = append(chosen, choice)
	}
	return chosen, nil
}

// dropAddresses removes what only one Service can have. The first, which takes the writes, keeps it.
func dropAddresses(spec *corev1.ServiceSpec) {
	spec.ClusterIP, spec.ClusterIPs, spec.ExternalIPs = "", nil, nil
	spec.LoadBalancerIP, spec.HealthCheckNodePort = "", 0
	for i := range spec.Ports {
		spec.Ports[i].NodePort = 0
	}
}

func guardService(ours, patched serviceTemplate, root *field.Path) error {
	path, spec := root.Child("spec"), patched.Spec
	types := []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer}
	if spec.Type != "" && !slices.Contains(types, spec.Type) {
		return field.NotSupported(path.Child("type"), spec.Type, types)
	}
	if spec.ClusterIP == corev1.ClusterIPNone || slices.Contains(spec.ClusterIPs, corev1.ClusterIPNone) {
		return field.Forbidden(path.Child("clusterIP"), "clients need an address that outlasts a handover; the Service <name>-members is headless")
	}
	return cmp.Or(
		guardMetadata(ours.Metadata, patched.Metadata, root.Child("metadata")),
		same(ours.Spec.Selector, spec.Selector, path.Child("selector"), ownedByOperator),
		guardServicePorts(ours.Spec.Ports, spec, path.Child("ports")),
	)
}

func guardServicePorts(ours []corev1.ServicePort, patched corev1.ServiceSpec, path *field.Path) error {
	key := func(port corev1.ServicePort) *field.Path { return path.Key(strconv.Itoa(int(port.Port))) }
	for _, port := range ours {
		if !slices.ContainsFunc(patched.Ports, func(p corev1.ServicePort) bool {
			return p.Port == port.Port && p.TargetPort == port.TargetPort && p.Protocol == port.Protocol
		}) {
			return field.Forbidden(key(port), "must keep leading to the database; add another port beside it")
		}
	}
	for _, port := range patched.Ports {
		if port.Name == "" {
			return field.Required(key(port).Child("name"), "ports are merged by number, and one that you add needs a name")
		}
		if port.NodePort != 0 && cmp.Or(patched.Type, corev1.ServiceTypeClusterIP) == corev1.ServiceTypeClusterIP {
			return field.Forbidden(key(port).Child("nodePort"), "needs the type NodePort or LoadBalancer")
		}
	}
	return nil
}
