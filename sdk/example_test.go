//go:build cgo && linux

package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// orExit and exitOn stand for an application's own handling of errors.
func orExit[T any](value T, err error) T {
	exitOn(err)
	return value
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func loopbackNode(options ...sdk.Option) *sdk.Node {
	patience := config.Duration(time.Minute)
	return orExit(sdk.Open(context.Background(), config.Config{Bind: "127.0.0.1", PeerTimeout: patience, ProgressDeadline: patience}, options...))
}

// clientAndServer returns two nodes, and the client's connection to the server.
func clientAndServer() (client, server *sdk.Node, peer *sdk.Peer, closeBoth func()) {
	client, server = loopbackNode(), loopbackNode()
	listener := orExit(server.Listen("127.0.0.1:0"))
	defer listener.Close()
	peer = orExit(client.Dial(context.Background(), listener.Addr().String()))
	orExit(listener.Accept(context.Background()))
	return client, server, peer, func() { exitOn(errors.Join(client.Close(), server.Close())) }
}

func ExampleOpen() {
	// A real program would get this from config.Load or config.FromEnv.
	cfg := config.Config{Providers: []config.Provider{config.TCP}, Bind: "127.0.0.1"}
	node, err := sdk.Open(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	fmt.Println(node.Provider())
	// Output: tcp
}

func ExampleNode_Dial() {
	ctx := context.Background()
	client, server := loopbackNode(), loopbackNode()
	defer client.Close()
	defer server.Close()
	secret := sdk.WithSecret([]byte("at least 16 random bytes"))

	listener := orExit(server.Listen("127.0.0.1:0", secret))
	defer listener.Close()
	toServer := orExit(client.Dial(ctx, listener.Addr().String(), secret))
	toClient := orExit(listener.Accept(ctx))
	fmt.Println(toServer.Provider(), toClient.Endpoint())

	_, err := client.Dial(ctx, listener.Addr().String())
	fmt.Println("refused without the secret:", errors.Is(err, sdk.ErrRefused))
	// Output:
	// tcp msg
	// refused without the secret: true
}

func ExampleNode_AddPeer() {
	ctx := context.Background()
	client, server := loopbackNode(), loopbackNode()
	defer client.Close()
	defer server.Close()

	// The text can travel any way that keeps it from strangers.
	text := orExit(orExit(server.Address()).MarshalText())

	peer := orExit(client.AddPeer(ctx, orExit(sdk.ParseAddress(string(text)))))
	exitOn(peer.Send(ctx, 1, []byte("no listener needed")))
	fmt.Printf("%s\n", orExit(server.RecvPooled(ctx, 1)).Data)
	// Output: no listener needed
}

func ExampleNode_Shutdown() {
	ctx := context.Background()
	client, server, peer, closeBoth := clientAndServer()
	defer closeBoth()

	exitOn(peer.Send(ctx, 1, []byte("last words")))
	exitOn(client.Shutdown(ctx)) // Close might lose the message

	fmt.Printf("%s\n", orExit(server.RecvPooled(ctx, 1)).Data)
	// Output: last words
}

func ExampleNode_Stats() {
	client, _, peer, closeBoth := clientAndServer()
	defer closeBoth()

	exitOn(peer.Send(context.Background(), 1, []byte("hello")))
	stats := client.Stats()
	fmt.Printf("%d peer, %d send of %d bytes\n", stats.Peers, stats.Send.Count, stats.Send.Bytes)
	// Output: 1 peer, 1 send of 5 bytes
}

func ExampleWithObserver() {
	node := loopbackNode(sdk.WithObserver(func(o sdk.Observation) { fmt.Println(o.Kind, o.Bytes, o.Err) }))
	defer node.Close()
	other := loopbackNode()
	defer other.Close()

	ctx := context.Background()
	exitOn(orExit(node.AddPeer(ctx, orExit(other.Address()))).Send(ctx, 1, []byte("hello")))
	// Output: send 5 <nil>
}

func ExamplePeer_Send() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	const question, answer sdk.Tag = 1, 2
	buf := make([]byte, 64)

	exitOn(peer.Send(ctx, question, []byte("ping")))

	got := orExit(server.Recv(ctx, question, buf)) // from any peer
	exitOn(got.From.Send(ctx, answer, fmt.Appendf(nil, "%s, pong", got.Data)))

	fmt.Printf("%s\n", orExit(peer.Recv(ctx, answer, buf)).Data)
	// Output: ping, pong
}

func ExampleNode_RecvPooled() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	exitOn(peer.Send(ctx, 1, make([]byte, 1<<20)))

	message := orExit(server.RecvPooled(ctx, 1))
	defer message.Release()
	fmt.Println(len(message.Data))
	// Output: 1048576
}

func ExampleMask() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()

	// The high byte names a service, and the low one a request.
	exitOn(peer.Send(ctx, 0x01_05, nil))
	exitOn(peer.Send(ctx, 0x02_07, nil))

	got := orExit(server.Recv(ctx, 0x02_00, nil, sdk.Mask(0xff_00)))
	fmt.Printf("%#04x\n", got.Tag)
	// Output: 0x0207
}

func ExampleTruncatedError() {
	ctx := context.Background()
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	exitOn(peer.Send(ctx, 1, []byte("too long")))

	got, err := server.Recv(ctx, 1, make([]byte, 3))
	if cut, ok := errors.AsType[*sdk.TruncatedError](err); ok {
		fmt.Printf("%q of %d bytes\n", got.Data, cut.N)
	}
	// Output: "too" of 8 bytes
}

func ExampleOpError() {
	_, server, peer, closeBoth := clientAndServer()
	defer closeBoth()
	exitOn(server.Close())
	<-peer.Done()

	err := peer.Send(context.Background(), 1, []byte("anyone?"))
	if failure, ok := errors.AsType[*sdk.OpError](err); ok {
		fmt.Println(failure.Op, "failed")
	}
	fmt.Println("peer lost:", errors.Is(err, sdk.ErrPeerLost))
	fmt.Println("may have arrived:", errors.Is(err, sdk.ErrOutcomeUnknown))
	// Output:
	// send failed
	// peer lost: true
	// may have arrived: false
}
