//go:build cgo && linux

package fabnet_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
)

func Example() {
	ctx := context.Background()
	node, err := sdk.Open(ctx, config.Config{Bind: "127.0.0.1"})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	listener, err := fabnet.Listen(node, "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "hello over the fabric")
		}
	}()

	conn, err := fabnet.Dial(ctx, node, listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	greeting, err := io.ReadAll(conn)
	fmt.Println(string(greeting), err)
	// Output: hello over the fabric <nil>
}
