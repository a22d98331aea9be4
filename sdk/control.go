package sdk

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// The TCP connection of a peer's handshake stays open as its control connection. The
// kernel ends it when the other process dies. It carries only bare headers: a Bye,
// and pings while the links are silent. Nothing here may hold Node.mu on entry,
// unless it says so.

var (
	errNoGoodbye = fmt.Errorf("%w: its connection ended with no goodbye", ErrPeerLost)
	errExpelled  = fmt.Errorf("%w: it gave this node up as lost; its log says why", ErrPeerLost)
)

// tell writes to the control connection. If that fails, the peer learns from its end.
func (p *Peer) tell(h wire.Header) {
	var b [wire.HeaderSize]byte
	h.Conn = p.terms.Conn
	h.Put(b[:])
	_ = p.control.SetWriteDeadline(time.Now().Add(settleLimit))
	_, _ = p.control.Write(b[:])
}

// watchControl answers pings until the connection ends.
func (p *Peer) watchControl() {
	var b [wire.HeaderSize]byte
	var h wire.Header
	for {
		_, err := io.ReadFull(p.control, b[:])
		if err != nil {
			p.controlEnded(nil, hungUp(err))
			return
		}
		if _, err = h.Parse(b[:]); err != nil || h.Conn != p.id {
			p.controlEnded(nil, true)
			return
		}
		if h.Kind != wire.Signal {
			p.controlEnded(&h, true)
			return
		}
		p.node.mu.Lock()
		p.answeredAt, p.pinged = p.node.clock(), p.pinged && h.Flags&wire.AckNow != 0
		answer := p.err == nil && h.Flags&wire.AckNow != 0
		p.node.mu.Unlock()
		if answer {
			p.tell(wire.Header{Kind: wire.Signal})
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
	p.node.mu.Lock()
	defer p.node.unlockLater()
	p.watched, p.gone = false, p.gone || hungUp
	switch _, awaited := p.node.quarantine.awaited[p]; {
	case awaited && !p.gone && p.hasPorts():
		p.probePorts(0)
	case p.err != nil || !hungUp:
		p.node.quarantine.dismiss(p)
	case last != nil && last.Kind == wire.Bye:
		p.acknowledge(last.Ack)
		p.receiveBye(last)
	case p.aborted:
		p.end(ErrClosed) // it hung up on this side's goodbye
	case p.lossCause != nil && !p.established:
		p.end(p.lossCause) // it hung up because this side could not open its link
	default:
		p.end(errNoGoodbye)
	}
}

// hangUp follows the end of a peer whose operations have all failed. If its own
// hanging up is awaited, the connection is left open for that.
func (p *Peer) hangUp(farewell *wire.Header, awaited bool) {
	if farewell != nil {
		p.tell(*farewell)
	}
	if half, ok := p.control.(interface{ CloseWrite() error }); ok && awaited {
		_ = half.CloseWrite()
	} else {
		_ = p.control.Close()
	}
}

// expulsion returns what tells a peer that it was given up, or nil. It needs Node.mu.
func (p *Peer) expulsion() *wire.Header {
	if p.gone || !errors.Is(p.err, ErrPeerLost) || !p.established || !p.terms.Features.Has(wire.Pings) {
		return nil
	}
	return &wire.Header{Kind: wire.Bye, Flags: wire.Expelled, Ack: p.receiver.Expected()}
}

// onControlSocket calls f with the connection's descriptor, unless that is closed.
// It does not block, and may hold Node.mu.
func (p *Peer) onControlSocket(f func(descriptor.FD)) {
	conn := p.control
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(syscall.Conn); ok {
		descriptor.Of(socket, f)
	}
}
