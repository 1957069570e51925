package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// readManifests returns the StatefulClusters in the files, and tells of the tasks that it passes over.
func readManifests(files resource.FilenameOptions, notes printer) (clusters []*unstructured.Unstructured, err error) {
	if len(files.Filenames) == 0 && files.Kustomize == "" {
		return nil, errors.New("say what to plan, with -f FILE or -k FOLDER")
	}
	infos, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &files).Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	if len(infos) == 0 { // as when the step before it in a pipe has failed
		return nil, errors.New("the input holds no objects")
	}
	for _, info := range infos {
		object := info.Object.(*unstructured.Unstructured)
		switch kind := object.GroupVersionKind(); {
		case kind == v1alpha1.StatefulClusterKind && object.GetName() == "":
			return nil, fmt.Errorf("%s: a StatefulCluster needs metadata.name", info.Source)
		case kind == v1alpha1.StatefulClusterKind:
			clusters = append(clusters, object)
		case kind == v1alpha1.GroupVersion.WithKind("StatefulTask"):
			action, _, _ := unstructured.NestedString(object.Object, "spec", "action")
			cluster, _, _ := unstructured.NestedString(object.Object, "spec", "cluster")
			notes.say(yellow, "Warning: StatefulTask %s is not planned; unless that name has run, it would run %s on %s", object.GetName(), action, cluster)
		case kind.Group == v1alpha1.GroupVersion.Group || kind.Kind == v1alpha1.StatefulClusterKind.Kind:
			return nil, fmt.Errorf("%s: %s in %s is unknown; the plugin plans StatefulCluster in %s", info.Source, kind.Kind, kind.GroupVersion(), v1alpha1.GroupVersion)
		}
	}
	if len(clusters) == 0 {
		notes.say(plain, "The input holds no StatefulCluster.")
	}
	return clusters, nil
}

// applier does what kubectl apply would, as a dry run.
type applier struct {
	serverSide, forceConflicts bool
	fieldManager               string
}

const (
	serverSideManager = "kubectl"
	clientSideManager = "kubectl-client-side-apply"
)

// dryRun returns the object as it is, which is nil if there is none, and as the API server would store it.
func (a applier) dryRun(ctx context.Context, k *kube, manifest *unstructured.Unstructured) (live, proposed *unstructured.Unstructured, err error) {
	live = &unstructured.Unstructured{}
	live.SetGroupVersionKind(v1alpha1.StatefulClusterKind)
	if err := k.Get(ctx, client.ObjectKeyFromObject(manifest), live); apierrors.IsNotFound(err) {
		live = nil
	} else if err != nil {
		return nil, nil, err
	}
	if !a.serverSide {
		proposed, err = applyClientSide(ctx, a.dryClient(k, clientSideManager), live, manifest)
		return live, proposed, err
	}
	proposed = manifest.DeepCopy()
	body, err := manifest.MarshalJSON()
	if err != nil {
		return nil, nil, err
	}
	err = a.dryClient(k, serverSideManager).Patch(ctx, proposed, client.RawPatch(types.ApplyPatchType, body), &client.PatchOptions{Force: &a.forceConflicts})
	if err != nil || live == nil || !slices.ContainsFunc(live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return f.Manager == clientSideManager }) {
		return live, proposed, err
	}
	// Here kubectl would go on to take over the fields of the client-side applies, and drop those that the manifest lacks.
	pruned, err := applyClientSide(ctx, a.dryClient(k, clientSideManager), live, manifest)
	if err == nil && !equality.Semantic.DeepEqual(pruned.Object["spec"], proposed.Object["spec"]) {
		err = &cannotTell{"the cluster was applied client-side, and a server-side dry run does not show the fields that kubectl would then remove",
			"Plan without --server-side, or first apply the old manifest with it."}
	}
	return live, proposed, err
}

func (a applier) dryClient(k *kube, defaultManager string) client.Client {
	if a.fieldManager == "" {
		a.fieldManager = defaultManager
	}
	return client.NewDryRunClient(client.WithFieldOwner(client.WithFieldValidation(k, metav1.FieldValidationStrict), a.fieldManager))
}

// applyClientSide merges three ways: a field goes if the last applied manifest had it and this one does not.
func applyClientSide(ctx context.Context, dry client.Client, live, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	proposed := manifest.DeepCopy()
	annotations, _, err := unstructured.NestedNullCoercingStringMap(proposed.Object, "metadata", "annotations")
	if err != nil {
		return nil, err
	}
	if annotations == nil {
		annotations = map[string]string{}
	}
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	proposed.SetAnnotations(annotations)
	applied, err := proposed.MarshalJSON()
	if err != nil {
		return nil, err
	}
	annotations[corev1.LastAppliedConfigAnnotation] = string(applied)
	proposed.SetAnnotations(annotations)
	if live == nil {
		return proposed, dry.Create(ctx, proposed)
	}
	modified, modifiedErr := proposed.MarshalJSON()
	current, currentErr := live.MarshalJSON()
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), modified, current)
	if err := errors.Join(modifiedErr, currentErr, err); err != nil {
		return nil, err
	}
	return proposed, dry.Patch(ctx, proposed, client.RawPatch(types.MergePatchType, patch))
}
