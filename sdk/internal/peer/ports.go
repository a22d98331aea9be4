package peer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// A peer may have no control connection to tell of its death, or one whose route broke.
// On tcp its ports do, with its connections: a firewall may refuse new ones and pass the old.

const (
	portProbeTimeout = time.Second
	// The pause between probes of a lost peer's ports doubles from one to the other.
	minPortProbePause = 100 * time.Millisecond
	maxPortProbePause = time.Minute
)

func (p *Peer) hasPorts() bool {
	return p.watch != reading && !p.Foreign() && p.EveryLink(func(l *rail.Link) bool { return l.Port.IsValid() })
}

// probePorts tries the peer's ports after a pause, and then again for as long as quarantined pages wait for it.
func (p *Peer) probePorts(pause time.Duration) {
	if p.watch != unwatched || !p.hasPorts() {
		return
	}
	p.watch = probing
	p.Common.Scheduler.Go(func() {
		refused := sched.Sleep(p.Common.Life, p.Common.Scheduler, pause) && !p.Common.Closing() && p.EveryLink(refuses)
		gone := refused && p.EveryLink((*rail.Link).Disconnected)
		p.Lock()
		defer p.Unlock()
		if p.watch == probing {
			p.watch = unwatched
		}
		// Another node on its host can keep its connections from being told apart.
		broken := p.EveryLink(func(l *rail.Link) bool { return l.Faults != 0 || l.Stalled() })
		if gone || refused && broken {
			// Its goodbye may still wait to be read.
			p.Lose(fmt.Errorf("no connection to it stands, and its port takes no new one: %w", syscall.ECONNREFUSED), byeGrace)
		}
		if gone {
			p.Fate.MarkGone()
			p.dismiss()
		} else if p.awaited() {
			p.probePorts(min(max(2*pause, minPortProbePause), maxPortProbePause))
		}
	})
}

// refuses reports whether a link's port is closed. The provider takes a
// connection that says nothing for a stranger's, and drops it.
func refuses(l *rail.Link) bool {
	local := l.Rail.Info.Addr
	dialer := net.Dialer{Timeout: portProbeTimeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, 0))}
	conn, err := dialer.Dial("tcp", netip.AddrPortFrom(l.Port.Addr().WithZone(local.Zone()), l.Port.Port()).String())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
