package connect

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
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

const (
	// maxHandshakes bounds the connections in mid-handshake. One more displaces
	// the oldest, so clients that say nothing cannot keep others out.
	maxHandshakes = 1024
	// MaxBacklog bounds the peers that wait for Accept.
	MaxBacklog = 4096
	// acceptPause follows a connection that could not be accepted.
	acceptPause = 100 * time.Millisecond
)

var errDisplaced = fmt.Errorf("more than %d handshakes are under way", maxHandshakes)

// Listener admits the nodes that dial it.
type Listener struct {
	node    *Node
	socket  net.Listener
	options Options
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	backlog chan *peer.Peer

	mu         sync.Mutex
	handshakes list.List[context.CancelCauseFunc]
	places     int // promised or taken in backlog
}

// Listen accepts Dials at address.
func (n *Node) Listen(address string, o Options) (*Listener, error) {
	socket, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, descriptor.Explain(err)
	}
	return n.serve(socket, o)
}

// serve takes over a socket.
func (n *Node) serve(socket net.Listener, o Options) (*Listener, error) {
	l := &Listener{node: n, socket: socket, options: o}
	if !o.byAddress { // nobody accepts those
		l.backlog = make(chan *peer.Peer, MaxBacklog)
	}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Closing() {
		l.cancel(op.ErrClosed)
		return nil, errors.Join(op.ErrClosed, socket.Close())
	}
	n.listeners[l] = struct{}{}
	l.running.Go(l.run)
	return l, nil
}

// Addr returns the address that the listener is bound to.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// Accept waits for the next peer.
func (l *Listener) Accept(ctx context.Context) (*peer.Peer, error) {
	select {
	case p := <-l.backlog:
		l.Reserve(-1)
		return p, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-l.ctx.Done():
		return nil, op.ErrClosed
	}
}

// Close stops listening, and closes the peers that were not accepted.
func (l *Listener) Close() {
	l.stop()
	var closing sync.WaitGroup
	defer closing.Wait()
	for {
		select {
		case p := <-l.backlog:
			closing.Go(func() { p.Leave(peer.Linger) })
		default:
			return
		}
	}
}

func (l *Listener) stop() {
	l.cancel(op.ErrClosed)
	_ = l.socket.Close()
	stopped := make(chan struct{})
	go func() { l.running.Wait(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(op.StuckLimit): // a handshake is inside a provider that is stuck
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
			l.node.Log.Warn("cannot accept a connection", "reason", err)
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
			_ = conn.SetDeadline(time.Now().Add(peer.SettleLimit))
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
	descriptor.Of(l.socket.(syscall.Conn), func(fd descriptor.FD) { waits = fd.Pending() })
	return waits
}

func (l *Listener) secure(conn net.Conn) net.Conn {
	if l.options.TLS == nil {
		return conn
	}
	return tls.Server(conn, l.options.TLS)
}

func (l *Listener) secret(conn net.Conn) []byte {
	if !l.options.byAddress {
		return l.options.Secret
	}
	return contactSecret(l.node.greeting, conn.LocalAddr()) // it was set before the listener was made
}

func (l *Listener) transports() []*Transport {
	if t := l.options.local; t != nil {
		return []*Transport{t}
	}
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
		p, err := l.node.converse(ctx, conn, func() (*peer.Peer, error) { return l.answer(conn, &reserved) })
		l.mu.Lock()
		entry.Unlink()
		l.mu.Unlock()
		if l.options.byAddress && (err == nil || crossed(err)) {
			return
		}
		if err == nil {
			err = l.node.awaitLinks(l.ctx, p)
		}
		if err == nil {
			l.backlog <- p
			return
		}
		if reserved {
			l.Reserve(-1)
		}
		if l.ctx.Err() == nil {
			l.node.Log.Warn("handshake failed", "from", conn.RemoteAddr().String(), "reason", err)
		}
	})
}

// Reserve changes the count of places in the backlog, unless that would overfill it.
func (l *Listener) Reserve(places int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places+places > MaxBacklog {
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
			if !replaced && sched.Closed(p.Done()) {
				replaced = true
			} else {
				l.backlog <- p
			}
		default: // Accept has taken the rest
		}
	}
	return replaced
}

func (l *Listener) answer(conn net.Conn, reserved *bool) (*peer.Peer, error) {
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
		if *reserved = l.Reserve(1) || l.replaceEnded(); !*reserved {
			return nil, h.Refuse(fmt.Errorf("%d peers are waiting to be accepted", MaxBacklog))
		}
	}
	t := transports[chosen]
	rails, err := n.openTransport(t, localIP(conn))
	if err != nil {
		return nil, h.Refuse(err)
	}
	defer unpin(rails)
	m := n.newMeeting(conn.RemoteAddr().String(), t, l.options.kind(), rails)
	party := n.party(m.ID, rails)
	party.Via = localIP(conn).WithZone("")
	join, err := h.Offer(t.wire(), party)
	if err != nil {
		return nil, err
	}
	theirs := join.Party
	if m.Control, m.pairs = conn, join.Pairs; m.Kind == peer.ByAddress {
		m.name = NameOf(theirs.Incarnation)
	}
	u := n.newNumbering(m, theirs.Incarnation, theirs.Names)
	defer u.release()
	if err := u.follow(h, join.Counts); err != nil {
		return nil, err
	}
	p, err := n.agreedPeer(m, theirs)
	if err != nil {
		return nil, h.Refuse(err)
	}
	m.openLinks(p, theirs.Names, 0)
	return p, h.Ready(attempt(p))
}
