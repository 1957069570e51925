package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

// ref says which cluster an item of output is about.
type ref struct {
	Context   string `json:"context,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r ref) String() string {
	if r.Context != "" {
		return fmt.Sprintf("%s/%s in %s", r.Namespace, r.Name, r.Context)
	}
	return r.Namespace + "/" + r.Name
}

// target is a cluster as it was read.
type target struct {
	ref
	kube    *kube
	cluster *v1alpha1.StatefulCluster
}

func (k *kube) target(cluster *v1alpha1.StatefulCluster) target {
	return target{ref{k.context, cluster.Namespace, cluster.Name}, k, cluster}
}

// command suggests a command that reaches this very cluster, and no namesake elsewhere.
func (t target) command(verb string) string {
	line := "kubectl holdfast " + verb + " " + t.Name
	if t.kube.namespaceGiven || t.Namespace != t.kube.namespace {
		line += " -n " + t.Namespace
	}
	return line + t.kube.contextFlag
}

// selection is the clusters that a command line asks for: by name, by label, or else all.
type selection struct {
	names         []string
	selector      string
	allNamespaces bool
}

func (p *plugin) addSelection(cmd *cobra.Command, s *selection) {
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "Choose clusters by label, as in tier=cache,env!=prod")
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	complete(cmd, "selector", cobra.NoFileCompletions)
	cmd.ValidArgsFunction = p.completeClusters
}

// kindNames may come before a name and a slash, as in the output of `kubectl get -o name`.
var kindNames = []string{"stc", "statefulcluster", "statefulclusters"}

// parse takes the command's arguments as names.
func (s *selection) parse(args []string) error {
	names := slices.Clone(args)
	for i, arg := range args {
		if kind, name, found := strings.Cut(arg, "/"); found && slices.Contains(kindNames, strings.TrimSuffix(kind, "."+v1alpha1.GroupVersion.Group)) {
			names[i] = name
		} else if found {
			return fmt.Errorf("%q is not the name of a cluster; give a namespace with -n", arg)
		}
		if len(validation.IsDNS1035Label(names[i])) > 0 {
			return fmt.Errorf("%q is not the name of a cluster, which has lower-case letters, digits and '-'", arg)
		}
	}
	s.names = unique(names)
	switch selector, err := labels.Parse(s.selector); {
	case err != nil:
		return fmt.Errorf("--selector: %w", err)
	case selector.Empty() && s.selector != "":
		return errors.New("--selector is blank")
	case len(s.names) > 0 && s.selector != "":
		return errors.New("give names or --selector, not both")
	case len(s.names) > 0 && s.allNamespaces:
		return errors.New("names need one namespace: use -n, not -A")
	}
	return nil
}

// scope is the namespace to list and watch in.
func (s *selection) scope(k *kube) client.InNamespace {
	if s.allNamespaces {
		return ""
	}
	return client.InNamespace(k.namespace)
}

// find reads the clusters of every context, so that a mistake in the last shows before anything is done in the first.
func (p *plugin) find(ctx context.Context, s *selection, args []string) (targets []target, err error) {
	if err := s.parse(args); err != nil {
		return nil, err
	}
	kubes, err := p.connect()
	if err != nil {
		return nil, err
	}
	for _, k := range kubes {
		found, err := s.read(ctx, k)
		if err != nil {
			return nil, k.failure(err)
		}
		if len(found) == 0 {
			p.err.say(plain, "%s", s.nothingIn(k))
		}
		targets = append(targets, found...)
	}
	return targets, nil
}

func (s *selection) read(ctx context.Context, k *kube) (targets []target, err error) {
	if len(s.names) == 0 {
		selector, _ := labels.Parse(s.selector) // parse has checked it
		var list v1alpha1.StatefulClusterList
		err := k.List(ctx, &list, s.scope(k), client.MatchingLabelsSelector{Selector: selector})
		for i := range list.Items {
			targets = append(targets, k.target(&list.Items[i]))
		}
		return targets, err
	}
	for _, name := range s.names {
		cluster := &v1alpha1.StatefulCluster{}
		if err := k.Get(ctx, client.ObjectKey{Namespace: k.namespace, Name: name}, cluster); apierrors.IsNotFound(err) {
			return nil, notFound(ctx, k, name)
		} else if err != nil {
			return nil, err
		}
		targets = append(targets, k.target(cluster))
	}
	return targets, nil
}

var errNoCluster = errors.New("there is no cluster")

func notFound(ctx context.Context, k *kube, name string) error {
	err := fmt.Errorf("%w %q in namespace %s", errNoCluster, name, k.namespace)
	if others := clusterNames(ctx, k); len(others) > 0 {
		return hint(err, "The clusters there are: %s", some(others))
	}
	return hint(err, "To look in every namespace: kubectl holdfast status -A")
}

// clusterNames is for hints and completion, and so is empty on an error.
func clusterNames(ctx context.Context, k *kube) []string {
	all, _ := (&selection{}).read(ctx, k)
	return each(all, func(t target) string { return t.Name })
}

func (s *selection) nothingIn(k *kube) string {
	sentence := "No clusters"
	if s.selector != "" {
		sentence += " match " + s.selector
	}
	if !s.allNamespaces {
		sentence += " in namespace " + k.namespace
	}
	if k.context != "" {
		sentence += " in context " + k.context
	}
	return sentence + "."
}

// place returns the first cells of a table's row: those that vary within the selection.
func (s *selection) place(r ref, contexts []string) (cells []string) {
	if len(contexts) > 0 {
		cells = append(cells, r.Context)
	}
	if s.allNamespaces {
		cells = append(cells, r.Namespace)
	}
	return append(cells, r.Name)
}
