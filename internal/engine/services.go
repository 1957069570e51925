package engine

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// ClusterLabels select all of a cluster's pods.
func ClusterLabels(cluster string) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: cluster}
}

// WriteService leads to the one member that takes writes.
func WriteService(cluster string, port corev1.ContainerPort) Service {
	service := newService(cluster, cluster, port)
	service.Routed = true
	return service
}

// AnyMemberService leads to every member that is ready, for clients that find their own way from there.
func AnyMemberService(cluster string, port corev1.ContainerPort) Service {
	return newService(cluster, cluster, port)
}

// ReadService leads to the replicas.
func ReadService(cluster string, port corev1.ContainerPort) Service {
	service := newService(cluster+"-read", cluster, port)
	service.Spec.Selector[v1alpha1.RoleLabel] = string(v1alpha1.Replica)
	return service
}

// MembersService gives each member a DNS name, ready or not.
func MembersService(cluster string, port corev1.ContainerPort) Service {
	service := newService(cluster+"-members", cluster, port)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
	return service
}

func newService(name, cluster string, port corev1.ContainerPort) Service {
	return Service{Name: name, Spec: corev1.ServiceSpec{
		Selector: ClusterLabels(cluster),
		Ports: []corev1.ServicePort{{
			Name:       port.Name,
			Protocol:   port.Protocol,
			Port:       port.ContainerPort,
			TargetPort: intstr.FromInt32(port.ContainerPort),
		}},
	}}
}
