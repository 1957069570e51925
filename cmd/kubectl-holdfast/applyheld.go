package main

import (
	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func (p *plugin) applyHeld() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply-held NAME...",
		Short: "Apply the changes that diff shows",
		Long: `Apply the changes that diff shows, in place or by one roll, as they need.
The task names the revision that is held now, and fails if another is held when its turn comes.`,
		Example: `  kubectl holdfast apply-held cache --wait
  kubectl holdfast apply-held --all -A`,
	}
	r := p.newTaskRequest(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return r.run(cmd.Context(), "Apply the held changes of", args, func(t target) (*job, error) {
			held := t.cluster.Status.Held
			if held == nil {
				r.progress().say(plain, "%s: nothing is held", t)
				return nil, nil
			}
			return r.taskFor(t, v1alpha1.StatefulTaskSpec{
				Action: v1alpha1.ApplyHeld, Args: map[string]v1alpha1.Arg{v1alpha1.RevisionArg: v1alpha1.Arg(held.Revision)},
			})
		})
	}
	return cmd
}
