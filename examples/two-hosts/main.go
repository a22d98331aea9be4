// Two-hosts reads one process's memory from another. Give both the same WEFT_SECRET:
//
//	node1$ two-hosts own :7000
//	node2$ two-hosts read node1:7000
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

const tokenTag sdk.Tag = 1

func main() {
	sides := map[string]func(context.Context, string, []byte){"own": own, "read": read}
	if len(os.Args) != 3 || sides[os.Args[1]] == nil || os.Getenv("WEFT_SECRET") == "" {
		log.Fatal("usage: WEFT_SECRET=... two-hosts own|read HOST:PORT")
	}
	sides[os.Args[1]](context.Background(), os.Args[2], []byte(os.Getenv("WEFT_SECRET")))
}

func own(ctx context.Context, address string, secret []byte) {
	node := must(sdk.Open(ctx, must(config.FromEnv())))
	defer node.Close()
	region := must(node.Register([]byte("hello, fabric")))
	defer region.Close()
	token := must(region.Expose(0, region.Len(), sdk.ReadOnly)).Token()

	listener := must(node.Listen(address, sdk.WithSecret(secret)))
	fmt.Println(listener.Addr())
	peer := must(listener.Accept(ctx))
	check(peer.Send(ctx, tokenTag, must(token.MarshalBinary())))
	<-peer.Done()
}

func read(ctx context.Context, address string, secret []byte) {
	node := must(sdk.Open(ctx, must(config.FromEnv())))
	defer node.Close()
	peer := must(node.Dial(ctx, address, sdk.WithSecret(secret)))
	var token sdk.Token
	check(token.UnmarshalBinary(must(peer.RecvPooled(ctx, tokenTag)).Data))

	region := must(node.Alloc(int(token.Len())))
	defer region.Close()
	check(must(peer.Attach(ctx, token)).Read(ctx, region.All(), 0))
	fmt.Printf("%s\n", region.Bytes())
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
