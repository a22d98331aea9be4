package sdk

import (
	"net/netip"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// On tcp, a shared endpoint opens and closes connections as it sees fit. A survey
// finds them: to keep them from child processes, and to tell when a lost peer has none left.

const (
	// surveyEvery bounds how long a connection that nothing announced stays inheritable.
	surveyEvery = time.Second
	// warnEvery paces the log of a process that stays out of descriptors.
	warnEvery = 10 * time.Second
	// starvedNap is the pause between polls while a connection can be neither accepted nor turned away.
	starvedNap = 10 * time.Millisecond
)

// hasSockets reports whether the device has connections that only a survey finds.
func (d *device) hasSockets() bool { return d.shared && d.traits.Listens }

// survey returns the device's TCP sockets. It needs the progress lock, and not Node.mu.
func (d *device) survey() ([]descriptor.Socket, error) {
	d.surveyedAt.Store(int64(now()))
	sockets, err := d.worker.Survey()
	if err != nil {
		return nil, err
	}
	d.node.mu.Lock()
	defer d.node.mu.Unlock()
	if len(d.origins) > 0 {
		standing := make(map[netip.AddrPort]netip.AddrPort, len(d.origins))
		for _, s := range sockets {
			if port, ok := d.origins[s.Remote]; ok {
				standing[s.Remote] = port
			}
		}
		d.origins = standing
	}
	return sockets, nil
}

// surveyIfDue is for the background goroutine. If that has just been woken, it may be for a connection.
func (d *device) surveyIfDue(woken bool) {
	due := now()-time.Duration(d.surveyedAt.Load()) >= surveyEvery
	if !due && !woken || !d.progress.TryLock() {
		return
	}
	defer d.progress.Unlock()
	if d.worker.Listener().Pending() {
		d.step(false)
		due = true
	}
	if due {
		_, _ = d.survey() // the next one may do better
	}
}

// findSockets follows the first contact over shared endpoints. It tells the peer
// which of its incoming connections are this node's.
func (p *Peer) findSockets() {
	n := p.node
	for _, l := range p.links {
		if d := l.device; d.hasSockets() {
			d.exclusively(func() {
				sockets, _ := d.survey() // if none is found, none is told
				n.mu.Lock()
				defer n.mu.Unlock()
				i := slices.IndexFunc(sockets, func(s descriptor.Socket) bool { return s.Remote == l.port })
				if i < 0 || l.state != linkUp || l.socket == sockets[i] {
					return
				}
				if l.socket = sockets[i]; p.terms.Features.Has(wire.Fencing) {
					p.frame(wire.Origin, 0, uint64(l.index)<<16|uint64(l.socket.Local.Port()), nil)
				}
			})
		}
	}
}

// receiveOrigin needs Node.mu. The first claim to a connection stands.
func (l *link) receiveOrigin(port uint16) {
	d, origin := l.device, netip.AddrPortFrom(l.port.Addr(), port)
	if _, claimed := d.origins[origin]; d.hasSockets() && !claimed {
		if d.origins == nil {
			d.origins = make(map[netip.AddrPort]netip.AddrPort)
		}
		d.origins[origin] = l.port
	}
}

// disconnected reports whether the shared endpoint is known to have no connection that
// could be the link's: one to its port, or one from its host that no other node has claimed.
func (l *link) disconnected() (none bool) {
	d := l.device
	d.exclusively(func() {
		sockets, err := d.survey()
		d.node.mu.Lock()
		defer d.node.mu.Unlock()
		none = err == nil && !slices.ContainsFunc(sockets, func(s descriptor.Socket) bool {
			owner, claimed := d.origins[s.Remote]
			return s.Remote == l.port || s.Local == d.worker.Listener().Local && s.Remote.Addr() == l.port.Addr() && (!claimed || owner == l.port)
		})
	})
	return none
}

// shed turns away the connections that the provider has no descriptor to accept. It
// reports whether none is left waiting, and needs the progress lock.
func (d *device) shed() bool {
	listener := d.worker.Listener()
	if !listener.Pending() {
		return true
	}
	err := descriptor.Need(1)
	if err == nil {
		return true
	}
	go d.node.warnExhausted(err)
	return d.node.reserve.Shed(listener)
}

func (n *Node) warnExhausted(err error) {
	at, last := now(), n.warnedAt.Load()
	if (last == 0 || at-time.Duration(last) >= warnEvery) && n.warnedAt.CompareAndSwap(last, int64(at)) {
		n.log.Warn("turning connections away", "reason", err)
	}
}
