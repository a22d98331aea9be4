//go:build cgo && linux

package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/weft-fabric/weft/sdk"
)

// serverMemory returns a client, a server's window on text, and the client's view of it.
func serverMemory(text string) (client *sdk.Node, window *sdk.Window, remote *sdk.Remote, closeAll func()) {
	client, server, peer, closeBoth := clientAndServer()
	region := orExit(server.Alloc(len(text)))
	copy(region.Bytes(), text)
	window = orExit(region.Expose(0, region.Len(), sdk.ReadWrite))
	remote = orExit(peer.Attach(context.Background(), window.Token()))
	return client, window, remote, func() { exitOn(region.Close()); closeBoth() }
}

func ExampleRegion_Expose() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()

	region := orExit(server.Register([]byte("private, public")))
	defer region.Close()
	window := orExit(region.Expose(9, 6, sdk.ReadOnly))
	text := orExit(window.Token().MarshalText()) // to send to the client

	remote := orExit(peer.Attach(ctx, orExit(sdk.ParseToken(string(text)))))
	buf := make([]byte, remote.Len())
	exitOn(remote.Read(ctx, sdk.Bytes(buf), 0))
	fmt.Printf("%s\n", buf)
	fmt.Println("read-only:", errors.Is(remote.Write(ctx, sdk.Bytes(buf), 0), sdk.ErrReadOnly))
	// Output:
	// public
	// read-only: true
}

func ExampleRemote_Read() {
	client, _, remote, closeAll := serverMemory("hello, fabric")
	defer closeAll()

	// A span of a region is filled with no copy.
	region := orExit(client.Alloc(4096))
	defer region.Close()
	span := region.Span(0, 6)
	exitOn(remote.Read(context.Background(), span, 7))
	fmt.Printf("%s\n", span.Bytes())
	// Output: fabric
}

func ExampleRemote_Write() {
	_, window, remote, closeAll := serverMemory("hello, ......")
	defer closeAll()

	exitOn(remote.Write(context.Background(), sdk.Bytes([]byte("fabric")), 7))
	fmt.Printf("%s\n", window.Bytes())
	// Output: hello, fabric
}

func ExampleRemote_WritePages() {
	_, window, remote, closeAll := serverMemory("........")
	defer closeAll()

	pages := []sdk.Page{{Local: 0, Remote: 6, Len: 2}, {Local: 2, Remote: 1, Len: 2}}
	exitOn(remote.WritePages(context.Background(), sdk.Bytes([]byte("AABB")), pages))
	fmt.Printf("%s\n", window.Bytes())
	// Output: .BB...AA
}

func ExampleExpectCRC() {
	ctx := context.Background()
	_, window, remote, closeAll := serverMemory("weights")
	defer closeAll()
	crc := sdk.Checksum(window.Bytes()) // the server sends this with its token
	buf := sdk.Bytes(make([]byte, remote.Len()))

	fmt.Println(remote.Read(ctx, buf, 0, sdk.ExpectCRC(crc)))
	window.Bytes()[0] = 'h'
	fmt.Println("changed:", errors.Is(remote.Read(ctx, buf, 0, sdk.ExpectCRC(crc)), sdk.ErrChecksum))
	// Output:
	// <nil>
	// changed: true
}

func ExampleWindow_Wait() {
	ctx := context.Background()
	_, window, remote, closeAll := serverMemory("....")
	defer closeAll()
	const batch sdk.Notice = 7

	exitOn(remote.Write(ctx, sdk.Bytes([]byte("ft")), 2, sdk.Notify(batch)))
	exitOn(remote.Write(ctx, sdk.Bytes([]byte("we")), 0, sdk.Notify(batch)))

	exitOn(window.Wait(ctx, batch, 2)) // on the server
	fmt.Printf("%s\n", window.Bytes())
	// Output: weft
}

func ExampleWindow_Revoke() {
	ctx := context.Background()
	_, window, remote, closeAll := serverMemory("mine again")
	defer closeAll()

	exitOn(window.Revoke(ctx))
	err := remote.Write(ctx, sdk.Bytes([]byte("ours")), 0)
	fmt.Println("revoked:", errors.Is(err, sdk.ErrRevoked))
	// Output: revoked: true
}

func ExampleWord() {
	ctx := context.Background()
	_, _, remote, closeAll := serverMemory(string(make([]byte, 16)))
	defer closeAll()

	tickets := remote.Word64(0)
	fmt.Println("tickets", orExit(tickets.Add(ctx, 1)), orExit(tickets.Add(ctx, 1)))

	const free, me = 0, 42
	lock := remote.Word32(8)
	fmt.Println("locked:", orExit(lock.CompareAndSwap(ctx, free, me)) == free)
	fmt.Println("held by", orExit(lock.Load(ctx)))
	// Output:
	// tickets 0 1
	// locked: true
	// held by 42
}

func ExampleRemote_Flush() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	file := orExit(os.CreateTemp("", "journal"))
	defer func() { exitOn(errors.Join(file.Close(), os.Remove(file.Name()))) }()
	region := orExit(server.MapFile(file, 7))
	defer region.Close()
	token := orExit(region.Expose(0, region.Len(), sdk.ReadWrite)).Token()

	remote := orExit(peer.Attach(ctx, token))
	exitOn(remote.Write(ctx, sdk.Bytes([]byte("durable")), 0))
	exitOn(remote.Flush(ctx, 0, remote.Len()))

	fmt.Printf("%s\n", orExit(os.ReadFile(file.Name())))
	// Output: durable
}

func ExamplePool() {
	ctx := context.Background()
	client, _, remote, closeAll := serverMemory("pooled")
	defer closeAll()
	pool := orExit(client.NewPool(4096, 8))
	defer pool.Close()

	buffer := orExit(pool.Get(ctx))
	defer buffer.Close() // gives it back
	exitOn(remote.Read(ctx, buffer.Span(0, 6), 0))
	fmt.Printf("%s\n", buffer.Bytes()[:6])
	// Output: pooled
}

func ExampleQueue() {
	ctx := context.Background()
	client, _, remote, closeAll := serverMemory("abcd")
	defer closeAll()
	region := orExit(client.Alloc(4))
	defer region.Close()
	queue := client.NewQueue(16)
	defer queue.Close()

	var ops []sdk.Op
	for i := range 4 {
		ops = append(ops, remote.ReadOp(sdk.OpID(i), region.Span(i, 1), int64(3-i)))
	}
	completions := make([]sdk.Completion, 16)
	for left := orExit(queue.Submit(ctx, ops...)); left > 0; {
		n := orExit(queue.Wait(ctx, completions))
		for _, c := range completions[:n] {
			exitOn(c.Err)
		}
		left -= n
	}
	fmt.Printf("%s\n", region.Bytes())
	// Output: dcba
}

func ExampleWithHook() {
	client, _, remote, closeAll := serverMemory("....")
	defer closeAll()
	done := make(chan struct{})
	queue := client.NewQueue(16, sdk.WithHook(func(batch []sdk.Completion) {
		for _, c := range batch {
			fmt.Println(c.Kind, c.ID, "moved", c.N, "bytes:", c.Err)
			close(done)
		}
	}))
	defer queue.Close()

	orExit(queue.Submit(context.Background(), remote.WriteOp(7, sdk.Bytes([]byte("weft")), 0)))
	<-done
	// Output: write 7 moved 4 bytes: <nil>
}

func ExampleNode_AttachForeign() {
	client, server := loopbackNode(), loopbackNode()
	defer client.Close()
	defer server.Close()

	// Any libfabric program could print these three fields. Here Weft plays that part.
	region := orExit(server.Register([]byte("plain RMA")))
	defer region.Close()
	exported, done, err := orExit(region.Expose(0, region.Len(), sdk.ReadOnly)).Export()
	exitOn(err)
	defer done()
	fields := string(orExit(exported.MarshalText()))

	remote := orExit(client.AttachForeign(orExit(sdk.ParseForeignWindow(fields)), 9))
	buf := make([]byte, remote.Len())
	exitOn(remote.Read(context.Background(), sdk.Bytes(buf), 0))
	fmt.Printf("%s\n", buf)
	// Output: plain RMA
}

func ExamplePeer_Context() {
	client, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	region := orExit(client.Alloc(4096))
	defer region.Close()
	window := orExit(region.Expose(0, region.Len(), sdk.ReadWrite))

	// A wait for writes does not know who owes them, unless its context does.
	ctx, cancel := peer.Context(context.Background())
	defer cancel()
	exitOn(server.Close())
	if err := window.Wait(ctx, 1, 1); err != nil {
		fmt.Println("peer lost:", errors.Is(context.Cause(ctx), sdk.ErrPeerLost))
	}
	// Output: peer lost: true
}

func ExampleToken() {
	node := loopbackNode()
	defer node.Close()
	region := orExit(node.Alloc(4096))
	defer region.Close()

	// The text holds the secret, which String and logs leave out.
	text := orExit(orExit(region.Expose(0, 100, sdk.ReadOnly)).Token().MarshalText())

	token := orExit(sdk.ParseToken(string(text)))
	fmt.Println(token.Len(), token.Rights())
	// Output: 100 read-only
}
