//go:build cgo && linux

package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	node := must(sdk.Open(ctx, config.Config{Bind: "127.0.0.1"}))
	defer node.Close()

	errNobody := &rpc.Error{Code: 1, Message: "nobody to greet"}
	server := must(rpc.Serve(node, "127.0.0.1:0", rpc.Methods{
		"greet": func(_ context.Context, r *rpc.Request) ([]byte, error) {
			if len(r.Body) == 0 {
				return nil, errNobody
			}
			return fmt.Appendf(nil, "hello, %s", r.Body), nil
		},
	}))
	defer server.Close()

	client := must(rpc.NewClient(node, server.Addr().String()))
	defer client.Close()
	fmt.Printf("%s\n", must(client.Call(ctx, "greet", []byte("fabric"), rpc.Idempotent())))
	_, err := client.Call(ctx, "greet", nil)
	fmt.Println(errors.Is(err, errNobody))
	// Output:
	// hello, fabric
	// true
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
