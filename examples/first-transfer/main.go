package main

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func main() {
	ctx, cfg := context.Background(), must(config.Config{Bind: "127.0.0.1"}.WithEnv())
	owner, reader := must(sdk.Open(ctx, cfg)), must(sdk.Open(ctx, cfg))
	defer owner.Close()
	defer reader.Close()
	region := must(owner.Register([]byte("hello, fabric")))
	token := must(region.Expose(0, region.Len(), sdk.ReadOnly)).Token()
	peer := must(reader.AddPeer(ctx, must(owner.Address())))
	got := make([]byte, token.Len())
	err := must(peer.Attach(ctx, token)).Read(ctx, sdk.Bytes(got), 0)
	fmt.Printf("read %q, error %v\n", got, err)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
