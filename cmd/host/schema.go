package main

import (
	"github.com/spf13/cobra"

	"github.com/pluglane/pluglane/internal/schema"
)

func schemaCommand() *cobra.Command {
	var ofCases bool
	command := &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of the TOML file, for an editor", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			text, err := schema.OfFile(connectors)
			if ofCases {
				text, err = schema.OfCases()
			}
			if err == nil {
				_, err = command.OutOrStdout().Write(text)
			}
			if err != nil {
				return fault{err}
			}
			return nil
		},
	}
	command.Flags().BoolVar(&ofCases, "cases", false, "print that of NAME.test.toml instead")
	return command
}
