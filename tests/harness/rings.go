package harness

import corev1 "k8s.io/api/core/v1"

// ThreeRacks is a line of a spec, with a rack in each zone of the lab.
const ThreeRacks = "racks: [{name: a, zone: zone-a}, {name: b, zone: zone-b}, {name: c, zone: zone-c}]"

// ring is how the harness talks to a database that does not speak RESP.
type ring interface {
	// whole fails unless the servers themselves say that these pods are the ring, and all in place.
	whole(pods []corev1.Pod) error
	startWriter() *Writer
}
