package peer

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// The TCP connection of a peer's handshake stays open as its control connection. The
// kernel ends it when the other process dies. It carries only bare headers: a Bye,
// and pings while the links are silent. Nothing here may hold the peer's lock on entry,
// unless it says so.

var (
	errNoGoodbye = fmt.Errorf("%w: its connection ended with no goodbye", op.ErrPeerLost)
	errExpelled  = fmt.Errorf("%w: it gave this node up as lost; its log says why", op.ErrPeerLost)
)

// watch is how a peer's death would show, beside its silence.
type watch uint8

const (
	unwatched watch = iota
	reading         // its control connection
	probing         // its ports, now or soon
)

// tell writes to the control connection. If that fails, the peer learns from its end.
func (p *Peer) tell(h wire.Header) {
	var b [wire.HeaderSize]byte
	h.Put(b[:])
	_ = p.Control.SetWriteDeadline(time.Now().Add(SettleLimit))
	_, _ = p.Control.Write(b[:])
}

// WatchControl follows the handshake. It starts to answer pings, until the connection ends.
func (p *Peer) WatchControl() {
	p.Lock()
	p.watch = reading
	p.Unlock()
	p.Common.Scheduler.Go(p.readControl)
}

func (p *Peer) readControl() {
	var b [wire.HeaderSize]byte
	var h wire.Header
	for {
		_, err := io.ReadFull(p.Control, b[:])
		if err != nil {
			p.controlEnded(nil, hungUp(err))
			return
		}
		if _, err = h.Parse(b[:]); err != nil || h.Conn != p.ID {
			p.controlEnded(nil, true)
			return
		}
		if h.Kind != wire.Signal {
			p.controlEnded(&h, true)
			return
		}
		p.Lock()
		asks := h.Flags&wire.AckNow != 0
		p.vitals.answeredAt, p.vitals.pinged = p.Common.Clock.Now(), p.vitals.pinged && asks
		answer, living := wire.Header{Conn: p.Terms.Conn, Kind: wire.Signal}, p.Err() == nil
		if p.Unlock(); asks && living {
			p.tell(answer)
		}
	}
}

// hungUp reports whether the other side ended a connection. If only its route is
// broken, the links may not be.
func hungUp(err error) bool {
	var timeout net.Error
	return (!errors.As(err, &timeout) || !timeout.Timeout()) &&
		!errors.Is(err, net.ErrClosed) && !errors.Is(err, syscall.EHOSTUNREACH) && !errors.Is(err, syscall.ENETUNREACH)
}

// controlEnded takes the last header, if there was one.
func (p *Peer) controlEnded(last *wire.Header, hungUp bool) {
	p.Lock()
	defer p.Unlock()
	if p.watch = unwatched; hungUp {
		p.Fate.MarkGone()
	}
	switch _, doom := p.Doom(); {
	case p.awaited() && !p.Fate.Gone() && p.hasPorts():
		p.probePorts(0)
	case p.Err() != nil || !hungUp:
		p.dismiss()
	case last != nil && last.Kind == wire.Bye:
		p.Acknowledge(last.Ack)
		p.receiveBye(last)
	case p.Intent() >= op.Aborting:
		p.End(op.ErrClosed) // it hung up on this side's goodbye
	case doom != nil && p.stage != Established:
		p.End(doom) // it hung up because this side could not open its link
	default:
		p.End(errNoGoodbye)
	}
}

// hangUp follows the end of a peer whose operations have all failed. If its own
// hanging up is awaited, the connection is left open for that.
func (p *Peer) hangUp(farewell *wire.Header, awaited bool) {
	if farewell != nil {
		p.tell(*farewell)
	}
	if half, ok := p.Control.(interface{ CloseWrite() error }); ok && awaited {
		_ = half.CloseWrite()
	} else {
		_ = p.Control.Close()
	}
}

// expulsion returns what tells a peer that it was given up, or nil. It needs the lock.
func (p *Peer) expulsion() *wire.Header {
	if p.Fate.Gone() || !errors.Is(p.Err(), op.ErrPeerLost) || p.stage != Established || !p.Has(wire.Pings) {
		return nil
	}
	return &wire.Header{Conn: p.Terms.Conn, Kind: wire.Bye, Flags: wire.Expelled, Ack: p.Expected()}
}

// onControlSocket calls f with the connection's descriptor, unless that is closed.
// It does not block, and may hold the lock.
func (p *Peer) onControlSocket(f func(descriptor.FD)) {
	conn := p.Control
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(syscall.Conn); ok {
		descriptor.Of(socket, f)
	}
}
