package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/files"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// redialInterval is the pause between attempts to reach a receiver that is not listening yet.
const redialInterval = 100 * time.Millisecond

func init() { subcommands = append(subcommands, newSendCommand) }

func newSendCommand(g *globals) *cobra.Command {
	var (
		a access
		s sending
	)
	cmd := &cobra.Command{
		Use:   "send --to HOST:PORT FILE",
		Short: "Send a file to weft recv",
		Long: `Send FILE to a "weft recv" by checksummed RMA. FILE may be a pipe, or "-" for
standard input. The exit code is 0 only when the CRC agrees and the receiver has
the whole file on disk. A file that changes while it is sent is an error.

` + accessHelp,
		Example: `  weft send --to 10.0.0.2:7000 model.bin
  weft send --provider efa-direct --secret-file weft.key --to 10.0.0.2:7000 model.bin
  weft send --tls-ca ca.pem --tls-cert me.pem --tls-key me.key --to node2:7000 model.bin
  tar -c data | weft send --to node2:7000 -`,
		Args: operands("FILE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if port, err := portOf("--to", s.to); err != nil {
				return err
			} else if port == 0 {
				return usagef("--to needs the port that weft recv printed, not 0")
			}
			if s.wait < 0 {
				return usagef("--wait must not be negative")
			}
			s.log = g.logger()
			if s.options, err = a.dialOptions(s.log); err != nil {
				return err
			}
			if s.config, err = g.config(); err != nil {
				return err
			}
			summary, peer, err := s.send(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "sent", outcome(summary, peer))
			return nil
		},
	}
	cmd.Flags().StringVar(&s.to, "to", "", "the `HOST:PORT` where weft recv listens")
	cmd.Flags().DurationVar(&s.wait, "wait", 5*time.Second, "keep trying for `DURATION` while nothing listens there")
	a.addDialFlags(cmd)
	return cmd
}

// sending is the sender's side of one transfer.
type sending struct {
	config  config.Config
	log     *slog.Logger
	to      string
	wait    time.Duration
	options []sdk.ConnOption
}

func (s *sending) send(ctx context.Context, path string) (summary transfer.Summary, peer *sdk.Peer, err error) {
	source, err := unlessStopped(ctx, func() (*files.Source, error) { return files.OpenSource(path) })
	if err != nil {
		return summary, nil, err
	}
	defer source.Close()
	node, err := sdk.Open(ctx, s.config, sdk.WithLogger(s.log))
	if err != nil {
		return summary, nil, err
	}
	defer node.Close()
	if peer, err = s.dial(ctx, node); err != nil {
		return summary, nil, err
	}
	header, err := source.Begin()
	if err != nil {
		return summary, nil, err
	}
	bar := startProgressBar(header.Size)
	defer bar.erase()
	summary, err = transfer.Send(ctx, node, peer, header, source, bar.set)
	return summary, peer, err
}

func (s *sending) dial(ctx context.Context, node *sdk.Node) (*sdk.Peer, error) {
	deadline := time.Now().Add(s.wait)
	for attempt := 0; ; attempt++ {
		peer, err := node.Dial(ctx, s.to, s.options...)
		// A provider's own ECONNREFUSED matches too, but is no reason to wait.
		if !errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, sdk.ErrPeerLost) {
			return peer, err
		}
		if !time.Now().Before(deadline) {
			return nil, fmt.Errorf("nothing listens at %s (%w); start \"weft recv\" there first, or raise --wait", s.to, syscall.ECONNREFUSED)
		}
		if attempt == 0 {
			s.log.Info("waiting for the receiver", "at", s.to, "for", s.wait)
		}
		select {
		case <-time.After(redialInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
