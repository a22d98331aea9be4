package main

import (
	"net"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
)

func init() { subcommands = append(subcommands, newServeCommand) }

func newServeCommand(g *globals) *cobra.Command {
	s := &serving{globals: g, report: reporter{namePeers: true}}
	cmd := &cobra.Command{
		Use:   "serve [--listen HOST:PORT] DIR",
		Short: "Let any number of hosts pull a folder",
		Long: `Hash DIR, and serve it to each "weft pull" until a signal comes. A pull gets the
folder as it is at that time. Beyond loopback, serve needs a secret, --tls-ca or
--allow-anyone.

` + accessHelp,
		Example: `  weft serve --secret-file weft.key --listen :7000 models
  weft serve --allow-anyone --follow-links --listen :7000 snapshots/main`,
		Args: operands("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error { return s.serve(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&s.listen, "listen", "127.0.0.1:7000", listenUsage)
	cmd.Flags().BoolVar(&s.allowAnyone, "allow-anyone", false, "let whoever reaches the port read DIR, with no credentials")
	s.access.addListenFlags(cmd)
	s.lister.addFlag(cmd)
	s.report.addFlag(cmd)
	return cmd
}

type serving struct {
	*globals
	access      access
	lister      lister
	report      reporter
	listen      string
	allowAnyone bool
}

func (s *serving) serve(cmd *cobra.Command, dir string) error {
	ctx, log := cmd.Context(), s.logger()
	if _, err := portOf("--listen", s.listen); err != nil {
		return err
	}
	options, guarded, err := s.access.listenOptions(log)
	if err != nil {
		return err
	}
	// A name is resolved once, so that the address that is checked is the one that is bound.
	address, err := net.ResolveTCPAddr("tcp", s.listen)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && !guarded && !s.allowAnyone {
		return usagef("whoever reaches %s could read %s; give --secret-file or --tls-ca, or else --allow-anyone", s.listen, dir)
	}
	cfg, err := s.config()
	if err != nil {
		return err
	}
	node, source, err := s.lister.open(ctx, cfg, log, dir)
	if err != nil {
		return err
	}
	defer node.Close()
	listener, err := node.Listen(address.String(), options...)
	if err != nil {
		return err
	}
	s.report.listening(listener.Addr())
	return source.Serve(ctx, node, listener, func(peer *sdk.Peer, summary folder.Summary, err error) {
		if s.report.ended("served", peer.String(), folderResult(summary, err)) != nil {
			log.Warn("a pull failed", "peer", peer, "reason", err)
		}
	})
}
