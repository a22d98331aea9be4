// Cache is a key-value store with a bounded memory, whose values never pass through its
// calls. A put lends the server the value, which reads it by RMA. A get looks up tokens, and
// reads the values from the server's memory; evicting one revokes its token.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

func main() { demo.Main(run) }

func run(ctx context.Context, clientNode, serverNode *sdk.Node) error {
	// Off loopback, give both sides rpc.WithConnOptions(sdk.WithSecret(…)).
	server, err := rpc.Serve(serverNode, "127.0.0.1:0", newStore(serverNode, 80<<20).methods())
	if err != nil {
		return err
	}
	defer server.Close()
	calls, err := rpc.NewClient(clientNode, server.Addr().String())
	if err != nil {
		return err
	}
	defer calls.Close()
	buffer, err := clientNode.Alloc(80 << 20)
	if err != nil {
		return err
	}
	defer buffer.Close()

	cache := client{node: clientNode, calls: calls}
	small, large := bytes.Repeat([]byte("warp"), 1<<10), bytes.Repeat([]byte("weft"), 16<<20)
	if err := errors.Join(cache.put(ctx, "old", large[:32<<20]), cache.put(ctx, "small", small), cache.put(ctx, "large", large)); err != nil {
		return err
	}
	values, err := cache.get(ctx, buffer, "small", "large")
	if err != nil {
		return err
	}
	fmt.Printf("got %d and %d bytes; equal: %t\n", len(values[0]), len(values[1]), bytes.Equal(values[0], small) && bytes.Equal(values[1], large))
	_, err = cache.get(ctx, buffer, "old")
	fmt.Printf("the oldest was evicted: %t\n", errors.Is(err, errMiss))
	return nil
}
