package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/files"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

const listenUsage = "listen on `HOST:PORT`; no HOST means every address, and port 0 any free one"

func init() { subcommands = append(subcommands, newRecvCommand) }

func newRecvCommand(g *globals) *cobra.Command {
	r := &receiving{globals: g}
	cmd := &cobra.Command{
		Use:   "recv --listen HOST:PORT OUT",
		Short: "Receive one file or folder from weft send",
		Long: `Wait for one "weft send", and store its file as OUT. The exit code is 0 only when
the CRC agrees and OUT is whole and synced to disk. Until then an older OUT stays
as it is, and a failure leaves nothing behind. A pipe, a character device or "-"
(standard output) is written as the bytes arrive.

If it sends a folder, OUT gets its contents as with "weft pull": only what OUT
lacks is moved, so run both sides again to resume or to update.

` + accessHelp,
		Example: `  weft recv --listen :7000 model.bin
  weft recv --provider efa-direct --secret-file weft.key --listen :7000 model.bin
  weft recv --tls-cert me.pem --tls-key me.key --tls-ca ca.pem --listen :7000 model.bin
  weft recv --listen :7000 - | tar -x`,
		Args: operands("OUT"),
		RunE: func(cmd *cobra.Command, args []string) error { return r.receive(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&r.listen, "listen", "", listenUsage)
	r.access.addListenFlags(cmd)
	r.report.addFlag(cmd)
	return cmd
}

// receiving is the receiver's side of one transfer.
type receiving struct {
	*globals
	access access
	report reporter
	listen string
}

func (r *receiving) receive(cmd *cobra.Command, path string) error {
	ctx, log := cmd.Context(), r.logger()
	if files.IsStdout(path) {
		r.report.out = cmd.ErrOrStderr()
	}
	if _, err := portOf("--listen", r.listen); err != nil {
		return err
	}
	options, guarded, err := r.access.listenOptions(log)
	if err != nil {
		return err
	}
	cfg, err := r.config()
	if err != nil {
		return err
	}
	output, err := unlessStopped(ctx, func() (files.Output, error) { return files.OpenOutput(path) })
	if err != nil {
		return err
	}
	defer output.Close()
	node, err := sdk.Open(ctx, cfg, sdk.WithLogger(log))
	if err != nil {
		return err
	}
	defer node.Close()
	listener, err := node.Listen(r.listen, options...)
	if err != nil {
		return err
	}
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && !guarded {
		log.Warn("whoever reaches this port first can write there; see --secret-file and --tls-ca")
	}
	r.report.listening(listener.Addr())

	offer, err := transfer.Await(ctx, listener, log)
	if err != nil {
		return err
	}
	if offer.Folder {
		return r.report.ended("received", offer.Peer.String(), receiveFolder(ctx, node, log, offer, output, path))
	}
	log.Info("receiving", "from", offer.Peer, "bytes", offer.Size)
	bar := newProgressBar("", 1)
	summary, err := offer.Receive(node, output, bar.ofStream(0, offer.Size))
	bar.erase()
	if err != nil {
		_ = output.Close() // Now, since closing the node can take a while after a fault.
	}
	return r.report.ended("received", offer.Peer.String(), fileResult(offer.Peer, summary, err))
}

// receiveFolder is a pull over the connection that the sender made.
func receiveFolder(ctx context.Context, node *sdk.Node, log *slog.Logger, offer *transfer.Offer, output files.Output, dir string) result {
	log.Info("receiving a folder", "from", offer.Peer)
	if files.IsStream(output) {
		return result{err: offer.Refuse(fmt.Errorf("a folder was sent, and %s cannot hold one", dir))}
	}
	return folderResult(pull(ctx, node, log, dir, func(context.Context) (*sdk.Peer, error) { return offer.Peer, offer.AcceptFolder() }))
}
