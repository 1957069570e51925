package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/cmd/internal/engines"
	"holdfast.dev/holdfast/internal/plan"
)

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, with))
}

// offer returns the candidates that begin with what has been typed, and that are not yet on the command line.
func offer(candidates, given []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(each(candidates, escape), func(candidate string) bool {
		return !strings.HasPrefix(candidate, typed) || slices.Contains(given, candidate)
	}), cobra.ShellCompDirectiveNoFileComp
}

// lookUp offers what read finds in the first context. A shell waits for it, and has no use for an error.
func (p *plugin) lookUp(given []string, typed string, read func(*kube) []string) ([]string, cobra.ShellCompDirective) {
	*p.kubeFlags.Timeout = "5s"
	kubes, err := p.connect()
	if err != nil {
		return offer(nil, nil, "")
	}
	return offer(read(kubes[0]), given, typed)
}

func (p *plugin) completeClusters(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return p.lookUp(args, typed, func(k *kube) []string { return clusterNames(cmd.Context(), k) })
}

func (p *plugin) completeMembers(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return p.lookUp(nil, typed, func(k *kube) (members []string) {
		var s selection
		if s.parse(slices.DeleteFunc(args, isAction)) != nil {
			return nil
		}
		targets, _ := s.read(cmd.Context(), k)
		for _, t := range targets {
			members = append(members, memberNames(t.cluster)...)
		}
		return members
	})
}

func (p *plugin) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return p.lookUp(nil, typed, func(k *kube) []string {
		var list corev1.NamespaceList
		_ = k.List(cmd.Context(), &list)
		return each(list.Items, func(n corev1.Namespace) string { return n.Name })
	})
}

// completeContexts completes the last name of a list.
func (p *plugin) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := p.kubeFlags.ToRawKubeConfigLoader().RawConfig()
	earlier := typed[:strings.LastIndex(typed, ",")+1]
	return offer(each(slices.Sorted(maps.Keys(config.Contexts)), func(name string) string { return earlier + name }), nil, typed)
}

// completeTask offers a cluster, and then an action.
func (p *plugin) completeTask(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	chosen := len(args) > 0 || cmd.Flags().Changed("selector") || cmd.Flags().Changed("all")
	if !slices.ContainsFunc(args, isAction) && (isAction(typed) || (chosen && typed == "")) {
		return offer(knownActions, nil, typed)
	}
	return p.completeClusters(cmd, args, typed)
}

// knownActions are offered and suggested. The API server decides which there are.
var knownActions = func() []string {
	var names []string
	for _, e := range engines.All {
		for action := range plan.Actions(e.Maintenance) {
			names = append(names, string(action))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}()

// completeArgs offers the args of the action that is on the command line.
func completeArgs(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	for _, e := range engines.All {
		for action, params := range plan.Actions(e.Maintenance) {
			if slices.Contains(args, string(action)) {
				names = slices.AppendSeq(names, maps.Keys(params))
			}
		}
	}
	slices.Sort(names)
	offered, directive := offer(each(unique(names), func(name string) string { return name + "=" }), nil, typed)
	return offered, directive | cobra.ShellCompDirectiveNoSpace
}

func memberNames(cluster *v1alpha1.StatefulCluster) []string {
	return each(cluster.Status.Members, func(m v1alpha1.Member) string { return m.Name })
}
