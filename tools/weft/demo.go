package main

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk/provider"
)

func init() { subcommands = append(subcommands, newDemoCommand) }

func newDemoCommand(g *globals) *cobra.Command {
	var sizeText string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Move a file between two processes on this host",
		Long: `Start a "weft recv" on loopback, send it a file of random bytes, compare the two
files, and print the provider, the rate and the CRC. The files are made under
$TMPDIR and removed. The rate includes the disk; "weft bench" measures the fabric.`,
		Example: `  weft demo
  weft demo --provider shm --size 1GiB`,
		Args:              operands(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			size, err := humanize.ParseBytes(sizeText)
			if err != nil || size > math.MaxInt64 {
				return usagef("--size %q is not a size, such as 4096, 64MiB or 1GB", sizeText)
			}
			cfg, err := g.config()
			if err != nil {
				return err
			}
			selection, err := provider.Select(cfg)
			if err != nil {
				return err
			}
			log := g.logger()
			for _, r := range selection.Rejected {
				log.Warn("passing over a provider", "provider", r.Provider, "reason", r.Reason)
			}
			result, err := transferOnThisHost(cmd.Context(), confined(cfg, selection.Choices[0].Provider), int64(size), log)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "moved %s\nthe two files are identical\n", result)
			return err
		},
	}
	cmd.Flags().StringVar(&sizeText, "size", "128MiB", "send `BYTES`, such as 4096, 64MiB or 1GB")
	return cmd
}
