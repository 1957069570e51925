package render

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// policy admits clients to the client port, peers to all of the database's ports, and anyone to those of sidecars.
func policy(name string, spec v1alpha1.NetworkPolicy, content engine.Content) (*networkingv1.NetworkPolicySpec, error) {
	path := specPath.Child("networkPolicy")
	if spec.Disabled {
		if len(spec.ClientsFrom)+len(spec.PeersFrom) > 0 {
			return nil, field.Forbidden(path.Child("disabled"), "would admit everyone, so it cannot be set together with clientsFrom or peersFrom")
		}
		return nil, nil
	}
	clients, err := readPeers(spec.ClientsFrom, path.Child("clientsFrom"))
	if err != nil {
		return nil, err
	}
	if content.Unguarded && len(clients) == 0 {
		clients = []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}
	}
	peers, err := readPeers(spec.PeersFrom, path.Child("peersFrom"))
	if err != nil {
		return nil, err
	}
	peers = append([]networkingv1.NetworkPolicyPeer{
		{PodSelector: members(name)},
		{PodSelector: &metav1.LabelSelector{MatchLabels: engine.OperatorLabels()}, NamespaceSelector: &metav1.LabelSelector{}},
	}, peers...)

	databasePorts := policyPorts(database(&content.Pod).Ports...)
	rules := []networkingv1.NetworkPolicyIngressRule{
		{From: clients, Ports: policyPorts(corev1.ContainerPort{ContainerPort: content.Port})},
		{From: peers, Ports: databasePorts},
	}
	var open []networkingv1.NetworkPolicyPort
	for _, container := range slices.Concat(content.Pod.Spec.Containers, content.Pod.Spec.InitContainers) {
		for _, port := range policyPorts(container.Ports...) {
			if !slices.ContainsFunc(databasePorts, equalTo(port)) {
				open = append(open, port)
			}
		}
	}
	// A rule without ports would open them all.
	if len(open) > 0 {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{Ports: open})
	}
	return &networkingv1.NetworkPolicySpec{
		PodSelector: *members(name),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     rules,
	}, nil
}

func policyPorts(ports ...corev1.ContainerPort) (converted []networkingv1.NetworkPolicyPort) {
	for _, port := range ports {
		if port.Protocol == "" {
			port.Protocol = corev1.ProtocolTCP
		}
		converted = append(converted, networkingv1.NetworkPolicyPort{Protocol: &port.Protocol, Port: new(intstr.FromInt32(port.ContainerPort))})
	}
	return converted
}

func readPeers(items []apiextensionsv1.JSON, path *field.Path) (peers []networkingv1.NetworkPolicyPeer, err error) {
	size := 0
	for i, item := range items {
		if size += len(item.Raw); size > maxBytes {
			return nil, tooLong(path)
		}
		peer, err := readPatch[networkingv1.NetworkPolicyPeer](item.Raw, path.Index(i))
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(refuseNulls(peer.tree, path.Index(i)), checkPeer(peer.sets, path.Index(i))); err != nil {
			return nil, err
		}
		peers = append(peers, peer.sets)
	}
	return peers, nil
}

// refuseNulls catches a value that was left out, without which a peer would admit more than its author meant.
func refuseNulls(value any, path *field.Path) error {
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if object[key] == nil {
			return field.Required(path.Child(key), "give it a value, or remove it")
		}
		if err := refuseNulls(object[key], path.Child(key)); err != nil {
			return err
		}
	}
	return nil
}

func checkPeer(peer networkingv1.NetworkPolicyPeer, path *field.Path) error {
	if selects := peer.PodSelector != nil || peer.NamespaceSelector != nil; selects == (peer.IPBlock != nil) {
		return invalid(path, "must have either an ipBlock, or a podSelector, a namespaceSelector or both")
	}
	if _, err := metav1.LabelSelectorAsSelector(peer.PodSelector); err != nil {
		return invalid(path.Child("podSelector"), "must be a valid label selector")
	}
	if _, err := metav1.LabelSelectorAsSelector(peer.NamespaceSelector); err != nil {
		return invalid(path.Child("namespaceSelector"), "must be a valid label selector")
	}
	if peer.IPBlock == nil {
		return nil
	}
	block, err := netip.ParsePrefix(peer.IPBlock.CIDR)
	if err != nil {
		return invalid(path.Child("ipBlock", "cidr"), "must be a range such as 10.0.0.0/16")
	}
	for i, text := range peer.IPBlock.Except {
		if except, err := netip.ParsePrefix(text); err != nil || !block.Contains(except.Addr()) || except.Bits() <= block.Bits() {
			return invalid(path.Child("ipBlock", "except").Index(i), "must be a range inside %s", block)
		}
	}
	return nil
}
