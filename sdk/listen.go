package sdk

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/handshake"
	"github.com/weft-fabric/weft/sdk/internal/list"
)

const (
	// maxHandshakes bounds the connections in mid-handshake. One more displaces
	// the oldest, so clients that say nothing cannot keep others out.
	maxHandshakes = 1024
	// maxBacklogPeers bounds the peers that wait for Accept.
	maxBacklogPeers = 4096
	// acceptPause follows a connection that could not be accepted.
	acceptPause = 100 * time.Millisecond
)

var errDisplaced = fmt.Errorf("more than %d handshakes are under way", maxHandshakes)

// Listener admits the nodes that dial it. Make one with [Node.Listen].
type Listener struct {
	node    *Node
	socket  net.Listener
	options connOptions
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	backlog chan *Peer

	mu         sync.Mutex
	handshakes list.List[context.CancelCauseFunc]
	places     int // promised or taken in backlog
}

// Listen accepts Dials at address, "host:port"; port 0 picks a free one. Without
// [WithTLS] or [WithSecret], any Weft node that reaches the port becomes a peer.
// A handshake that fails is logged, and does not disturb Accept.
func (n *Node) Listen(address string, options ...ConnOption) (*Listener, error) {
	o, err := newConnOptions(options)
	if err != nil {
		return nil, opError("listen", address, err)
	}
	l, err := n.listen(address, o)
	if err != nil {
		return nil, opError("listen", address, err)
	}
	return l, nil
}

func (n *Node) listen(address string, o connOptions) (*Listener, error) {
	socket, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, descriptor.Explain(err)
	}
	l := &Listener{node: n, socket: socket, options: o}
	if !o.byAddress { // nobody accepts those
		l.backlog = make(chan *Peer, maxBacklogPeers)
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closing {
		l.cancel(ErrClosed)
		return nil, errors.Join(ErrClosed, socket.Close())
	}
	n.listeners[l] = struct{}{}
	l.running.Go(l.run)
	return l, nil
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Accept waits for the next peer. A peer whose Dial succeeded is accepted even if it
// has ended since. Up to 4096 wait to be accepted: a further one takes the place of one
// that has ended, or else is refused. So call it even if [Node.Recv] takes all the messages.
func (l *Listener) Accept(ctx context.Context) (*Peer, error) {
	var err error
	select {
	case p := <-l.backlog:
		l.reserve(-1)
		return p, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.ctx.Done():
		err = ErrClosed
	}
	return nil, opError("accept", l.Addr().String(), err)
}

// Close stops listening, and closes the peers that were not accepted. Accepted
// peers stay. It may be called more than once, and always returns nil.
func (l *Listener) Close() error {
	l.stop()
	var closing sync.WaitGroup
	defer closing.Wait()
	for {
		select {
		case p := <-l.backlog:
			closing.Go(func() { _ = p.Close() })
		default:
			return nil
		}
	}
}

func (l *Listener) stop() {
	l.cancel(ErrClosed)
	_ = l.socket.Close()
	stopped := make(chan struct{})
	go func() { l.running.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(stuckLimit): // a handshake is inside a provider that is stuck
	}
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	delete(l.node.listeners, l)
}

func (l *Listener) run() {
	for l.ctx.Err() == nil {
		conn, err := l.socket.Accept()
		if err == nil {
			l.node.reserve.Fill()
			l.start(conn)
			continue
		}
		if descriptor.Exhausted(err) {
			l.turnAway(descriptor.Explain(err))
		} else if l.ctx.Err() == nil {
			l.node.log.Warn("cannot accept a connection", "reason", err)
		}
		select {
		case <-l.ctx.Done():
		case <-time.After(acceptPause):
		}
	}
}

// turnAway spends the node's last descriptor on telling those who wait why they are not
// let in. A handshake that has stalled gives up its own.
func (l *Listener) turnAway(why error) {
	n := l.node
	for l.ctx.Err() == nil && l.pending() && descriptor.Need(1) != nil {
		n.warnExhausted(why)
		l.displace(0)
		n.reserve.Spend()
		conn, err := l.socket.Accept()
		if err == nil {
			conn = l.secure(conn)
			_ = conn.SetDeadline(time.Now().Add(settleLimit))
			h := handshake.NewListener(conn, l.secret(conn))
			if _, err := h.Hear(wireTransports(l.transports())); err == nil {
				_ = h.Refuse(why)
			}
			_ = conn.Close()
		}
		if n.reserve.Fill(); err != nil {
			return
		}
	}
}

// pending reports whether a connection waits. With no descriptor left, accepting fails either way.
func (l *Listener) pending() (waits bool) {
	descriptor.Of(l.socket.(syscall.Conn), func(fd descriptor.FD) { waits = descriptor.SocketAt(fd).Pending() })
	return waits
}

func (l *Listener) secure(conn net.Conn) net.Conn {
	if l.options.tls == nil {
		return conn
	}
	return tls.Server(conn, l.options.tls)
}

func (l *Listener) secret(conn net.Conn) []byte {
	if !l.options.byAddress {
		return l.options.secret
	}
	return contactSecret(l.node.greeting, conn.LocalAddr()) // it was set before the listener was made
}

func (l *Listener) transports() []*transport {
	if l.options.byAddress {
		return l.node.ipTransports()
	}
	return l.node.transports
}

// displace ends the oldest handshake if there are more than keep.
func (l *Listener) displace(keep int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.handshakes.Len() > keep {
		cancel, _ := l.handshakes.Pop()
		cancel(errDisplaced)
	}
}

func (l *Listener) start(conn net.Conn) {
	ctx, cancel := context.WithCancelCause(l.ctx)
	entry := &list.Link[context.CancelCauseFunc]{Value: cancel}
	l.mu.Lock()
	l.handshakes.PushBack(entry)
	l.mu.Unlock()
	l.displace(maxHandshakes)
	conn = l.secure(conn)

	l.running.Go(func() {
		defer cancel(nil)
		reserved := false
		p, err := l.node.converse(ctx, conn, func() (*Peer, error) { return l.answer(conn, &reserved) })
		l.mu.Lock()
		entry.Unlink()
		l.mu.Unlock()
		if l.options.byAddress && (err == nil || crossed(err)) {
			return
		}
		if err == nil {
			err = p.awaitLinks(l.ctx)
		}
		if err == nil {
			l.backlog <- p
			return
		}
		if reserved {
			l.reserve(-1)
		}
		if l.ctx.Err() == nil {
			l.node.log.Warn("handshake failed", "from", conn.RemoteAddr().String(), "reason", err)
		}
	})
}

// reserve changes the count of places in the backlog, unless that would overfill it.
func (l *Listener) reserve(places int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places+places > maxBacklogPeers {
		return false
	}
	l.places += places
	return true
}

// replaceEnded takes over the place of the oldest peer in a full backlog that has ended, if
// there is one. Its messages stay for a receive from any peer.
func (l *Listener) replaceEnded() (replaced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range len(l.backlog) {
		select {
		case p := <-l.backlog:
			if !replaced && p.Err() != nil {
				replaced = true
			} else {
				l.backlog <- p
			}
		default: // Accept has taken the rest
		}
	}
	return replaced
}

func (l *Listener) answer(conn net.Conn, reserved *bool) (*Peer, error) {
	n := l.node
	h, transports := handshake.NewListener(conn, l.secret(conn)), l.transports()
	chosen, err := h.Hear(wireTransports(transports))
	if err != nil {
		return nil, err
	}
	if err := descriptor.Need(1); err != nil { // for its link
		n.warnExhausted(err)
		return nil, h.Refuse(err)
	}
	if !l.options.byAddress {
		if *reserved = l.reserve(1) || l.replaceEnded(); !*reserved {
			return nil, h.Refuse(fmt.Errorf("%d peers are waiting to be accepted", maxBacklogPeers))
		}
	}
	t := transports[chosen]
	devices, err := n.openTransport(t, localIP(conn))
	if err != nil {
		return nil, h.Refuse(err)
	}
	defer n.unpin(devices)
	spec := peerSpec{name: conn.RemoteAddr().String(), id: newConnID(), transport: t, control: conn, private: l.options.private}
	party := n.party(spec.id, devices)
	party.Via = localIP(conn).WithZone("")
	theirs, pairs, err := h.Offer(t.wire(), party)
	if err != nil {
		return nil, err
	}
	if spec.byAddress = l.options.byAddress; spec.byAddress {
		spec.name = nodeName(theirs.Incarnation)
	}
	p, err := n.agreedPeer(spec, theirs, devices, pairs)
	if err != nil {
		return nil, h.Refuse(err)
	}
	p.openLinks(theirs.Names, pairs, false)
	return p, h.Ready(p.attempt())
}
