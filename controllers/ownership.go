package controllers

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// metaFor starts the metadata of an object that the cluster owns. None of the resource's own labels
// are copied: a GitOps tool would take the object for one of its own, and prune it.
func (p *pass) metaFor(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: p.cluster.Namespace, Name: name,
		Labels:          map[string]string{v1alpha1.ClusterLabel: p.cluster.Name},
		OwnerReferences: p.withOwner(nil, true),
	}
}

// withOwner returns owners with the cluster among them, in place of any earlier cluster of its name.
func (p *pass) withOwner(owners []metav1.OwnerReference, controller bool) []metav1.OwnerReference {
	return append(slices.DeleteFunc(slices.Clone(owners), p.isNamesake), metav1.OwnerReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.StatefulClusterKind.Kind,
		Name: p.cluster.Name, UID: p.cluster.UID, Controller: &controller,
	})
}

func (p *pass) isNamesake(owner metav1.OwnerReference) bool {
	return owner.Kind == v1alpha1.StatefulClusterKind.Kind && owner.Name == p.cluster.Name
}

func (p *pass) owns(object client.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == p.cluster.UID })
}

func (p *pass) labelled(object client.Object) bool {
	return object.GetLabels()[v1alpha1.ClusterLabel] == p.cluster.Name
}

// mayManage is true for the cluster's own objects, and for those with its label and no living controller.
func (p *pass) mayManage(object client.Object) bool {
	controller := metav1.GetControllerOfNoCopy(object)
	return p.owns(object) || (p.labelled(object) && (controller == nil || p.isNamesake(*controller)))
}

func describe(object client.Object) string { return kindOf(object) + " " + object.GetName() }

func kindOf(object client.Object) string { return reflect.TypeOf(object).Elem().Name() }
