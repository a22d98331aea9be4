package sdk

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A peer lives while anything comes from its process: a packet, the end of a chunk
// that it served, a byte on a link's socket, or an answer on the control connection.
// All here needs Node.mu.
//
// In shares of peer_timeout, counted from the last of those:
//
//	0.55  a heartbeat is due by now, and so an outage has begun by now
//	0.6   the peer is in doubt: it is asked on each link, and its route is probed
//	1.3   an outage of 0.8 is over, or very nearly: it is pinged, probe or no probe
//	1.43  it is lost

// limits are the times that follow from peer_timeout.
type limits struct {
	doubt, lastChance, silence time.Duration
	// stuck is how long a link may carry nothing while its peer lives. After an outage,
	// TCP may wait as long again before it retransmits.
	stuck time.Duration
}

func newLimits(timeout time.Duration) limits {
	return limits{doubt: timeout * 3 / 5, lastChance: timeout * 13 / 10, silence: timeout * 10 / 7, stuck: 4*timeout + 2*time.Second}
}

const (
	// minConnect is the least time that a link gets to come up.
	minConnect = 2 * time.Second
	// minMoved is how many bytes on a socket are more than heartbeats.
	minMoved = 4 << 10
)

// vitals is what is known of a peer's life, by Node.clock.
type vitals struct {
	heardAt    time.Duration // on any link
	resumedAt  time.Duration // when that last ended a doubt
	answeredAt time.Duration // on the control connection
	probedAt   time.Duration
	pinged     bool // and not yet answered
}

// hear notes a sign of life that came over the link.
func (l *link) hear(at time.Duration) {
	p := l.peer
	if at-p.heardAt > p.node.limits.doubt {
		p.resumedAt = at
	}
	l.heardAt, p.heardAt = max(l.heardAt, at), max(p.heardAt, at)
}

// silentFor returns the time since the peer's last sign of life.
func (p *Peer) silentFor() time.Duration { return p.node.clock() - max(p.heardAt, p.answeredAt) }

// doubtAt returns when the link will be in doubt.
func (l *link) doubtAt() time.Duration { return l.heardAt + l.peer.node.limits.doubt }

// readSocket finds the bytes that have moved without completing anything.
func (l *link) readSocket(clock time.Duration) {
	traffic, ok := l.socket.Traffic()
	if !ok {
		return
	}
	if l.endpoint != nil && l.heard { // a shared endpoint's socket may serve other peers too
		l.hear(clock - traffic.SinceData)
	}
	if traffic.Moved-l.moved >= minMoved {
		l.moved, l.movedAt = traffic.Moved, clock
	}
}

// checkLife ends a peer that is silent, gives up links that are, and asks after those in doubt.
func (p *Peer) checkLife(clock time.Duration) {
	limits := &p.node.limits
	for _, l := range p.links {
		if l.chunks == 0 || l.flying.Len() == 0 {
			l.landedAt = clock
		}
		if l.state == linkUp && (clock > l.doubtAt() || clock-l.landedAt > limits.doubt) {
			l.readSocket(clock)
		}
	}
	if silent := p.silentFor(); p.inlet != nil && silent > limits.silence {
		p.end(fmt.Errorf("%w: silent for %v", ErrPeerLost, roughly(limits.silence)))
		return
	} else if p.inlet != nil && silent > limits.doubt {
		p.ping(clock, silent)
	}
	for _, l := range p.links {
		if l.state == linkDown {
			continue
		}
		if cause := l.verdict(clock); cause != nil {
			if l.fail(cause); p.lossCause != nil {
				p.end(p.lossCause)
			}
		} else if l.heard && !p.isForeign && clock > l.doubtAt() {
			l.ask(clock)
		}
	}
}

// verdict returns why a link is to be given up, or nil.
func (l *link) verdict(clock time.Duration) error {
	p, limits := l.peer, &l.peer.node.limits
	idle, provider := clock-max(l.landedAt, l.movedAt), l.device.info.Provider
	connect := max(p.node.peerTimeout(), minConnect)
	if p.control != nil {
		connect = p.node.patience() // it has answered once, so this may be an outage and TCP's backoff
	}
	switch {
	case p.isForeign && idle > limits.silence:
		return fmt.Errorf("no operation has ended for %v", roughly(limits.silence))
	case p.isForeign:
	case !l.heard && clock-l.heardAt > connect:
		return fmt.Errorf("no answer over %s within %v; is the fabric's traffic blocked?", provider, connect)
	case !l.heard:
	case clock-p.heardAt <= limits.doubt && clock-max(l.heardAt, p.resumedAt) > limits.silence:
		return fmt.Errorf("silent for %v, while other links were not", roughly(limits.silence))
	case clock-max(l.heardAt, l.movedAt) > limits.stuck:
		return fmt.Errorf("its process answers, but nothing has come over %s for %v; is the fabric's traffic blocked?", provider, limits.stuck)
	case idle > limits.stuck, idle > 2*p.node.peerTimeout() && !l.device.traits.Listens:
		return fmt.Errorf("no operation has ended over %s for %v; is the fabric's traffic blocked?", provider, roughly(idle))
	}
	return nil
}

func roughly(d time.Duration) time.Duration {
	return d.Round(min(d/10, 100*time.Millisecond).Truncate(time.Millisecond))
}

// ask requests an answer on a link in doubt: once if the link delivers all that it takes.
func (l *link) ask(clock time.Duration) {
	again := l.endpoint == nil && clock-l.askedAt >= l.peer.node.peerTimeout()/20
	if l.packets == 0 && (l.askedAt <= l.heardAt || again) {
		l.askedAt = clock
		l.signal(wire.AckNow)
	}
}

// ping asks for an answer on the control connection, since a link may be held up by
// TCP's backoff or by a slow target. Sent into an outage, the ping would back off too.
// So it waits until a keep-alive has shown that the route works, or for the last chance.
//
// A device that moves the bytes itself has neither excuse, and its peers are not pinged.
func (p *Peer) ping(clock, silent time.Duration) {
	limits := &p.node.limits
	if !p.watched || p.pinged || !p.terms.Features.Has(wire.Pings) || p.transport.traits.Hardware {
		return
	}
	reachable := silent >= limits.lastChance
	p.onControlSocket(func(fd descriptor.FD) {
		if traffic, ok := descriptor.TrafficAt(fd); ok && traffic.SinceAck < silent-limits.doubt {
			reachable = true
		} else if clock-p.probedAt >= limits.silence/descriptor.MaxProbes {
			p.probedAt = clock
			descriptor.Probe(fd)
		}
	})
	if p.pinged = reachable; reachable {
		go p.tell(wire.Header{Kind: wire.Signal, Flags: wire.AckNow})
	}
}

// stalledOut reports whether the provider's refusals are to be blamed on the peer,
// and not on a link or a target that is busy.
func (l *link) stalledOut(deadline time.Duration) bool {
	p := l.peer
	return p.isForeign || p.silentFor() > p.node.limits.doubt+deadline
}

// moved returns the bytes that the peer's sockets have carried, as far as that is known.
func (p *Peer) moved() (bytes uint64) {
	for _, l := range p.links {
		if l.state != linkUp {
			continue
		}
		if traffic, ok := l.socket.Traffic(); ok {
			bytes += traffic.Moved
		}
	}
	return bytes
}
