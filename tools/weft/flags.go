package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkFlags goes through the command line again, since parsing keeps only a
// flag's last value. A script's unset variable, or a second value further on,
// must not silently turn off a secret or a configuration.
func checkFlags(cmd *cobra.Command, _ []string) error {
	if cmd.DisableFlagParsing {
		return nil
	}
	seen := map[*pflag.Flag]string{}
	return cmd.Flags().ParseAll(os.Args[1:], func(f *pflag.Flag, text string) error {
		if text == "" {
			return usagef("--%s is empty", f.Name)
		}
		if _, list := f.Value.(pflag.SliceValue); list || f.Value.Type() == "count" {
			return nil
		}
		// Set gives each value one spelling, and its last call leaves the flag as it was.
		err := f.Value.Set(text)
		if earlier, twice := seen[f]; twice && earlier != f.Value.String() {
			return usagef("--%s is given twice, as %q and as %q", f.Name, earlier, f.Value)
		}
		seen[f] = f.Value.String()
		return err
	})
}
