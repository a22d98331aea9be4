package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletion adds cobra's help and completion commands, makes their mistakes
// usage errors like any other, and teaches the shell the flags' values.
func addCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = knownCommand
		case "completion":
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
			for _, shell := range cmd.Commands() {
				shell.Args = operands()
			}
		}
	}

	names := make([]string, len(knownProviders))
	for i, p := range knownProviders {
		names[i] = p.String()
	}
	_ = root.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	offerFilesSparingly(root)
}

func knownCommand(help *cobra.Command, args []string) error {
	if _, rest, err := help.Root().Find(args); err != nil || len(rest) > 0 {
		return usagef("unknown command %q", strings.Join(args, " "))
	}
	return nil
}

// offerFilesSparingly stops the shell from offering file names to a flag that takes no FILE.
func offerFilesSparingly(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if value, _ := pflag.UnquoteUsage(f); value != "FILE" {
			_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.NoFileCompletions) // It fails if the flag has its own.
		}
	})
	for _, sub := range cmd.Commands() {
		offerFilesSparingly(sub)
	}
}
