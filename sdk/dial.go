package sdk

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// handshakeTimeout is how long either side gives a handshake.
func (n *Node) handshakeTimeout() time.Duration { return max(10*time.Second, 2*n.peerTimeout()) }

// Dial connects to the node that listens at address, "host:port". The two meet
// over TCP and agree on the first of this node's providers that both can use;
// Dial returns once packets have crossed that fabric both ways. The TCP
// connection then only tells each side when the other is gone.
//
// The context bounds the call, not the connection.
func (n *Node) Dial(ctx context.Context, address string, options ...ConnOption) (*Peer, error) {
	p, err := n.dial(ctx, address, options)
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		} else if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			err = context.DeadlineExceeded // the socket's own timer fired before the context's
		}
		return nil, opError("dial", address, err)
	}
	return p, nil
}

func (n *Node) dial(ctx context.Context, address string, options []ConnOption) (*Peer, error) {
	o, err := newConnOptions(options)
	if err != nil {
		return nil, err
	}
	if n.isClosing() {
		return nil, ErrClosed
	}
	// Keep-alives are off: heartbeats on the links say whether the peer lives.
	dialer := net.Dialer{Timeout: n.handshakeTimeout(), KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if o.tls != nil {
		config := o.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		conn = tls.Client(conn, config)
	}
	p, err := n.converse(ctx, conn, func() (*Peer, error) { return n.call(conn, address, o) })
	if err != nil {
		return nil, err
	}
	return p, p.awaitLinks(ctx)
}

// converse runs one side of a handshake within its time. The connection goes
// to the peer that the handshake makes, or is closed.
func (n *Node) converse(ctx context.Context, conn net.Conn, side func() (*Peer, error)) (*Peer, error) {
	_ = conn.SetDeadline(time.Now().Add(n.handshakeTimeout()))
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	p, err := side()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err = errors.Join(err, conn.SetDeadline(time.Time{})); err == nil {
		n.mu.Lock()
		p.watched = true
		n.mu.Unlock()
		go p.watchControl()
		return p, nil
	}
	if p != nil {
		n.mu.Lock()
		if p.err != nil && errors.Is(err, net.ErrClosed) {
			err = p.err // its end is what closed the connection
		}
		p.end(ErrClosed)
		n.unlockLater()
	}
	_ = conn.Close()
	return nil, err
}

func (n *Node) call(conn net.Conn, address string, o connOptions) (*Peer, error) {
	if secure, ok := conn.(*tls.Conn); ok {
		if err := secure.Handshake(); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil, fmt.Errorf("the listener hung up on the TLS handshake; does it use TLS too? %w", err)
		} else if err != nil {
			return nil, err
		}
	}
	h := handshake.NewDialer(conn, o.secret)
	chosen, theirs, err := h.Propose(n.wireTransports())
	if err != nil {
		return nil, err
	}
	t := n.transports[chosen]
	devices, err := n.openTransport(t, localIP(conn))
	if err != nil {
		return nil, h.Refuse(err)
	}
	defer n.unpin(devices)
	pairs := pairDevices(devices, theirs.Names)
	spec := peerSpec{name: address, id: newConnID(), transport: t, control: conn, calls: true, private: o.private}
	p, err := n.agreedPeer(spec, theirs, devices, pairs)
	if err != nil {
		return nil, h.Refuse(err)
	}
	// On a shared endpoint the listener may be heard as soon as it is ready, and
	// EFA wants a sender's address in place first.
	if devices[0].shared {
		p.openLinks(theirs.Names, pairs, false)
	}
	if err := h.Join(n.party(p.id, devices), pairs); err != nil {
		return p, err
	}
	if !devices[0].shared {
		p.openLinks(theirs.Names, pairs, true)
	}
	n.mu.Lock()
	defer n.unlock()
	p.hail()
	return p, nil
}

// hail asks for an answer on every link. It needs Node.mu.
func (p *Peer) hail() {
	p.hailing = true
	for _, l := range p.links {
		l.heardAt = p.node.clock()
		l.signal(wire.AckNow)
	}
}

func newConnID() wire.ConnID { return wire.ConnID(wire.Random()) }

// sides returns which half of a Pair is this node's, and which the peer's.
func sides(calls bool) (ours, theirs int) {
	if calls {
		return 0, 1
	}
	return 1, 0
}

func (spec *peerSpec) link(devices []*device, pairs []wire.Pair) {
	ours, _ := sides(spec.calls)
	for _, pair := range pairs {
		spec.devices = append(spec.devices, devices[pair[ours]])
	}
}

// agreedPeer makes a peer whose terms are known.
func (n *Node) agreedPeer(spec peerSpec, terms *wire.Party, devices []*device, pairs []wire.Pair) (*Peer, error) {
	spec.link(devices, pairs)
	n.mu.Lock()
	defer n.mu.Unlock()
	p, err := n.newPeer(spec)
	if err == nil {
		p.agree(terms)
	}
	return p, err
}

func (p *Peer) openLinks(names []wire.Name, pairs []wire.Pair, connect bool) {
	_, theirs := sides(p.calls)
	for i, l := range p.links {
		l.open(names[pairs[i][theirs]], connect)
	}
}

func (n *Node) wireTransports() []wire.Transport {
	transports := make([]wire.Transport, len(n.transports))
	for i, t := range n.transports {
		transports[i] = t.wire()
	}
	return transports
}

func (n *Node) isClosing() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.closing
}
