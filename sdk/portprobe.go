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

// A peer may have no control connection to tell of its death, or one whose route broke.
// On tcp its ports do, with its connections: a firewall may refuse new ones and pass the old.

const (
	portProbeTimeout = time.Second
	// The pause between probes of a lost peer's ports doubles from one to the other.
	minPortProbePause = 100 * time.Millisecond
	maxPortProbePause = time.Minute
)

func (p *Peer) everyLink(holds func(*link) bool) bool {
	return !slices.ContainsFunc(p.links, func(l *link) bool { return !holds(l) })
}

// hasPorts needs Node.mu.
func (p *Peer) hasPorts() bool {
	return !p.watched && !p.isForeign && p.everyLink(func(l *link) bool { return l.port.IsValid() })
}

// probePorts tries the peer's ports after a pause, and then again for as long as
// quarantined pages wait for it. It needs Node.mu.
func (p *Peer) probePorts(pause time.Duration) {
	n := p.node
	if p.probingPorts || !p.hasPorts() {
		return
	}
	p.probingPorts = true
	time.AfterFunc(pause, func() {
		refused := !n.isClosing() && p.everyLink((*link).refuses)
		gone := refused && p.everyLink((*link).disconnected)
		n.mu.Lock()
		defer n.unlockLater()
		p.probingPorts = false
		// Another node on its host can keep its connections from being told apart.
		broken := p.everyLink(func(l *link) bool { return l.faults != 0 || l.stalledSince != 0 })
		if gone || refused && broken {
			// Its goodbye may still wait to be read.
			p.lose(fmt.Errorf("no connection to it stands, and its port takes no new one: %w", syscall.ECONNREFUSED), byeGrace)
		}
		if _, awaited := n.quarantine.awaited[p]; gone {
			p.gone = true
			n.quarantine.dismiss(p)
		} else if awaited {
			p.probePorts(min(max(2*pause, minPortProbePause), maxPortProbePause))
		}
	})
}

// refuses reports whether the link's port is closed. The provider takes a
// connection that says nothing for a stranger's, and drops it.
func (l *link) refuses() bool {
	dialer := net.Dialer{Timeout: portProbeTimeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(l.device.info.Addr, 0))}
	port := netip.AddrPortFrom(l.port.Addr().WithZone(l.device.info.Addr.Zone()), l.port.Port())
	conn, err := dialer.Dial("tcp", port.String())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
