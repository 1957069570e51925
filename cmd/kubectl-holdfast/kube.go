package main

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// kube is the Kubernetes of one context.
type kube struct {
	client.WithWatch
	// context is empty unless --contexts named it.
	context   string
	namespace string
	// namespaceGiven is true where --namespace chose it.
	namespaceGiven bool
	// contextFlag is for a command that is suggested. It is empty for the current context.
	contextFlag string
}

// connect returns each context that was asked for. It makes no request.
func (p *plugin) connect() (kubes []*kube, err error) {
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	if p.contexts == nil {
		k, err := p.connectTo("")
		return []*kube{k}, err
	}
	// An unset shell variable must not come to mean the current context.
	if len(p.contexts) == 0 || slices.Contains(p.contexts, "") {
		return nil, errors.New("--contexts has an empty name")
	}
	for _, name := range unique(p.contexts) {
		*p.kubeFlags.Context = name
		k, err := p.connectTo(name)
		if err != nil {
			return nil, err
		}
		kubes = append(kubes, k)
	}
	return kubes, nil
}

func (p *plugin) connectTo(context string) (*kube, error) {
	loader, k := p.kubeFlags.ToRawKubeConfigLoader(), &kube{context: context}
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, err
	}
	if k.namespace, k.namespaceGiven, err = loader.Namespace(); err != nil {
		return nil, err
	}
	if name := *p.kubeFlags.Context; name != "" {
		k.contextFlag = " --context " + name
	}
	config.QPS, config.UserAgent, config.WarningHandler = -1, "kubectl-holdfast/"+version, p.console
	k.WithWatch, err = client.NewWithWatch(config, client.Options{})
	return k, err
}

// failure explains an error, and says in which context it came.
func (k *kube) failure(err error) error {
	if err = explain(err); err != nil && k.context != "" {
		return fmt.Errorf("context %s: %w", k.context, err)
	}
	return err
}

func unique(names []string) (kept []string) {
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}
