package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vipd-project/vipd/internal/config/manual"
)

// manualCommand is for packaging, which cannot import this package's commands.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual",
		Short:  "Print the vipd(8) manual page",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), manual.Program(cmd.Root()))
			return err
		},
	}
}
