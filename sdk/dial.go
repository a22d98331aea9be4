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

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// handshakeTimeout is how long either side gives a handshake.
func (n *Node) handshakeTimeout() time.Duration { return max(10*time.Second, 2*n.peerTimeout()) }

// Dial connects to the node that listens at address, "host:port". The two meet
// over TCP and agree on the first of this node's providers that both can use;
// Dial returns once packets have crossed that fabric both ways. The TCP
// connection then only tells each side whether the other lives.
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
	c := &call{node: n, name: address}
	p, err := c.dial(ctx, o)
	if err == nil || c.nat == nil || !errors.Is(err, ErrPeerLost) {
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
	options   connOptions
	handshake *handshake.Dialer
	transport *transport
	theirs    *wire.Party
	nat       *translation
}

func (c *call) dial(ctx context.Context, o connOptions) (p *Peer, err error) {
	n := c.node
	if c.Conn, err = n.dialTCP(ctx, c.name); err != nil {
		return nil, err
	}
	if o.tls != nil {
		config := o.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(c.name)
		}
		c.Conn = tls.Client(c.Conn, config)
	}
	p, err = n.converse(ctx, c.Conn, func() (*Peer, error) {
		if err := c.propose(o, n.transports); err != nil {
			return nil, err
		}
		return c.join(ctx)
	})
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
		if p.err != nil && p.established && !p.calls {
			n.mu.Unlock()
			return p, nil // it has come and gone already
		}
		if p.err != nil && errors.Is(err, net.ErrClosed) {
			err = p.err // its end is what closed the connection
		}
		if crossed(err) {
			p.end(errCrossed)
		}
		p.end(ErrClosed)
		n.unlockLater()
	}
	_ = conn.Close()
	return nil, err
}

// propose proves both sides to each other, and agrees on one of the transports.
func (c *call) propose(o connOptions, transports []*transport) error {
	if secure, ok := c.Conn.(*tls.Conn); ok {
		if err := secure.Handshake(); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return fmt.Errorf("the listener hung up on the TLS handshake; does it use TLS too? %w", err)
		} else if err != nil {
			return err
		}
	}
	c.options, c.handshake = o, handshake.NewDialer(c.Conn, o.secret)
	chosen, theirs, err := c.handshake.Propose(wireTransports(transports))
	c.transport, c.theirs = transports[chosen], theirs
	return err
}

// join makes the peer, and starts to bring up its links.
func (c *call) join(ctx context.Context) (*Peer, error) {
	n, h := c.node, c.handshake
	devices, err := n.openTransport(c.transport, localIP(c))
	if err != nil {
		return nil, h.Refuse(err)
	}
	defer n.unpin(devices)
	if err := c.translate(ctx); err != nil {
		return nil, h.Refuse(err)
	}
	names := c.theirs.Names
	pairs := pairDevices(devices, names)
	spec := peerSpec{
		name: c.name, id: newConnID(), transport: c.transport, control: c.Conn, calls: true, private: c.options.private, byAddress: c.options.byAddress,
	}
	p, err := n.agreedPeer(spec, c.theirs, devices, pairs)
	if err != nil {
		return nil, h.Refuse(err)
	}
	// On a shared endpoint the listener may be heard as soon as it is ready, and
	// EFA wants a sender's address in place first.
	if devices[0].shared {
		p.openLinks(names, pairs, false)
	}
	party := n.party(p.id, devices)
	party.Attempt = p.attempt()
	attempt, err := h.Join(party, pairs)
	if err != nil {
		return p, err
	}
	n.mu.Lock()
	p.terms.Attempt = attempt
	n.mu.Unlock()
	if !devices[0].shared {
		p.openLinks(names, pairs, true)
	}
	n.mu.Lock()
	defer n.unlock()
	p.hail()
	return p, nil
}

// attempt orders a connection by address among this node's. It is zero for any other.
func (p *Peer) attempt() uint64 {
	if !p.byAddress {
		return 0
	}
	return uint64(p.source)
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
	if spec.byAddress && (spec.calls && n.added[n.addedKey(terms.Incarnation, true)] != nil || !spec.calls && !n.makeWay(terms)) {
		return nil, handshake.ErrCrossed
	}
	p, err := n.newPeer(spec)
	if err != nil {
		return nil, err
	}
	if p.agree(terms); spec.byAddress {
		p.enrol(terms.Incarnation)
	}
	return p, nil
}

func (p *Peer) openLinks(names []wire.Name, pairs []wire.Pair, connect bool) {
	_, theirs := sides(p.calls)
	for i, l := range p.links {
		l.open(names[pairs[i][theirs]], connect)
	}
}

func (n *Node) isClosing() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.closing
}
