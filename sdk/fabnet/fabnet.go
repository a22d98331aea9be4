// Package fabnet runs byte streams over a node, as net.Conn and net.Listener, so
// that net/http, gRPC and any other protocol work on every provider.
//
// Each connection is a peer of its own, whose messages [sdk.Node.Recv] never
// sees, so an application can share its node with this package. Addresses are
// those of the TCP connection on which the two nodes met.
//
// A connection behaves like a *net.TCPConn, and has its CloseWrite method:
//
//	conn.(interface{ CloseWrite() error }).CloseWrite()
//
// The differences come from having no kernel to carry on after the process:
//
//   - Close waits until the other node has every byte that was written, though
//     not until its application has read them. Close connections before their
//     node.
//   - Read returns io.EOF only after the other side called Close or CloseWrite.
//     If that side died, fell silent or closed its node, the error is
//     [sdk.ErrPeerLost].
//
// The stream is not encrypted, even with [sdk.WithTLS]: wrap it with crypto/tls.
package fabnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/weft-fabric/weft/sdk"
)

// network is the name that errors give.
const network = "weft"

// Dial connects to the listener at address, "host:port". The context bounds the
// call, not the connection.
func Dial(ctx context.Context, node *sdk.Node, address string, options ...sdk.ConnOption) (net.Conn, error) {
	peer, err := node.Dial(ctx, address, private(options)...)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return newConn(node, peer), nil
}

// Listen accepts [Dial]s at address, "host:port"; port 0 picks a free one.
func Listen(node *sdk.Node, address string, options ...sdk.ConnOption) (net.Listener, error) {
	peers, err := node.Listen(address, private(options)...)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	return &listener{node: node, peers: peers}, nil
}

func private(options []sdk.ConnOption) []sdk.ConnOption {
	return append(slices.Clip(options), sdk.WithPrivateMessages())
}

type listener struct {
	node  *sdk.Node
	peers *sdk.Listener
}

func (l *listener) Accept() (net.Conn, error) {
	peer, err := l.peers.Accept(context.Background())
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: l.Addr(), Err: translate(err)}
	}
	return newConn(l.node, peer), nil
}

func (l *listener) Addr() net.Addr { return l.peers.Addr() }
func (l *listener) Close() error   { return l.peers.Close() }

// translate puts an error of the SDK in the terms that users of a stream test for.
func translate(err error) error {
	switch {
	case errors.Is(err, sdk.ErrClosed):
		return fmt.Errorf("%w: %w", net.ErrClosed, err)
	case errors.Is(err, sdk.ErrRevoked): // only Close revokes a ring
		return sdk.ErrPeerLeft
	}
	return err
}
