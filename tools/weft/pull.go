package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
)

func init() { subcommands = append(subcommands, newPullCommand) }

func newPullCommand(g *globals) *cobra.Command {
	var report reporter
	d := dialer{role: "source", command: "serve"}
	cmd := &cobra.Command{
		Use:   "pull HOST:PORT... DIR",
		Short: "Copy a folder from weft serve, on one host or several",
		Long: `Make DIR hold the folder of a "weft serve". Only what DIR lacks is moved, so run
it again to resume or to update. The first source that answers says what the
folder holds; all supply its bytes, and any may be lost while another has them.
The exit code is 0 only when every file is checked by SHA-256 and synced to disk.

` + accessHelp,
		Example: `  weft pull --secret-file weft.key origin:7000 models
  weft pull --secret-file weft.key origin:7000 node2:7000 node3:7000 models`,
		Args: func(cmd *cobra.Command, args []string) error {
			return operands("HOST:PORT", "DIR")(cmd, args[max(len(args)-2, 0):])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, log, dir := cmd.Context(), g.logger(), args[len(args)-1]
			addresses, err := checkDestinations("the source", args[:len(args)-1])
			if err != nil {
				return err
			}
			if err := d.prepare(log); err != nil {
				return err
			}
			cfg, err := g.config()
			if err != nil {
				return err
			}
			node, err := sdk.Open(ctx, cfg, sdk.WithLogger(log))
			if err != nil {
				return err
			}
			defer node.Close()
			var sources []folder.Dialer
			for _, address := range addresses {
				sources = append(sources, func(ctx context.Context) (*sdk.Peer, error) { return d.dial(ctx, node, address) })
			}
			summary, err := pull(ctx, node, log, dir, sources...)
			res := folderResult(summary, err)
			for i, share := range summary.Sources {
				res.Sources = append(res.Sources, sourceShare{Peer: addresses[i], Moved: share.Moved})
				if share.Err != nil {
					res.Sources[i].Error = share.Err.Error()
				}
			}
			return report.ended("pulled", "", res)
		},
	}
	d.addFlags(cmd)
	report.addFlag(cmd)
	return cmd
}

// pull is folder.Pull under a progress bar.
func pull(ctx context.Context, node *sdk.Node, log *slog.Logger, dir string, sources ...folder.Dialer) (folder.Summary, error) {
	bar := newProgressBar("", 1)
	defer bar.erase()
	return folder.Pull(ctx, node, dir, sources, folder.WithLogger(log), folder.WithProgress(bar.of(0)))
}
