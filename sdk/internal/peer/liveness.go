package peer

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// A peer lives while anything comes from its process: a packet, the end of a chunk
// that it served, a byte on a link's socket, or an answer on the control connection.
// In shares of peer_timeout, counted from the last of those:
//
//	0.55  a heartbeat is due by now, and so an outage has begun by now
//	0.6   the peer is in doubt: it is asked on each link, and its route is probed
//	1.3   an outage of 0.8 is over, or very nearly: it is pinged, probe or no probe
//	1.43  it is lost
//
// One rule gives a link up. A link owes a packet now and then, and the end of a chunk while it has any.
// It is stalled for as long as either has been owed with nothing moving on its socket, and may be
// for 1.43 too. If it is the last hope of a peer whose process answers, it gets 4 and two seconds:
// after an outage, TCP may wait as long again before it retransmits.

func (t *Table) lastChance() time.Duration { return t.PeerTimeout * 13 / 10 }
func (t *Table) silence() time.Duration    { return t.PeerTimeout * 10 / 7 }
func (t *Table) backoff() time.Duration    { return 4*t.PeerTimeout + 2*time.Second }

// minConnect is the least time that a link gets to come up.
const minConnect = 2 * time.Second

// vitals is what the control connection has shown of a peer's life.
type vitals struct {
	answeredAt, probedAt time.Duration
	pinged               bool // and not yet answered
}

// silentFor returns the time since the peer's last sign of life.
func (p *Peer) silentFor() time.Duration {
	return p.Common.Clock.Now() - max(p.HeardAt, p.vitals.answeredAt)
}

func (p *Peer) doubtAt(l *rail.Link) time.Duration { return l.HeardAt + p.Common.Doubt() }

// stalledSince returns when the link last paid all that it owes.
func stalledSince(l *rail.Link) time.Duration {
	since := l.LandedAt
	if !l.Foreign {
		since = min(since, l.HeardAt)
	}
	return max(since, l.MovedAt)
}

// readSocket finds the bytes that have moved without completing anything.
func (p *Peer) readSocket(l *rail.Link, clock time.Duration) {
	traffic, ok := l.Socket.Traffic()
	if !ok {
		return
	}
	if !l.Rail.Shared && l.Heard { // a shared endpoint's socket may serve other peers too
		p.Hear(l, clock-traffic.SinceData)
	}
	if traffic.Moved-l.Moved >= session.MinMoved {
		l.Moved, l.MovedAt = traffic.Moved, clock
	}
}

// checkLife ends a peer that is silent, gives up links that are stalled, and asks after those in doubt.
func (p *Peer) checkLife(clock time.Duration) {
	doubt, silence := p.Common.Doubt(), p.table.silence()
	for _, l := range p.Links {
		if l.Chunks == 0 || !l.Flying() {
			l.LandedAt = clock
		}
		if l.State() == rail.Up && clock-min(l.HeardAt, l.LandedAt) > doubt {
			p.readSocket(l, clock)
		}
	}
	if silent := p.silentFor(); p.Inlet != nil && silent > silence {
		p.End(fmt.Errorf("%w: silent for %v", op.ErrPeerLost, roughly(silence)))
		return
	} else if p.Inlet != nil && silent > doubt {
		p.ping(clock, silent)
	}
	for _, l := range p.Links {
		if l.IsDown() {
			continue
		}
		if cause := p.verdict(l, clock); cause != nil {
			l.Fail(cause)
			if _, doom := p.Doom(); doom != nil {
				p.End(doom)
			}
		} else if l.Heard && !p.Foreign() && clock > p.doubtAt(l) {
			p.ask(l, clock)
		}
	}
}

// verdict returns why a link is to be given up, or nil.
func (p *Peer) verdict(l *rail.Link, clock time.Duration) error {
	if !l.Heard {
		limit := max(p.Common.PeerTimeout, minConnect)
		if p.Control != nil && !l.OnTrial() {
			limit = p.Common.Patience() // it has answered once, so this may be an outage and TCP's backoff
		}
		if clock-l.HeardAt > limit {
			return fmt.Errorf("no answer over %s within %v; is the fabric's traffic blocked?", p.Provider, limit)
		}
		return nil
	}
	since, limit := stalledSince(l), p.table.silence()
	if clock-since <= limit {
		return nil
	}
	if slices.ContainsFunc(p.Links, func(other *rail.Link) bool { return other.Usable() && clock-stalledSince(other) <= p.Common.Doubt() }) {
		since = max(since, p.ResumedAt) // after an outage, one of them has to be first
	} else if !p.Foreign() && !p.Traits.Hardware { // a device that moves the bytes itself has no backoff, and no slow target
		limit = p.table.backoff()
	}
	if clock-since <= limit {
		return nil
	}
	return fmt.Errorf("nothing has moved over %s for %v; is the fabric's traffic blocked?", p.Provider, roughly(limit))
}

func roughly(d time.Duration) time.Duration {
	return d.Round(min(d/10, 100*time.Millisecond).Truncate(time.Millisecond))
}

// ask requests an answer on a link in doubt: once if the link delivers all that it takes.
func (p *Peer) ask(l *rail.Link, clock time.Duration) {
	again := l.Rail.Shared && clock-l.AskedAt >= p.Common.PeerTimeout/20
	if l.Packets == 0 && (l.AskedAt <= l.HeardAt || again) {
		l.AskedAt = clock
		p.SignalOn(l, wire.AckNow)
	}
}

// ping asks for an answer on the control connection, since a link may be held up by
// TCP's backoff or by a slow target. Sent into an outage, the ping would back off too.
// So it waits until a keep-alive has shown that the route works, or for the last chance.
//
// A device that moves the bytes itself has neither excuse, and its peers are not pinged.
func (p *Peer) ping(clock, silent time.Duration) {
	v := &p.vitals
	if p.watch != reading || v.pinged || !p.Has(wire.Pings) || p.Traits.Hardware {
		return
	}
	reachable := silent >= p.table.lastChance() || p.Traits.HostLocal
	p.onControlSocket(func(fd descriptor.FD) {
		if traffic, ok := descriptor.TrafficAt(fd); ok && traffic.SinceAck < silent-p.Common.Doubt() {
			reachable = true
		} else if clock-v.probedAt >= p.table.silence()/descriptor.MaxProbes {
			v.probedAt = clock
			descriptor.Probe(fd)
		}
	})
	if v.pinged = reachable; reachable {
		h := wire.Header{Conn: p.Terms.Conn, Kind: wire.Signal, Flags: wire.AckNow}
		p.Common.Scheduler.Go(func() { p.tell(h) })
	}
}

// Unresponsive implements [rail.Peer].
func (p *Peer) Unresponsive(since time.Duration) bool {
	return p.Foreign() || p.silentFor() > p.Common.Doubt()+since
}
