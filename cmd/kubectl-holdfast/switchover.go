package main

import (
	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func (p *plugin) switchover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "switchover NAME...",
		Short: "Hand the primary's role to a replica",
		Example: `  kubectl holdfast switchover cache --wait
  kubectl holdfast switchover cache --to cache-2`,
	}
	r := p.newTaskRequest(cmd)
	to := cmd.Flags().String("to", "", "The `member` to make the primary; by default the operator picks one")
	complete(cmd, "to", p.completeMembers)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return r.run(cmd.Context(), "Switch over", args, func(t target) (*job, error) {
			return r.taskFor(t, v1alpha1.StatefulTaskSpec{Action: v1alpha1.Switchover, Member: *to})
		})
	}
	return cmd
}
