package sdk

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// A peer that was added by address has no control connection to tell of its death.
// On tcp its ports do: once each refuses a connection, its endpoints are closed.

const (
	knockTimeout = time.Second
	// The pause between knocks at a lost peer's ports doubles from one to the other.
	minKnockPause = 100 * time.Millisecond
	maxKnockPause = time.Minute
)

// hasPorts needs Node.mu.
func (p *Peer) hasPorts() bool {
	return !slices.ContainsFunc(p.links, func(l *link) bool { return !l.port.IsValid() })
}

// knock tries the peer's ports after a pause, and then again for as long as
// quarantined pages wait for it. It needs Node.mu.
func (p *Peer) knock(pause time.Duration) {
	n := p.node
	if p.knocking || !p.hasPorts() {
		return
	}
	p.knocking = true
	time.AfterFunc(pause, func() {
		gone := !n.isClosing() && !slices.ContainsFunc(p.links, func(l *link) bool { return !l.refuses() })
		n.mu.Lock()
		defer n.unlockLater()
		p.knocking = false
		if _, awaited := n.quarantine.awaited[p]; gone {
			p.gone = true
			n.quarantine.dismiss(p)
			// Its goodbye may still wait to be read.
			p.lose(fmt.Errorf("its process died or closed its node: %w", syscall.ECONNREFUSED), byeGrace)
		} else if awaited {
			p.knock(min(max(2*pause, minKnockPause), maxKnockPause))
		}
	})
}

// refuses reports whether the link's port is closed. The provider takes a
// connection that says nothing for a stranger's, and drops it.
func (l *link) refuses() bool {
	dialer := net.Dialer{Timeout: knockTimeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(l.device.info.Addr, 0))}
	conn, err := dialer.Dial("tcp", l.port.String())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
