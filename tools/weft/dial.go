package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk"
)

// redialInterval is the pause between attempts to reach a side that is not listening yet.
const redialInterval = 100 * time.Millisecond

// dialer connects send and pull to the command that listens for them.
type dialer struct {
	// role and command name the other side, such as "receiver" and "recv".
	role, command string
	access        access
	wait          time.Duration

	log     *slog.Logger
	options []sdk.ConnOption
}

func (d *dialer) addFlags(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&d.wait, "wait", 5*time.Second, "keep trying for `DURATION` while nothing listens there")
	d.access.addDialFlags(cmd.Flags())
}

// prepare checks the flags, and reads the credentials.
func (d *dialer) prepare(log *slog.Logger) (err error) {
	if d.wait < 0 {
		return usagef("--wait must not be negative")
	}
	d.log = log
	d.options, err = d.access.dialOptions(log)
	return err
}

func (d *dialer) dial(ctx context.Context, node *sdk.Node, address string) (*sdk.Peer, error) {
	deadline := time.Now().Add(d.wait)
	for attempt := 0; ; attempt++ {
		peer, err := node.Dial(ctx, address, d.options...)
		// A provider's own ECONNREFUSED matches too, but is no reason to wait.
		if !errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, sdk.ErrPeerLost) {
			return peer, err
		}
		if !time.Now().Before(deadline) {
			return nil, fmt.Errorf("nothing listens at %s (%w); start \"weft %s\" there first, or raise --wait", address, syscall.ECONNREFUSED, d.command)
		}
		if attempt == 0 {
			d.log.Info("waiting for the "+d.role, "at", address, "for", d.wait)
		}
		select {
		case <-time.After(redialInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
