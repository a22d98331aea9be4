// Remote-log appends to a durable log on another node, which runs no code for it
// beyond exposing a file. Writers take space with an atomic add, publish with a
// compare-and-swap, and make both last with a flush.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
)

const logSize = 1 << 20

func main() { demo.Main(run) }

func run(ctx context.Context, writer, owner *sdk.Node) error {
	dir, err := os.MkdirTemp("", "remote-log")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	region, token, err := host(owner, filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer region.Close()

	peer, _, err := demo.Connect(ctx, writer, owner)
	if err != nil {
		return err
	}
	file, err := peer.Attach(ctx, token)
	if err != nil {
		return err
	}
	log := remoteLog{file}
	for _, record := range []string{"begin", "set x 1", "commit"} {
		if err := log.append(ctx, []byte(record)); err != nil {
			return err
		}
	}
	records, err := log.records(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%q\n", records)
	return nil
}

// host is all that the owner does. It opens the log at path, or makes one.
func host(node *sdk.Node, path string) (*sdk.Region, sdk.Token, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, sdk.Token{}, err
	}
	defer file.Close()
	// A flush covers a file's bytes, and not its name.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, sdk.Token{}, err
	}
	defer dir.Close()
	if err := dir.Sync(); err != nil {
		return nil, sdk.Token{}, err
	}
	region, err := node.MapFile(file, logSize)
	if err != nil {
		return nil, sdk.Token{}, err
	}
	window, err := region.Expose(0, logSize, sdk.ReadWrite)
	if err != nil {
		_ = region.Close()
		return nil, sdk.Token{}, err
	}
	return region, window.Token(), nil
}
