package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
)

// lister holds how send and serve list a folder.
type lister struct{ followLinks bool }

func (l *lister) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.followLinks, "follow-links", false, "send what the symbolic links in DIR lead to, even outside it")
}

// open hashes dir while it opens a node. The first to fail stops the other.
func (l *lister) open(ctx context.Context, cfg config.Config, log *slog.Logger, dir string) (*sdk.Node, *folder.Source, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	opened := make(chan *sdk.Node)
	go func() {
		node, err := sdk.Open(ctx, cfg, sdk.WithLogger(log))
		if err != nil {
			fail(err)
		}
		opened <- node
	}()

	bar := newProgressBar("hashing ", 1)
	defer bar.erase()
	options := []folder.Option{folder.WithLogger(log), folder.WithProgress(bar.of(0))}
	if l.followLinks {
		options = append(options, folder.WithLinksFollowed())
	}
	source, err := folder.Open(ctx, dir, options...)
	if errors.Is(err, folder.ErrLinkOutside) {
		fail(fmt.Errorf("%w; --follow-links sends what links lead to", err))
	} else if err != nil {
		fail(err)
	}
	node := <-opened
	if node != nil && ctx.Err() != nil {
		_ = node.Close()
	}
	return node, source, context.Cause(ctx)
}
