//go:build cgo && linux

package docs_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
)

const (
	address         = "127.0.0.1:0"
	tag     sdk.Tag = 1
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func open() *sdk.Node {
	patience := config.Duration(time.Minute)
	return must(sdk.Open(ctx, config.Config{Bind: "127.0.0.1", PeerTimeout: patience, ProgressDeadline: patience}))
}

// connect returns a node, its connection to a server, and a window of the server's.
func connect() (node, server *sdk.Node, peer *sdk.Peer, window *sdk.Window, closeAll func()) {
	node, server = open(), open()
	region := must(server.Register([]byte("......")))
	peer, window = must(node.AddPeer(ctx, must(server.Address()))), must(region.Expose(0, region.Len(), sdk.ReadWrite))
	return node, server, peer, window, func() {
		check(node.Shutdown(ctx))
		check(region.Close())
		check(server.Close())
	}
}

func Example_messages() {
	_, server, peer, _, closeAll := connect()
	defer closeAll()
	payload := []byte("hello")
	check(peer.Send(ctx, tag, payload))
	msg := must(server.RecvPooled(ctx, 0, sdk.Mask(0))) // any peer, tag and size
	defer msg.Release()
	fmt.Println(msg.Tag, string(msg.Data))
	// Output: 1 hello
}

func Example_readsAndWrites() {
	node, _, peer, window, closeAll := connect()
	defer closeAll()
	const n, offset = 2, 1
	region, token, crc := must(node.Register([]byte("weft"))), window.Token(), sdk.Checksum([]byte("we.."))
	defer region.Close()
	remote := must(peer.Attach(ctx, token)) // one round trip
	defer remote.Detach()
	check(remote.Write(ctx, region.Span(0, n), offset, sdk.Notify(7)))
	check(remote.Read(ctx, region.All(), offset, sdk.ExpectCRC(crc)))
	fmt.Println(must(window.Next(ctx)), string(window.Bytes()), string(region.Bytes()))
	// Output: 7 .we... we..
}

func Example_queues() {
	node, server, peer, window, closeAll := connect()
	defer closeAll()
	remote := must(peer.Attach(ctx, window.Token()))
	a, b, completions := sdk.Bytes([]byte("weft")), sdk.Bytes([]byte("done")), make([]sdk.Completion, 2)
	queue := node.NewQueue(256)
	defer queue.Close()
	must(queue.Submit(ctx, remote.WriteOp(1, a, 0), peer.SendOp(2, tag, b)))
	n := must(queue.Wait(ctx, completions))
	if n < len(completions) {
		must(queue.Wait(ctx, completions[n:]))
	}
	fmt.Println(completions[0].Err, completions[1].Err, string(window.Bytes()), string(must(server.RecvPooled(ctx, tag)).Data))
	// Output: <nil> <nil> weft.. done
}

func Example_requests() {
	node := open()
	defer node.Close()
	server := must(rpc.Serve(node, address, rpc.Methods{
		"greet": func(_ context.Context, r *rpc.Request) ([]byte, error) {
			return append([]byte("hello, "), r.Body...), nil
		},
	}))
	defer server.Close()
	client := must(rpc.NewClient(node, server.Addr().String()))
	defer client.Close()
	reply := must(client.Call(ctx, "greet", []byte("fabric")))
	fmt.Println(string(reply))
	// Output: hello, fabric
}
