package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
	"holdfast.dev/holdfast/internal/render"
)

// environments finds what an operator renders with. Status gives only a digest, which proves a candidate right.
type environments struct {
	podDefaultsFile string
	podDefaults     []byte
	// seen are the POD_DEFAULTS of the operators' pods that have been read so far.
	seen [][]byte
	lock sync.Mutex
}

func (e *environments) readPodDefaults() error {
	if e.podDefaultsFile == "" {
		return nil
	}
	text, err := os.ReadFile(e.podDefaultsFile)
	if err == nil {
		e.podDefaults, err = render.ParsePodDefaults(string(text))
	}
	if err != nil {
		return fmt.Errorf("--pod-defaults: %w", err)
	}
	return nil
}

func (e *environments) environmentOf(ctx context.Context, k *kube, cluster *v1alpha1.StatefulCluster) (render.Environment, error) {
	operator := cluster.Status.Operator
	switch {
	case operator.Version == "":
		return render.Environment{}, &cannotTell{"no operator has given its version in the cluster's status",
			"Check that an operator of version " + version + " watches this namespace."}
	case strings.TrimPrefix(operator.Version, "v") != strings.TrimPrefix(version, "v"):
		return render.Environment{}, &cannotTell{fmt.Sprintf("the operator is version %s, and this plugin is %s", operator.Version, version),
			"Use kubectl-holdfast " + operator.Version + "."}
	}
	e.lock.Lock()
	defer e.lock.Unlock()
	if environment, found := e.matching(operator.Defaults); found {
		return environment, nil
	}
	pods, err := operatorPods(ctx, k, cluster.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return render.Environment{}, err
	}
	e.seen = append(e.seen, podDefaultsOf(pods)...)
	if environment, found := e.matching(operator.Defaults); found {
		return environment, nil
	}
	why := "the operator has POD_DEFAULTS, and they were not found in its pods"
	if e.podDefaultsFile != "" {
		why = "the operator's POD_DEFAULTS are not those in " + e.podDefaultsFile
	} else if err != nil {
		why = "the operator has POD_DEFAULTS, and you may not list its pods to read them"
	}
	return render.Environment{}, &cannotTell{why, "Put the operator's value in a file, and give that with --pod-defaults."}
}

func (e *environments) matching(digest string) (render.Environment, bool) {
	for _, podDefaults := range append([][]byte{nil, e.podDefaults}, e.seen...) {
		for _, assignsUIDs := range []bool{false, true} {
			if candidate := (render.Environment{PodDefaults: podDefaults, AssignsUIDs: assignsUIDs}); candidate.Digest() == digest {
				return candidate, true
			}
		}
	}
	return render.Environment{}, false
}

// operatorPods settles for the cluster's namespace where the user may not look in all. The error then says so still.
func operatorPods(ctx context.Context, k *kube, namespace string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	labels := client.MatchingLabels(engine.OperatorLabels())
	err := k.List(ctx, &pods, labels)
	if apierrors.IsForbidden(err) {
		_ = k.List(ctx, &pods, labels, client.InNamespace(namespace))
	}
	return pods.Items, err
}

func podDefaultsOf(pods []corev1.Pod) (candidates [][]byte) {
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			for _, variable := range container.Env {
				if variable.Name != "POD_DEFAULTS" {
					continue
				}
				if parsed, err := render.ParsePodDefaults(variable.Value); err == nil {
					candidates = append(candidates, parsed)
				}
			}
		}
	}
	return candidates
}
