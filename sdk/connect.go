package sdk

import (
	"context"
	"net"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/peer"
)

// Dial connects to the node that listens at address, "host:port". The two meet
// over TCP and agree on the first of this node's providers that both can use;
// Dial returns once packets have crossed that fabric both ways. The TCP
// connection then only tells each side whether the other lives.
//
// The context bounds the call, not the connection.
func (n *Node) Dial(ctx context.Context, address string, options ...ConnOption) (*Peer, error) {
	var o connOptions
	if applyAll(&o, options); o.err != nil {
		return nil, opError("dial", address, o.err)
	}
	p, err := n.engine.Dial(ctx, address, o.Options)
	if deadline, ok := ctx.Deadline(); err != nil && ctx.Err() != nil {
		err = ctx.Err()
	} else if err != nil && ok && !time.Now().Before(deadline) {
		err = context.DeadlineExceeded // the socket's own timer fired before the context's
	}
	return connected(p, "dial", address, err)
}

// Listener admits the nodes that dial it. Make one with [Node.Listen].
type Listener struct{ listener *connect.Listener }

// Listen accepts Dials at address, "host:port"; port 0 picks a free one. Without
// [WithTLS] or [WithSecret], any Weft node that reaches the port becomes a peer.
// A handshake that fails is logged, and does not disturb Accept.
func (n *Node) Listen(address string, options ...ConnOption) (*Listener, error) {
	var o connOptions
	if applyAll(&o, options); o.err != nil {
		return nil, opError("listen", address, o.err)
	}
	l, err := n.engine.Listen(address, o.Options)
	if err != nil {
		return nil, opError("listen", address, err)
	}
	return &Listener{l}, nil
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.listener.Addr() }

// Accept waits for the next peer. A peer whose Dial succeeded is accepted even if it
// has ended since. Up to 4096 wait to be accepted: a further one takes the place of one
// that has ended, or else is refused. So call it even if [Node.Recv] takes all the messages.
func (l *Listener) Accept(ctx context.Context) (*Peer, error) {
	p, err := l.listener.Accept(ctx)
	return connected(p, "accept", l.Addr().String(), err)
}

// Close stops listening, and closes the peers that were not accepted. Accepted
// peers stay. It may be called more than once, and always returns nil.
func (l *Listener) Close() error {
	l.listener.Close()
	return nil
}

// AddPeer connects to the node that has this address, which may be this one. The
// other node need not call AddPeer: it meets this one as the sender of a message. Two
// nodes have one such connection between them, so AddPeer returns the same Peer
// until that ends, whichever side made it.
//
// On tcp and verbs the peer gets all that a dialled one does, over the first of the
// address's interfaces that leads to the node. On shm it does too. On EFA they meet over the fabric
// alone, so one that is killed is noticed only by its silence.
//
// The context bounds the call, not the connection.
func (n *Node) AddPeer(ctx context.Context, address Address) (*Peer, error) {
	theirs, err := address.parse()
	var p *peer.Peer
	if err == nil {
		p, err = n.engine.AddPeer(ctx, &theirs)
	}
	return connected(p, "add peer", address.String(), err)
}
