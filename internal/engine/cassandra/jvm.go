package cassandra

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// In mebibytes.
const (
	// leastMemory leaves room for nodetool beside the server.
	leastMemory   = 1 << 10
	assumedMemory = 2 << 10
	// mostHeap is the largest at which the JVM still compresses pointers.
	mostHeap = 31 << 10
	// youngPerCore sizes the young generation of 4.1's collector. That of 5.0 sizes its own.
	youngPerCore = 100
)

// assumedCores stands in where the spec gives no CPU. The host's count would be far too many.
const assumedCores = 2

// jvmEnv sizes the JVM by the container, where the stock launcher would size it by the host.
// Half of the memory is heap. The rest is for buffers, the server's structures off the heap, and the page cache.
func jvmEnv(resources corev1.ResourceRequirements) ([]corev1.EnvVar, error) {
	memory, cores := int64(assumedMemory), int64(assumedCores)
	if quantity, path := allowance(resources, corev1.ResourceMemory); path != nil {
		if memory = quantity.Value() >> 20; memory < leastMemory {
			return nil, field.Invalid(path, quantity.String(), "Cassandra needs at least 1Gi")
		}
	}
	if quantity, path := allowance(resources, corev1.ResourceCPU); path != nil {
		cores = quantity.Value()
	}
	heap := min(memory/2, mostHeap)
	return []corev1.EnvVar{
		{Name: "HOLDFAST_HEAP", Value: fmt.Sprintf("%dM", heap)},
		{Name: "HOLDFAST_YOUNG", Value: fmt.Sprintf("%dM", min(heap/4, youngPerCore*cores))},
		{Name: "HOLDFAST_JVM_OPTIONS", Value: fmt.Sprintf(
			"-XX:MaxDirectMemorySize=%dM -XX:ActiveProcessorCount=%d -XX:ParallelGCThreads=%[2]d -XX:ConcGCThreads=%[2]d -Dcassandra.available_processors=%[2]d",
			memory/4, cores)},
	}, nil
}

// allowance returns the limit, or else the request, and its field. That is nil where there is neither.
func allowance(resources corev1.ResourceRequirements, name corev1.ResourceName) (resource.Quantity, *field.Path) {
	if limit := resources.Limits[name]; !limit.IsZero() {
		return limit, specPath.Child("resources", "limits", string(name))
	}
	if request := resources.Requests[name]; !request.IsZero() {
		return request, specPath.Child("resources", "requests", string(name))
	}
	return resource.Quantity{}, nil
}
