package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// handshakeTimeout is how long either side gives a handshake.
func (n *Node) handshakeTimeout() time.Duration { return max(10*time.Second, 2*n.PeerTimeout) }

// Options say how Dial and Listen connect.
type Options struct {
	TLS     *tls.Config
	Secret  []byte
	Private bool

	byAddress bool
	local     *Transport // the only one, at a contact that is a file
}

func (o *Options) kind() peer.Kind {
	switch {
	case o.byAddress:
		return peer.ByAddress
	case o.Private:
		return peer.Private
	}
	return peer.Dialled
}

// Dial connects to the node that listens at address.
func (n *Node) Dial(ctx context.Context, address string, o Options) (*peer.Peer, error) {
	if n.Closing() {
		return nil, op.ErrClosed
	}
	c := &call{node: n, name: address}
	p, err := c.dial(ctx, o)
	if err == nil || c.nat == nil || !errors.Is(err, op.ErrPeerLost) {
		return p, err
	}
	// What has the fabric's port at the dialled address may be another node, as behind a load balancer.
	if direct := (&call{node: n, name: address, direct: true}); c.nat.published {
		if p, err := direct.dial(ctx, o); err == nil {
			return p, nil
		}
	}
	return nil, c.nat.explain(err)
}

// staleLookup is less than the kernel takes to give up on a neighbour. A verdict that comes
// sooner may be that of an older look-up, made while the link was down.
const staleLookup = 2 * time.Second

// dialTCP has keep-alives off: heartbeats on the links say whether the peer lives.
func (n *Node) dialTCP(ctx context.Context, address string) (net.Conn, error) {
	dialer, began := net.Dialer{Timeout: n.handshakeTimeout(), KeepAlive: -1}, time.Now()
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if errors.Is(err, syscall.EHOSTUNREACH) && time.Since(began) < staleLookup {
		conn, err = dialer.DialContext(ctx, "tcp", address)
	}
	return conn, descriptor.Explain(err)
}

// call is the calling side of a handshake, and its connection.
type call struct {
	net.Conn
	node   *Node
	name   string
	direct bool // the listener's own address is to be used, even behind a NAT

	// As of the listener's offer.
	options   Options
	handshake *handshake.Dialer
	transport *Transport
	theirs    *wire.Party
	nat       *translation
}

func (c *call) dial(ctx context.Context, o Options) (p *peer.Peer, err error) {
	n := c.node
	if c.Conn, err = n.dialTCP(ctx, c.name); err != nil {
		return nil, err
	}
	if o.TLS != nil {
		config := o.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(c.name)
		}
		c.Conn = tls.Client(c.Conn, config)
	}
	return c.shakeHands(ctx, o)
}

func (c *call) shakeHands(ctx context.Context, o Options) (*peer.Peer, error) {
	n := c.node
	p, err := n.converse(ctx, c.Conn, func() (*peer.Peer, error) {
		if err := c.propose(o, n.transports); err != nil {
			return nil, err
		}
		return c.join(ctx)
	})
	if err != nil {
		return nil, err
	}
	return p, n.awaitLinks(ctx, p)
}

// converse runs one side of a handshake within its time. The connection goes
// to the peer that the handshake makes, or is closed.
func (n *Node) converse(ctx context.Context, conn net.Conn, side func() (*peer.Peer, error)) (*peer.Peer, error) {
	_ = conn.SetDeadline(time.Now().Add(n.handshakeTimeout()))
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	p, err := side()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err = errors.Join(err, conn.SetDeadline(time.Time{})); err == nil {
		p.WatchControl()
		return p, nil
	}
	if p != nil {
		p.Lock()
		if p.Err() != nil && p.Stage() == peer.Established && !p.Calls {
			p.Unlock()
			return p, nil // it has come and gone already
		}
		if p.Err() != nil && errors.Is(err, net.ErrClosed) {
			err = p.Err() // its end is what closed the connection
		}
		if crossed(err) {
			p.End(errCrossed)
		}
		p.End(op.ErrClosed)
		p.Unlock()
	}
	_ = conn.Close()
	return nil, err
}

// propose proves both sides to each other, and agrees on one of the transports.
func (c *call) propose(o Options, transports []*Transport) error {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		if err := secure.Handshake(); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return fmt.Errorf("the listener hung up on the TLS handshake; does it use TLS too? %w", err)
		} else if err != nil {
			return err
		}
	}
	c.options, c.handshake = o, handshake.NewDialer(c.Conn, o.Secret)
	chosen, theirs, err := c.handshake.Propose(wireTransports(transports))
	c.transport, c.theirs = transports[chosen], theirs
	return err
}

// join makes the peer, and starts to bring up its links.
func (c *call) join(ctx context.Context) (*peer.Peer, error) {
	n, h := c.node, c.handshake
	rails, err := n.openTransport(c.transport, localIP(c))
	if err != nil {
		return nil, h.Refuse(err)
	}
	defer unpin(rails)
	if err := c.translate(ctx); err != nil {
		return nil, h.Refuse(err)
	}
	m, names := n.newMeeting(c.name, c.transport, c.options.kind(), rails), c.theirs.Names
	m.Control = c.Conn
	m.call(names)
	party := n.party(m.ID, rails)
	u := n.newNumbering(m, c.theirs.Incarnation, names)
	defer u.release()
	if rails[0].NumbersPackets && c.theirs.Features.Has(wire.Renumbering) {
		if err := u.lead(ctx, h, handshake.Join{Party: party, Pairs: m.pairs}); err != nil {
			return nil, h.Refuse(err)
		}
	}
	p, err := n.agreedPeer(m, c.theirs)
	if err != nil {
		return nil, h.Refuse(err)
	}
	// On a shared endpoint the listener may be heard as soon as it is ready, and
	// EFA wants a sender's address in place first.
	if rails[0].Shared {
		m.openLinks(p, names, 0)
	}
	party.Attempt = attempt(p)
	theirs, err := h.Join(party, m.pairs)
	if err != nil {
		return p, err
	}
	p.Lock()
	p.Terms.Attempt = theirs
	if p.Unlock(); !rails[0].Shared {
		m.openLinks(p, names, c.theirs.Conn)
	}
	p.Lock()
	defer p.UnlockAndPost()
	p.Hail()
	return p, nil
}

// agreedPeer makes a peer whose terms are known.
func (n *Node) agreedPeer(m *meeting, terms *wire.Party) (*peer.Peer, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if m.Kind == peer.ByAddress && (m.Calls && n.addedTo(terms.Incarnation, true) != nil || !m.Calls && !n.makeWay(terms)) {
		return nil, handshake.ErrCrossed
	}
	p, err := n.newPeer(m)
	if err != nil {
		return nil, err
	}
	defer p.Unlock()
	if p.Agree(terms); m.Kind == peer.ByAddress {
		n.enrol(p, terms.Incarnation)
	}
	return p, nil
}
