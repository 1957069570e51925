package main

import (
	"github.com/spf13/cobra"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func (p *plugin) restart() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart NAME...",
		Short: "Restart each pod once, taking held changes along",
		Example: `  kubectl holdfast restart cache --wait
  kubectl holdfast restart -l tier=cache --contexts staging,prod --wait --yes`,
	}
	r := p.newTaskRequest(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return r.run(cmd.Context(), "Restart", args, func(t target) (*job, error) {
			return r.taskFor(t, v1alpha1.StatefulTaskSpec{Action: v1alpha1.Restart})
		})
	}
	return cmd
}
