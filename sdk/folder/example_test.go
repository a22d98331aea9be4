//go:build linux && cgo

package folder_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	scratch := must(os.MkdirTemp("", "folder-"))
	defer func() { _ = os.RemoveAll(scratch) }()
	model, copied := filepath.Join(scratch, "model"), filepath.Join(scratch, "copy")
	if err := os.CopyFS(model, fstest.MapFS{"config.json": {Data: []byte("{}")}, "shards/0": {Data: make([]byte, 3<<20)}}); err != nil {
		panic(err)
	}

	// The origin serves any number of pulls.
	origin := must(sdk.Open(ctx, config.Config{Bind: "127.0.0.1"}))
	defer origin.Close()
	listener := must(origin.Listen("127.0.0.1:0"))
	source := must(folder.Open(ctx, model))
	go func() { _ = source.Serve(ctx, origin, listener, nil) }()

	// Another host pulls twice.
	host := must(sdk.Open(ctx, config.Config{Bind: "127.0.0.1"}))
	defer host.Close()
	for range 2 {
		got := must(folder.Pull(ctx, host, copied, []folder.Dialer{folder.At(host, listener.Addr().String())}))
		fmt.Printf("%d files, %d bytes moved\n", got.Files, got.Moved)
	}
	// Output:
	// 2 files, 3145730 bytes moved
	// 2 files, 0 bytes moved
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
