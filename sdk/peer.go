package sdk

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
)

// Peer is a connection to another node. It comes from [Node.Dial],
// [Listener.Accept] or [Node.AddPeer]. Once lost, it stays lost: connect again.
type Peer struct {
	node *Node
	peer *peer.Peer
}

// peerOf returns the peer that an owner of operations is, or nil.
func peerOf(owner *op.Owner) *Peer {
	p, _ := owner.Handle.(*Peer)
	return p
}

// connected returns the result of a call that makes a peer.
func connected(p *peer.Peer, call, whom string, err error) (*Peer, error) {
	if err != nil {
		return nil, opError(call, whom, err)
	}
	return peerOf(&p.Owner), nil
}

// String returns the peer's host and port, or a short id if it was added by address.
func (p *Peer) String() string { return p.peer.Name }

// LogValue makes a peer log as its name.
func (p *Peer) LogValue() slog.Value { return slog.StringValue(p.peer.Name) }

// Provider returns the provider that both sides agreed on.
func (p *Peer) Provider() config.Provider { return p.peer.Provider }

// Endpoint returns the type of endpoint that both sides agreed on.
func (p *Peer) Endpoint() config.Endpoint { return p.peer.Endpoint }

// LocalAddr returns this side's address on the handshake's TCP connection, or
// nil for a peer that was added by address.
func (p *Peer) LocalAddr() net.Addr {
	if p.peer.Control == nil || p.peer.Kind == peer.ByAddress {
		return nil
	}
	return p.peer.Control.LocalAddr()
}

// RemoteAddr returns the other side's address on the handshake's TCP
// connection, or nil for a peer that was added by address.
func (p *Peer) RemoteAddr() net.Addr {
	if p.peer.Control == nil || p.peer.Kind == peer.ByAddress {
		return nil
	}
	return p.peer.Control.RemoteAddr()
}

// TLS returns the state of the handshake's TLS connection, with the peer's
// certificates, or nil if there was none.
func (p *Peer) TLS() *tls.ConnectionState {
	if conn, ok := p.peer.Control.(*tls.Conn); ok {
		state := conn.ConnectionState()
		return &state
	}
	return nil
}

// Done is closed when the peer is lost or closed.
func (p *Peer) Done() <-chan struct{} { return p.peer.Done() }

// Context returns a context that ends with parent, or when the peer does, with
// the peer's error as its [context.Cause]. Call cancel when done with it.
func (p *Peer) Context(parent context.Context) (ctx context.Context, cancel context.CancelFunc) {
	ctx, end := context.WithCancelCause(parent)
	go func() {
		select {
		case <-p.Done():
			end(p.Err())
		case <-ctx.Done():
		}
	}()
	return ctx, func() { end(nil) }
}

// Err returns nil until Done is closed, and then [ErrClosed] or an error that
// is [ErrPeerLost] and says why.
func (p *Peer) Err() error {
	p.peer.Lock()
	defer p.peer.Unlock()
	return p.peer.Err()
}

// Shutdown refuses new operations on the peer, and waits for those under way, for
// every message to be acknowledged, and for the peer's own reads and writes that are
// under way. Then it closes the peer. nil means that the peer's node has all that was
// sent, and otherwise the error is [ErrUndelivered] or that of ctx. The peer is closed
// even if ctx ends first.
func (p *Peer) Shutdown(ctx context.Context) error {
	return failure("shutdown", p.peer.Name, p.peer.Shutdown(ctx))
}

// Close ends the connection. Operations under way fail with [ErrClosed] at once, and
// messages that arrived and were not received are dropped; close a lost peer too, to
// free those. Messages that Send has accepted get up to a second to arrive. If any does
// not, that is logged and counted: use [Peer.Shutdown] to be told. Close may be called
// more than once, and always returns nil.
func (p *Peer) Close() error {
	p.peer.Leave(peer.Linger)
	return nil
}
