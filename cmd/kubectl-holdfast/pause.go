package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func (p *plugin) pause() *cobra.Command {
	return p.pausing("Pause", true, &cobra.Command{
		Use:     "pause NAME...",
		Short:   "Stop planned changes to pods; failover, repair and scaling go on",
		Example: "  kubectl holdfast pause cache\n  kubectl holdfast pause --all -A --yes",
	})
}

func (p *plugin) resume() *cobra.Command {
	return p.pausing("Resume", false, &cobra.Command{
		Use:     "resume NAME...",
		Short:   "Let planned changes go on",
		Example: "  kubectl holdfast resume cache --wait",
	})
}

func (p *plugin) pausing(verb string, paused bool, cmd *cobra.Command) *cobra.Command {
	r := p.newRequest(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return r.run(cmd.Context(), verb, args, func(t target) (*job, error) { return &job{target: t, Paused: &paused}, nil })
	}
	return cmd
}

// setPaused resumes by removing the field, which leaves nothing for a later server-side apply to conflict with.
func (j *job) setPaused(ctx context.Context, out printer) error {
	value, done, already := "null", "resumed", "was not paused"
	if *j.Paused {
		value, done, already = "true", "paused", "was paused already"
	}
	if j.cluster.Spec.Rollout.Paused == *j.Paused {
		done = already
	}
	patched := &v1alpha1.StatefulCluster{}
	patched.Namespace, patched.Name = j.Namespace, j.Name
	if err := j.kube.Patch(ctx, patched, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"rollout":{"paused":%s}}}`, value))); err != nil {
		return err
	}
	j.cluster = patched
	out.say(plain, "%s: %s", j, done)
	return nil
}

// pauseStanding ends a pause once the operator has seen it, and a resume once the cluster is ready or has stalled.
func pauseStanding(cluster *v1alpha1.StatefulCluster, paused bool) standing {
	state := stateOf(cluster)
	if paused && cluster.Spec.Rollout.Paused && cluster.Status.ObservedGeneration == cluster.Generation {
		return standing{reason: "Paused", message: "the operator begins no further change to a pod", ended: true}
	}
	if paused != cluster.Spec.Rollout.Paused {
		return standing{reason: "Failed", message: "something else has set spec.rollout.paused back", ended: true, failed: true}
	}
	return standing{reason: state.reason, message: state.message, ended: state.ready || state.stalled, failed: state.stalled}
}
