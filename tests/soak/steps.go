package main

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func (s *soak) plannedChanges() []step {
	return []step{
		{"roll", s.roll},
		{"roll, and kill the operator", s.rollAndKillOperator},
		{"kill the operator", s.killOperator},
		{"drain a node", s.drain},
		{"delete the primary's pod", func() []corev1.Pod { return s.delete(s.cluster.Primary()) }},
		{"delete a replica's pod", func() []corev1.Pod { return s.delete(s.pick(s.cluster.Replicas())) }},
	}
}

func (s *soak) crashes() []step {
	return []step{
		{"kill the primary's process", func() []corev1.Pod { return s.crash(s.cluster.Primary()) }},
		{"kill a replica's process", func() []corev1.Pod { return s.crash(s.pick(s.cluster.Replicas())) }},
		{"cut off the primary's node", s.cutOff},
	}
}

func (s *soak) pick(pods []corev1.Pod) corev1.Pod { return pods[s.random.IntN(len(pods))] }

func (s *soak) roll() []corev1.Pod {
	s.cluster.Roll(s.cluster.RequestRestart)
	return s.cluster.Pods()
}

func (s *soak) rollAndKillOperator() []corev1.Pod {
	s.cluster.Roll(func() {
		s.cluster.RequestRestart()
		time.Sleep(time.Duration(s.random.Int64N(int64(8 * time.Second)))) // to any moment of the roll
		s.killOperator()
	})
	return s.cluster.Pods()
}

func (s *soak) killOperator() []corev1.Pod {
	s.operator.Kill()
	s.operator.Leader()
	return nil
}

func (s *soak) drain() []corev1.Pod {
	pods := s.cluster.Pods()
	node := s.pick(pods).Spec.NodeName
	defer s.ns.Cordon(node)()
	s.ns.Drain(node)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != node })
}

func (s *soak) delete(pod corev1.Pod) []corev1.Pod {
	s.cluster.DeletePod(pod)
	return []corev1.Pod{pod}
}

// The pod is replaced afterwards, or the kubelet's back-off would grow to minutes.
func (s *soak) crash(pod corev1.Pod) []corev1.Pod {
	s.cluster.Crash(pod)
	s.cluster.AwaitReady().DeletePod(pod)
	return []corev1.Pod{pod, pod}
}

func (s *soak) cutOff() []corev1.Pod {
	node := s.cluster.Primary().Spec.NodeName
	others := s.ns.NodesBut(node)
	// Drains can leave both of the operator's pods on one node.
	s.operator.LeadFrom([]string{node, others[0]}[s.random.IntN(2)], others[1])
	defer s.ns.CutOff(node)()
	s.cluster.AwaitWritable()
	return nil
}
