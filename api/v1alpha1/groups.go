package v1alpha1

import "strconv"

// Groups names the StatefulSets that the spec asks for: one, or one a shard. Each has Replicas pods.
func (s *StatefulClusterSpec) Groups(cluster string) []string {
	if s.Shards == 0 {
		return []string{cluster}
	}
	groups := make([]string, s.Shards)
	for i := range groups {
		groups[i] = cluster + "-" + strconv.Itoa(i)
	}
	return groups
}

// Members counts the pods that the spec asks for, unless it is stopped.
func (s *StatefulClusterSpec) Members() int { return int(s.Replicas) * int(max(s.Shards, 1)) }
