package main

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
	"github.com/weft-fabric/weft/tools/weft/internal/files"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

func init() { subcommands = append(subcommands, newSendCommand) }

func newSendCommand(g *globals) *cobra.Command {
	var report reporter
	s := sending{dialer: dialer{role: "receiver", command: "recv"}}
	cmd := &cobra.Command{
		Use:   "send --to HOST:PORT... FILE|DIR",
		Short: "Send a file or a folder to weft recv, on one host or several",
		Long: `Send FILE or DIR to each "weft recv" by checksummed RMA. FILE may be a pipe, or
"-" for standard input. Of DIR, only what a receiver lacks is moved. The exit code
is 0 only when every receiver has all of it on disk; one that fails does not stop
the others. A file that changes while it is sent is an error.

` + accessHelp,
		Example: `  weft send --to 10.0.0.2:7000 model.bin
  weft send --to node2:7000 --to node3:7000 --follow-links snapshots/main
  weft send --provider efa-direct --secret-file weft.key --to 10.0.0.2:7000 model.bin
  weft send --tls-ca ca.pem --tls-cert me.pem --tls-key me.key --to node2:7000 model.bin
  pg_dump shop | weft send --to node2:7000 -`,
		Args: operands("FILE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if s.to, err = checkDestinations("--to", s.to); err != nil {
				return err
			}
			if err := s.prepare(g.logger()); err != nil {
				return err
			}
			if s.config, err = g.config(); err != nil {
				return err
			}
			results, err := s.send(cmd.Context(), args[0])
			report.namePeers = len(results) > 1
			for i, result := range results {
				err = errors.Join(err, report.ended("sent", s.to[i], result))
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&s.to, "to", nil, "the `HOST:PORT` where weft recv listens; may be repeated")
	s.addFlags(cmd)
	s.lister.addFlag(cmd)
	report.addFlag(cmd)
	return cmd
}

// sending is the sender's side of a transfer to each of its receivers.
type sending struct {
	dialer
	config config.Config
	lister lister
	to     []string
}

// send returns a result for each receiver, or else the error that kept it from trying any.
func (s *sending) send(ctx context.Context, path string) ([]result, error) {
	if info, err := os.Stat(path); path != files.Standard && err == nil && info.IsDir() {
		return s.sendFolder(ctx, path)
	}
	return s.sendFile(ctx, path)
}

func (s *sending) sendFile(ctx context.Context, path string) ([]result, error) {
	source, err := unlessStopped(ctx, func() (*files.Source, error) { return files.OpenSource(path) })
	if err != nil {
		return nil, err
	}
	defer source.Close()
	node, err := sdk.Open(ctx, s.config, sdk.WithLogger(s.log))
	if err != nil {
		return nil, err
	}
	defer node.Close()
	begin, copies := sync.OnceValues(source.Begin), transfer.Tee(source, len(s.to))
	return s.toEach(func(i int, bar *progressBar) result {
		defer copies[i].Close()
		peer, err := s.dial(ctx, node, s.to[i])
		if err != nil {
			return result{err: err}
		}
		header, err := begin()
		if err != nil {
			return result{err: err}
		}
		summary, err := transfer.Send(ctx, node, peer, header, copies[i], bar.ofStream(i, header.Size))
		return fileResult(peer, summary, err)
	}), nil
}

func (s *sending) sendFolder(ctx context.Context, dir string) ([]result, error) {
	node, source, err := s.lister.open(ctx, s.config, s.log, dir)
	if err != nil {
		return nil, err
	}
	defer node.Close()
	return s.toEach(func(i int, bar *progressBar) result {
		peer, err := s.dial(ctx, node, s.to[i])
		if err == nil {
			err = transfer.OfferFolder(ctx, peer)
		}
		if err != nil {
			return result{err: err}
		}
		return folderResult(source.Send(ctx, node, peer, folder.WithProgress(bar.of(i))))
	}), nil
}

// toEach sends to all receivers at once, under one progress bar.
func (s *sending) toEach(send func(int, *progressBar) result) []result {
	results, bar := make([]result, len(s.to)), newProgressBar("", len(s.to))
	defer bar.erase()
	var all sync.WaitGroup
	for i := range s.to {
		all.Go(func() { results[i] = send(i, bar) })
	}
	all.Wait()
	return results
}
