package controllers

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/plan"
	"holdfast.dev/holdfast/internal/revision"
)

const (
	// generationAnnotation holds the StatefulSet's generation as of the operator's last write. Any other means an edit.
	// Comparing specs instead would trip over whatever a server or a webhook adds or drops.
	generationAnnotation = "holdfast.dev/generation"
	// packedAnnotation holds a pod's revision, whole.
	packedAnnotation      = "holdfast.dev/packed-revision"
	restartedAtAnnotation = "kubectl.kubernetes.io/restartedAt"
	claimPrefix           = engine.DataVolume + "-"
)

func (p *pass) setOf(set *appsv1.StatefulSet) *plan.Set {
	if set == nil {
		return nil
	}
	seen := &plan.Set{
		Shape: plan.Shape{
			Revision:   revision.ID(set.Labels[v1alpha1.RevisionLabel]),
			Replicas:   int(*set.Spec.Replicas),
			Rack:       v1alpha1.Rack{Name: set.Spec.Template.Labels[v1alpha1.RackLabel], Zone: set.Spec.Template.Labels[v1alpha1.ZoneLabel]},
			Lone:       set.Spec.Template.Annotations[engine.LoneAnnotation] != "",
			Restarting: set.Labels[v1alpha1.RestartingLabel] != "",
		},
		Edited:   set.Annotations[generationAnnotation] != strconv.FormatInt(set.Generation, 10) || !p.owns(set) || !p.labelled(set),
		Observed: set.Status.ObservedGeneration == set.Generation,
		Deleting: set.DeletionTimestamp != nil,
	}
	for i := range set.Spec.VolumeClaimTemplates {
		seen.Storage = storageOf(&set.Spec.VolumeClaimTemplates[i])
	}
	return seen
}

func storageOf(claim *corev1.PersistentVolumeClaim) plan.Storage {
	return plan.Storage{Bytes: claim.Spec.Resources.Requests.Storage().Value(), Class: ptr.Deref(claim.Spec.StorageClassName, plan.DefaultClass)}
}

// rolloutRestart returns what `kubectl rollout restart` has added to the templates, which counts as a restart request.
func (p *pass) rolloutRestart() string {
	var values []string
	for _, set := range p.sets {
		value, its := set.Spec.Template.Annotations[restartedAtAnnotation], p.snapshot.Log.Find(revision.ID(set.Labels[v1alpha1.RevisionLabel]))
		// The user's own pod template may have put it there.
		if value != "" && (its == nil || its.Content.Pod.Annotations[restartedAtAnnotation] != value) {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return strings.Join(slices.Compact(values), "\n")
}

func (p *pass) groupLabels(group string) map[string]string {
	return map[string]string{v1alpha1.ClusterLabel: p.cluster.Name, v1alpha1.GroupLabel: group}
}

func (p *pass) podTemplate(group string, r *revision.Revision, lone bool) corev1.PodTemplateSpec {
	template := r.Content.Pod.DeepCopy()
	template.Labels = labels.Merge(template.Labels, p.groupLabels(group))
	setRevision(&template.ObjectMeta, r)
	setLone(&template.ObjectMeta, group, lone)
	return *template
}

func setRevision(pod *metav1.ObjectMeta, r *revision.Revision) {
	metav1.SetMetaDataLabel(pod, v1alpha1.RevisionLabel, string(r.ID))
	metav1.SetMetaDataAnnotation(pod, engine.ConfigAnnotation, r.Content.Config.File())
	metav1.SetMetaDataAnnotation(pod, packedAnnotation, r.Pack())
}

func setLone(pod *metav1.ObjectMeta, group string, lone bool) {
	if delete(pod.Annotations, engine.LoneAnnotation); lone {
		metav1.SetMetaDataAnnotation(pod, engine.LoneAnnotation, string(plan.MemberID(group, 0)))
	}
}

func setRack(pod *corev1.PodTemplateSpec, rack v1alpha1.Rack) {
	if rack.Name != "" {
		pod.Labels[v1alpha1.RackLabel] = rack.Name
	}
	if rack.Zone != "" {
		pod.Labels[v1alpha1.ZoneLabel] = rack.Zone
		pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{corev1.LabelTopologyZone: rack.Zone})
	}
}

// setSpec is Parallel and OnDelete: pods come back with no operator, and only the operator picks who restarts.
func (p *pass) setSpec(group string, shape plan.Shape) appsv1.StatefulSetSpec {
	spec := appsv1.StatefulSetSpec{
		Replicas:            new(int32(shape.Replicas)), //nolint:gosec // the schema bounds replicas
		Selector:            &metav1.LabelSelector{MatchLabels: p.groupLabels(group)},
		ServiceName:         p.cluster.Name + "-members",
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Template:            p.podTemplate(group, p.snapshot.Log.Find(shape.Revision), shape.Lone),
	}
	setRack(&spec.Template, shape.Rack)
	if shape.Storage == (plan.Storage{}) {
		return spec
	}
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: engine.DataVolume}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: plan.Quantity(shape.Storage.Bytes)}},
	}}
	if shape.Storage.Class != plan.DefaultClass {
		claim.Spec.StorageClassName = &shape.Storage.Class
	}
	spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{claim}
	return spec
}

func (p *pass) applySet(ctx context.Context, group string, shape plan.Shape) error {
	set, spec, was := &appsv1.StatefulSet{ObjectMeta: p.metaFor(group)}, p.setSpec(group, shape), p.setOf(p.sets[group])
	if was != nil {
		set = p.sets[group].DeepCopy()
		spec.VolumeClaimTemplates = set.Spec.VolumeClaimTemplates
		if !was.Edited && was.Revision == shape.Revision && was.Lone == shape.Lone && was.Rack == shape.Rack {
			spec.Template = set.Spec.Template
		}
	}
	set.Spec, set.OwnerReferences = spec, p.withOwner(set.OwnerReferences, true)
	set.Labels = labels.Merge(set.Labels, labels.Set{v1alpha1.ClusterLabel: p.cluster.Name, v1alpha1.RevisionLabel: string(shape.Revision)})
	if delete(set.Labels, v1alpha1.RestartingLabel); shape.Restarting {
		set.Labels[v1alpha1.RestartingLabel] = "true"
	}
	if was == nil {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, generationAnnotation, "1")
		return p.Client.Create(ctx, set)
	}
	// Only the server knows whether this write will count as a new generation.
	trial := set.DeepCopy()
	if err := p.Client.Update(ctx, trial, client.DryRunAll); err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, generationAnnotation, strconv.FormatInt(trial.Generation, 10))
	return p.Client.Update(ctx, set)
}
