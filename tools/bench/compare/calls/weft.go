package main

import (
	"context"
	"net"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

func serveBare(node *sdk.Node) (net.Addr, error) {
	listener, err := node.Listen(loopback)
	if err != nil {
		return nil, err
	}
	go func() { // The other process reports a failure.
		ctx, buf := context.Background(), make([]byte, size)
		peer, err := listener.Accept(ctx)
		for err == nil {
			if _, err = peer.Recv(ctx, 0, buf); err == nil {
				err = peer.Send(ctx, 0, buf)
			}
		}
	}()
	return listener.Addr(), nil
}

// dialBare returns an echo for one caller.
func dialBare(ctx context.Context, node *sdk.Node, address string) (echo, error) {
	peer, err := node.Dial(ctx, address)
	buf := make([]byte, size)
	return func(request []byte) ([]byte, error) {
		if err := peer.Send(ctx, 0, request); err != nil {
			return nil, err
		}
		m, err := peer.Recv(ctx, 0, buf)
		return m.Data, err
	}, err
}

func serveRPC(node *sdk.Node) (net.Addr, error) {
	server, err := rpc.Serve(node, loopback, rpc.Methods{
		"echo": func(_ context.Context, r *rpc.Request) ([]byte, error) { return r.Body, nil },
	})
	if err != nil {
		return nil, err
	}
	return server.Addr(), nil
}

func dialRPC(ctx context.Context, node *sdk.Node, address string) (echo, error) {
	client, err := rpc.NewClient(node, address)
	return func(request []byte) ([]byte, error) { return client.Call(ctx, "echo", request) }, err
}
