// Command app is a user's program: one node reads another's memory.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cfg := config.Config{Bind: "127.0.0.1"}
	owner, reader := must(sdk.Open(ctx, cfg)), must(sdk.Open(ctx, cfg))
	defer owner.Close()
	defer reader.Close()

	region := must(owner.Alloc(4096))
	n := copy(region.Bytes(), "installed and woven")
	token := must(region.Expose(0, n, sdk.ReadOnly)).Token()

	peer := must(reader.Dial(ctx, must(owner.Listen("127.0.0.1:0")).Addr().String()))
	got := make([]byte, n)
	if err := must(peer.Attach(ctx, token)).Read(ctx, sdk.Bytes(got), 0, sdk.ExpectCRC(sdk.Checksum(region.Bytes()[:n]))); err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(got))
}
