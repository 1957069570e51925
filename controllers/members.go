package controllers

import (
	"cmp"
	"context"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
)

// A member's record, and the last image that ran on its claim. They are stored data.
const (
	epochAnnotation    = "holdfast.dev/epoch"
	standingAnnotation = "holdfast.dev/standing"
	nodeAnnotation     = "holdfast.dev/node"
	openedByAnnotation = "holdfast.dev/opened-by"
)

// seat holds the objects of one ordinal. Either may be nil.
type seat struct {
	pod   *corev1.Pod
	claim *corev1.PersistentVolumeClaim
}

// recordKeeper returns the object that lasts as long as the member's data, or nil.
func (s seat) recordKeeper() (client.Object, *metav1.ObjectMeta) {
	switch {
	case s.claim != nil:
		return s.claim, &s.claim.ObjectMeta
	case s.pod != nil:
		return s.pod, &s.pod.ObjectMeta
	default:
		return nil, nil
	}
}

func (p *pass) memberOf(id engine.ID) plan.Member {
	m, seat := plan.Member{ID: id}, p.seatOf(id)
	if _, keeper := seat.recordKeeper(); keeper != nil {
		m.Record.Epoch, _ = strconv.ParseInt(keeper.Annotations[epochAnnotation], 10, 64) // 0 where there is none
		m.Record.Standing = engine.Standing(keeper.Annotations[standingAnnotation])
		m.Record.Node = engine.NodeID(keeper.Annotations[nodeAnnotation])
	}
	if seat.pod != nil {
		m.Pod = podOf(seat.pod, p.owns(seat.pod))
	}
	if seat.claim != nil {
		m.Claim = claimOf(seat.claim, m.Record)
	}
	return m
}

func claimOf(claim *corev1.PersistentVolumeClaim, record engine.Record) *plan.Claim {
	c := &plan.Claim{
		UID:      claim.UID,
		Storage:  storageOf(claim),
		Capacity: claim.Status.Capacity.Storage().Value(),
		Blank:    claim.Spec.VolumeName == "" && claim.Spec.DataSource == nil && claim.Spec.DataSourceRef == nil && record.Epoch == 0,
		Deleting: claim.DeletionTimestamp != nil,
		OpenedBy: claim.Annotations[openedByAnnotation],
	}
	for _, condition := range claim.Status.Conditions {
		c.Trouble = strings.TrimSuffix(string(condition.Type)+": "+condition.Message, ": ")
	}
	return c
}

// askServers reaches each pod as its own revision says. A member that has no address stays Down.
func (p *pass) askServers(ctx context.Context) {
	head := p.snapshot.Log.Head()
	if head == nil {
		return
	}
	p.endpoints.Cluster, p.endpoints.Spec = client.ObjectKeyFromObject(p.cluster), &head.Spec
	p.endpoints.Members = map[engine.ID]engine.Endpoint{}
	verifiers := map[engine.ID]*engine.Verifier{}
	for m := range p.members {
		if m.Pod == nil || (m.Pod.RunningSince.IsZero() && (m.Pod.Terminating || !m.Pod.Started)) {
			continue
		}
		address, err := netip.ParseAddr(p.seats[m.ID].pod.Status.PodIP)
		if err != nil {
			continue
		}
		content := &head.Revision.Content
		if its := p.snapshot.Log.Find(m.Pod.Revision); its != nil {
			content = &its.Content
		}
		keyring := p.memory.keyrings[content.Secrets]
		if content.Secrets.TLS != "" {
			verifiers[m.ID] = &engine.Verifier{Identity: keyring.Identity, LastSeen: m.Pod.Certificate}
		}
		p.endpoints.Members[m.ID] = engine.Endpoint{
			Address:  netip.AddrPortFrom(address, uint16(content.Port)), //nolint:gosec // it is a port
			Password: p.memory.secrets[content.Secrets.Operator].password(),
			Config:   content.Config,
			TLS:      verifiers[m.ID].Config(),
			Mounted:  keyring.mounted,
			Rack:     p.seats[m.ID].pod.Labels[v1alpha1.RackLabel],
			Claim:    cmp.Or(m.Claim, &plan.Claim{}).UID,
			Node:     m.Record.Node,
			Exec:     p.shell.in(client.ObjectKeyFromObject(p.seats[m.ID].pod)),
			Ending:   m.Pod.Terminating && m.Record.Standing != engine.Leading, // a primary gets every chance to hand over
		}
		if address.IsLoopback() {
			p.endpoints.Service = netip.AddrPort{} // Kubernetes routes no Service to such an address
		}
	}
	p.askOrigin(ctx, head.Spec.ReplicaOf) // first, so that a member which keeps up is not seen to trail
	servers := p.engine.Driver.Observe(ctx, p.endpoints)
	for m := range p.members {
		if m.Server = servers[m.ID]; m.Pod != nil && m.Server.Contact != engine.Answered && m.Pod.RunningSince.IsZero() {
			m.Server.Contact = engine.Down // the kubelet has seen it end, though a mesh's proxy may still accept connections
		}
		verifiers[m.ID].Report(&m.Server)
	}
}

func (p *pass) note(ctx context.Context, op engine.Note) error {
	object, keeper := p.seatOf(op.Member).recordKeeper()
	if object == nil {
		return nil
	}
	return p.patch(ctx, object, func() {
		metav1.SetMetaDataAnnotation(keeper, epochAnnotation, strconv.FormatInt(op.Record.Epoch, 10))
		metav1.SetMetaDataAnnotation(keeper, standingAnnotation, string(op.Record.Standing))
		setAnnotation(keeper, nodeAnnotation, string(op.Record.Node))
	})
}

func (p *pass) mark(ctx context.Context, op plan.Mark) error {
	pod := p.seatOf(op.Member).pod
	return p.patch(ctx, pod, func() {
		if pod.Labels[v1alpha1.RevisionLabel] != string(op.Marks.Revision) {
			setRevision(&pod.ObjectMeta, p.snapshot.Log.Find(op.Marks.Revision))
		}
		if delete(pod.Labels, v1alpha1.RoleLabel); op.Marks.Role != "" {
			pod.Labels[v1alpha1.RoleLabel] = string(op.Marks.Role)
		}
		setAnnotation(&pod.ObjectMeta, sizedAnnotation, string(op.Marks.Sized))
		setAnnotation(&pod.ObjectMeta, certificateAnnotation, string(op.Marks.Certificate))
		setAnnotation(&pod.ObjectMeta, nudgeAnnotation, op.Marks.Nudge)
		setLone(&pod.ObjectMeta, pod.Labels[v1alpha1.GroupLabel], op.Marks.Lone)
		if op.Marks.Owned && !p.owns(pod) {
			pod.OwnerReferences = p.withOwner(pod.OwnerReferences, false)
		}
	})
}

// setAnnotation removes an annotation whose value is empty.
func setAnnotation(object *metav1.ObjectMeta, key, value string) {
	if delete(object.Annotations, key); value != "" {
		metav1.SetMetaDataAnnotation(object, key, value)
	}
}
