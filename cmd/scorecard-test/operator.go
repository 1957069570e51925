package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	podDefaults = "POD_DEFAULTS"
	// marker is the annotation by which the changed operator's pods differ.
	marker = "scorecard-test"
)

// changeRendering stands in for an upgrade: it adds the marker to the operator's POD_DEFAULTS.
func changeRendering(ctx context.Context, kube client.Client, value string) (undo func() error, err error) {
	var deployment appsv1.Deployment
	if err := kube.Get(ctx, client.ObjectKey{Name: "holdfast-operator"}, &deployment); err != nil {
		return nil, fmt.Errorf("finding the operator: %w", err)
	}
	marked, err := markedDefaults(deployment.Spec.Template.Spec.Containers[0].Env, value)
	if err != nil {
		return nil, err
	}
	owner, env, err := ownerOfEnv(ctx, kube, &deployment)
	if err != nil {
		return nil, err
	}
	set := func(to []corev1.EnvVar) error {
		patch := client.MergeFrom(owner.DeepCopyObject().(client.Object))
		*env() = to
		return kube.Patch(ctx, owner, patch)
	}
	original := slices.Clone(*env())
	changed := append(slices.DeleteFunc(slices.Clone(original), isPodDefaults), marked)
	return func() error { return set(original) }, set(changed)
}

// ownerOfEnv finds where the operator's environment is set. Under OLM that is the Subscription.
func ownerOfEnv(ctx context.Context, kube client.Client, deployment *appsv1.Deployment) (client.Object, func() *[]corev1.EnvVar, error) {
	var subscriptions olm.SubscriptionList
	if err := kube.List(ctx, &subscriptions); err != nil && !meta.IsNoMatchError(err) {
		return nil, nil, err
	}
	for _, subscription := range subscriptions.Items {
		if subscription.Spec.Package == "holdfast" {
			return &subscription, func() *[]corev1.EnvVar {
				if subscription.Spec.Config == nil {
					subscription.Spec.Config = &olm.SubscriptionConfig{}
				}
				return &subscription.Spec.Config.Env
			}, nil
		}
	}
	return deployment, func() *[]corev1.EnvVar { return &deployment.Spec.Template.Spec.Containers[0].Env }, nil
}

// markedDefaults keeps the present defaults, since pods may need them to start.
func markedDefaults(env []corev1.EnvVar, value string) (corev1.EnvVar, error) {
	defaults := map[string]any{}
	if i := slices.IndexFunc(env, isPodDefaults); i >= 0 {
		if env[i].ValueFrom != nil {
			return corev1.EnvVar{}, errors.New(podDefaults + " must be a plain value, for this test to add to it")
		}
		if err := yaml.Unmarshal([]byte(cmp.Or(env[i].Value, "{}")), &defaults); err != nil {
			return corev1.EnvVar{}, fmt.Errorf("%s: %w", podDefaults, err)
		}
	}
	if err := unstructured.SetNestedField(defaults, value, "metadata", "annotations", marker); err != nil {
		return corev1.EnvVar{}, fmt.Errorf("%s: %w", podDefaults, err)
	}
	text, err := yaml.Marshal(defaults)
	return corev1.EnvVar{Name: podDefaults, Value: string(text)}, err
}

func isPodDefaults(variable corev1.EnvVar) bool { return variable.Name == podDefaults }
