package main

import (
	"io"

	"github.com/spf13/cobra"
)

func init() { subcommands = append(subcommands, newConfigCommand) }

func newConfigCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "config [FILE]",
		Short: "Check a configuration and print it with its defaults",
		Long: `Print the effective configuration as TOML: FILE, overridden by WEFT_* variables
and --provider, with the defaults filled in. The output is itself a valid file.`,
		Example: `  weft config weft.toml
  weft config --provider efa-direct,tcp > weft.toml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return operands("FILE")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if g.configFile != "" {
					return usagef("name one file, as FILE or with --config")
				}
				g.configFile = args[0]
			}
			cfg, err := g.config()
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), cfg.TOML())
			return err
		},
	}
}
