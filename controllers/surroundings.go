package controllers

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/revision"
)

// digestAnnotation tells that a field has been dropped from an object's content, which comparing values cannot.
const digestAnnotation = "holdfast.dev/digest"

// routeLabel narrows the write Service to one pod. Its empty value selects none.
const routeLabel = appsv1.StatefulSetPodNameLabel

// surrounding is a Service, the budget or the policy.
type surrounding struct {
	// live is what was read. It has no resourceVersion where the object does not exist.
	live client.Object
	// want builds the object as the head of the log has it. It is nil where there should be none.
	want   func() client.Object
	routed bool
	stale  bool
}

// publication is an object's state, and the revision for which that is right.
type publication struct {
	resourceVersion string
	revision        revision.ID
}

func (p *pass) readSurroundings(ctx context.Context) error {
	head := p.snapshot.Log.Head()
	if head == nil {
		return nil
	}
	content, name := &head.Revision.Content, p.cluster.Name
	for i := range content.Services {
		service := &content.Services[i]
		p.surroundings = append(p.surroundings, surrounding{
			live: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: service.Name}}, routed: service.Routed,
			want: func() client.Object { return p.service(service) },
		})
	}
	policy := surrounding{live: &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	if content.Policy != nil {
		policy.want = func() client.Object { return p.policy(content.Policy) }
	}
	budgets, err := p.budgets(ctx, head)
	if err != nil {
		return err
	}
	p.surroundings = append(append(p.surroundings, policy), budgets...)

	for i := range p.surroundings {
		s, taken := &p.surroundings[i], p.snapshot.Taken
		found, err := p.get(ctx, s.live.GetName(), s.live)
		if err != nil {
			return err
		}
		if !found {
			s.live.SetResourceVersion("")
		}
		if s.want == nil {
			p.snapshot.Taken = taken // users who turn the policy off may well have their own under that name
		}
		if service, is := s.live.(*corev1.Service); is && found && s.routed {
			p.readRoute(service, content.Port)
		}
		s.stale = found != (s.want != nil) || (found && !p.isPublished(s))
		p.snapshot.Unpublished = p.snapshot.Unpublished || s.stale
	}
	return nil
}

// budgets returns one for the cluster, or one for each group. That of a group which is gone goes too.
func (p *pass) budgets(ctx context.Context, head *revision.Entry) (budgets []surrounding, err error) {
	content, names := &head.Revision.Content, []string{p.cluster.Name}
	if content.BudgetPerGroup {
		var existing policyv1.PodDisruptionBudgetList
		if err := p.list(ctx, &existing, v1alpha1.ClusterLabel); err != nil {
			return nil, err
		}
		names = slices.AppendSeq(head.Spec.Groups(p.cluster.Name), maps.Keys(p.sets))
		for i := range existing.Items {
			if budget := &existing.Items[i]; p.owns(budget) && !slices.Contains(names, budget.Name) {
				budgets = append(budgets, surrounding{live: &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: budget.Name}}})
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		budgets = append(budgets, surrounding{live: &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}}, want: func() client.Object {
			budget := &policyv1.PodDisruptionBudget{ObjectMeta: p.metaFor(name), Spec: content.Budget}
			if content.BudgetPerGroup {
				budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: p.groupLabels(name)}
			}
			return budget
		}})
	}
	return budgets, nil
}

func (p *pass) readRoute(service *corev1.Service, serverPort int32) {
	p.snapshot.Routed = engine.ID(service.Spec.Selector[routeLabel])
	address, err := netip.ParseAddr(service.Spec.ClusterIP)
	for _, port := range service.Spec.Ports {
		if err == nil && port.TargetPort.IntVal == serverPort {
			p.endpoints.Service = netip.AddrPortFrom(address, uint16(port.Port)) //nolint:gosec // it is a port
		}
	}
}

func (p *pass) isPublished(s *surrounding) bool {
	state := publication{s.live.GetResourceVersion(), p.snapshot.Log.Head().Revision.ID}
	if p.memory.published[describe(s.live)] == state {
		return true
	}
	want := p.wanted(s)
	if service, is := s.live.(*corev1.Service); is {
		if selector, _, _ := unstructured.NestedStringMap(want.Object, "spec", "selector"); !maps.Equal(service.Spec.Selector, selector) {
			return false
		}
	}
	if !p.owns(s.live) || !revision.Covers(withoutStatus(s.live).Object, want.Object) {
		return false
	}
	p.memory.published[describe(s.live)] = state
	return true
}

// wanted returns the object to apply, but for its owner.
func (p *pass) wanted(s *surrounding) *unstructured.Unstructured {
	object := s.want()
	object.SetOwnerReferences(nil)
	want := withoutStatus(object)
	want.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{digestAnnotation: revision.Digest(want.Object)}))
	if s.routed {
		_ = unstructured.SetNestedField(want.Object, string(p.snapshot.Routed), "spec", "selector", routeLabel) // those are maps
	}
	return want
}

func withoutStatus(object client.Object) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // built-in kinds always convert
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}
}

func (p *pass) service(content *engine.Service) *corev1.Service {
	service := &corev1.Service{ObjectMeta: p.metaFor(content.Name), Spec: *content.Spec.DeepCopy()}
	service.Labels, service.Annotations = labels.Merge(content.Metadata.Labels, service.Labels), content.Metadata.Annotations
	for i := range service.Spec.Ports {
		// It has no way to be unset in JSON, and 0 would never match the server's default.
		if port := &service.Spec.Ports[i]; port.TargetPort == (intstr.IntOrString{}) {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	return service
}

// policy narrows the operator's way in to the namespace that it runs in now, which no revision can know.
func (p *pass) policy(content *networkingv1.NetworkPolicySpec) *networkingv1.NetworkPolicy {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: p.metaFor(p.cluster.Name), Spec: *content.DeepCopy()}
	for _, rule := range policy.Spec.Ingress {
		for i, peer := range rule.From {
			if p.Namespace != "" && peer.PodSelector != nil && maps.Equal(peer.PodSelector.MatchLabels, engine.OperatorLabels()) {
				rule.From[i].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: p.Namespace}}
			}
		}
	}
	return policy
}

// publish uses server-side apply, which leaves alone what load balancers and other tools have added.
func (p *pass) publish(ctx context.Context) error {
	var errs []error
	for i := range p.surroundings {
		switch s := &p.surroundings[i]; {
		case !s.stale:
		case s.want == nil:
			errs = append(errs, p.remove(ctx, s.live))
		default:
			errs = append(errs, p.apply(ctx, s))
		}
	}
	return errors.Join(errs...)
}

func (p *pass) apply(ctx context.Context, s *surrounding) error {
	kind, err := p.Client.GroupVersionKindFor(s.live)
	if err != nil {
		return err
	}
	object := p.wanted(s)
	object.SetGroupVersionKind(kind)
	object.SetOwnerReferences(p.withOwner(nil, true))
	object.SetResourceVersion(s.live.GetResourceVersion())
	if err := p.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("holdfast"), client.ForceOwnership); err != nil {
		return err
	}
	// Whatever the server has made of it is right, or a webhook could keep the operator applying for ever.
	p.memory.published[describe(s.live)] = publication{object.GetResourceVersion(), p.snapshot.Log.Head().Revision.ID}
	return nil
}

func (p *pass) route(ctx context.Context, to engine.ID) error {
	for _, s := range p.surroundings {
		if service, is := s.live.(*corev1.Service); is && s.routed && service.ResourceVersion != "" {
			err := p.patch(ctx, service, func() {
				service.Spec.Selector = labels.Merge(service.Spec.Selector, labels.Set{routeLabel: string(to)})
			})
			if err == nil {
				p.snapshot.Routed = to
			}
			return err
		}
	}
	return errors.New("the write Service does not exist")
}
