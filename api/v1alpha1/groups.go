package v1alpha1

import "strconv"

// Groups names the StatefulSets that the spec asks for: one, or one a shard or rack. Each has Replicas pods.
func (s *StatefulClusterSpec) Groups(cluster string) []string {
	if !s.Grouped() {
		return []string{cluster}
	}
	var groups []string
	for i := range int(s.Shards) {
		groups = append(groups, cluster+"-"+strconv.Itoa(i))
	}
	for _, rack := range s.Racks {
		groups = append(groups, cluster+"-"+rack.Name)
	}
	return groups
}

// Grouped reports whether the spec has shards or racks.
func (s *StatefulClusterSpec) Grouped() bool { return s.Shards > 0 || len(s.Racks) > 0 }

// Members counts the pods that the spec asks for, unless it is stopped.
func (s *StatefulClusterSpec) Members() int {
	return int(s.Replicas) * max(int(s.Shards)+len(s.Racks), 1)
}
