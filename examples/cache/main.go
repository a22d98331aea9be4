// Cache is a key-value store whose values never pass through its RPCs. A gRPC
// call carries a token for the client's buffer, and the server moves the value to
// or from that buffer by RMA, with a checksum from end to end.
package main

import (
	"bytes"
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
)

func main() { demo.Main(run) }

func run(ctx context.Context, clientNode, serverNode *sdk.Node) error {
	cache, stop, err := start(clientNode, serverNode)
	if err != nil {
		return err
	}
	defer stop()
	value := bytes.Repeat([]byte("weft"), 1<<20)
	if err := cache.put(ctx, "weights", value); err != nil {
		return err
	}
	got, err := cache.get(ctx, "weights", make([]byte, 8<<20))
	if err != nil {
		return err
	}
	moved := serverNode.Stats()
	fmt.Printf("the server read %d bytes and wrote %d; equal: %t\n", moved.Read.Bytes, moved.Write.Bytes, bytes.Equal(got, value))
	return nil
}

// start runs a server on loopback, and returns a client of it.
func start(clientNode, serverNode *sdk.Node) (c *client, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	// Off loopback, use TLS: whoever sees a call can reach the buffer that it lends.
	channel, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		_ = listener.Close()
		return nil, nil, err
	}
	rpc := newRPCServer(&server{node: serverNode, values: make(map[string]entry)})
	go func() { _ = rpc.Serve(listener) }()
	return &client{node: clientNode, channel: channel}, func() { _ = channel.Close(); rpc.Stop() }, nil
}
