package connect

import (
	"context"
	"net"

	"github.com/weft-fabric/weft/sdk/internal/peer"
)

// These are the two sides of a handshake over a connection that the caller has made. They open no
// socket and wait only through the scheduler, so that a simulation can run them.

// CallOver is Dial.
func (n *Node) CallOver(ctx context.Context, conn net.Conn) (*peer.Peer, error) {
	return (&call{Conn: conn, node: n, name: conn.RemoteAddr().String()}).shakeHands(ctx, Options{})
}

// AnswerOver is Accept.
func (n *Node) AnswerOver(ctx context.Context, conn net.Conn) (*peer.Peer, error) {
	p, err := n.converse(ctx, conn, func() (*peer.Peer, error) { return (&Listener{node: n}).answer(conn, new(bool)) })
	if err != nil {
		return nil, err
	}
	return p, n.awaitLinks(ctx, p)
}
