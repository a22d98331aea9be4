// Package demo starts the examples that show both of their sides in one process.
package demo

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// Main calls run with two nodes, and exits with its error. They use tcp on
// loopback, unless WEFT_* variables say otherwise.
func Main(run func(ctx context.Context, client, server *sdk.Node) error, options ...sdk.Option) {
	if err := withNodes(run, options); err != nil {
		log.Fatal(err)
	}
}

func withNodes(run func(context.Context, *sdk.Node, *sdk.Node) error, options []sdk.Option) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cfg, err := config.Config{Bind: "127.0.0.1"}.WithEnv()
	if err != nil {
		return err
	}
	client, err := sdk.Open(ctx, cfg, options...)
	if err != nil {
		return err
	}
	defer client.Close()
	server, err := sdk.Open(ctx, cfg, options...)
	if err != nil {
		return err
	}
	defer server.Close()
	return errors.Join(run(ctx, client, server), client.Shutdown(ctx))
}

// Connect has client dial server, and returns each one's peer.
func Connect(ctx context.Context, client, server *sdk.Node) (atClient, atServer *sdk.Peer, err error) {
	listener, err := server.Listen("127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if atClient, err = client.Dial(ctx, listener.Addr().String()); err != nil {
		return nil, nil, err
	}
	atServer, err = listener.Accept(ctx)
	return atClient, atServer, err
}
