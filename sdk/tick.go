package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

const (
	// trimEvery is how long spare memory stays unused before it is given back.
	trimEvery = 2 * time.Second
	// linkGrace is how long a new peer waits for its other links once one is up.
	linkGrace = time.Second
	// crowd is the number of peers from which a node looks at the idle ones only
	// in rounds, and leads their heartbeats: those then leave together and are
	// answered together, and not each with a wake-up of its own.
	crowd = 64
	// throng is the number from which it also beats more slowly, and so may be
	// dropped after a shorter pause.
	throng = 512
)

func (n *Node) tick() {
	n.mu.Lock()
	defer n.unlockLater()
	n.advance()
	clock, busy := n.elapsed, n.stirred.Len() > 0
	trim := clock >= n.trimAt
	if trim {
		n.trimAt = clock + trimEvery
	}
	if trim || n.dozing || len(n.peers) < crowd || clock >= n.roundAt {
		n.roundAt = clock + n.round
		for _, p := range n.peers {
			if p.stir(); trim {
				p.trimParcels()
			}
		}
	}
	n.dozing = false
	for range n.stirred.Len() {
		if p, ok := n.stirred.Pop(); ok && p.err == nil {
			if p.tick(); p.err == nil && p.hasTimers() {
				p.stir()
			}
		}
	}
	n.reviewGated()
	for d := range n.each(n.allDevices()) {
		if len(d.resting)+len(d.parting) > 0 && !d.tidying {
			d.tidying, busy = true, true
			go d.exclusively(d.tidy)
		}
	}
	if trim {
		if free := n.staging.Trim(); free != nil {
			go free()
		}
	}
	n.rewind(!busy && !n.hasTimers())
}

// hasTimers reports whether the next tick has work that cannot wait for a round.
func (n *Node) hasTimers() bool { return n.stirred.Len()+n.gated.Len() > 0 }

// stir has the next tick look at the peer.
func (p *Peer) stir() {
	if !p.stirred.Linked() {
		p.node.stirred.PushBack(&p.stirred)
	}
}

// hasTimers reports whether anything but a heartbeat can fall due within a round.
func (p *Peer) hasTimers() bool {
	return !p.established || p.lossCause != nil || p.sender.Len() > 0 || p.probeDue != 0 ||
		!p.isForeign && p.terms.Timeout < min(p.node.peerTimeout(), 10*maxRound) || // too impatient for rounds
		slices.ContainsFunc(p.links, (*link).hasTimers)
}

func (l *link) hasTimers() bool {
	n := l.peer.node
	return l.pieces > 0 || l.state == linkUp && (l.suspect || !l.peer.isForeign && n.clock()-l.heardAt > n.peerTimeout()-n.round)
}

// heartbeat returns how long a link may be quiet before the peer needs a sign of
// life, and the flags of that. A throng is led at a slower beat, for its cost.
func (p *Peer) heartbeat() (time.Duration, wire.Flags) {
	switch timeout := p.terms.Timeout; {
	case len(p.node.peers) >= throng && timeout >= 10*maxRound:
		return timeout * 3 / 4, wire.Heartbeat | wire.Leads
	case p.led:
		return timeout * 7 / 8, wire.Heartbeat
	case len(p.node.peers) >= crowd:
		return timeout * 2 / 5, wire.Heartbeat
	default:
		return timeout / 2, wire.Heartbeat
	}
}

func (p *Peer) tick() {
	clock := p.node.clock()
	switch {
	case p.lossCause != nil && clock >= p.lossAt:
		p.end(p.lossCause)
		return
	case p.greeting != nil && clock >= p.resendAt:
		p.greet()
	case p.sender.Len() > 0 && clock >= p.resendAt:
		p.sender.At(0).link.suspect = true
		p.resend()
	case p.unacked > 0:
		p.signal(0)
	}
	if !p.established && p.inlet != nil && clock-p.born >= linkGrace {
		p.establish()
	}
	if p.probeDue != 0 && clock >= p.probeDue {
		p.end(fmt.Errorf("%w: it did not answer a read within liveness_probe, %v", ErrPeerLost, p.node.cfg.LivenessProbe))
	}
	for _, l := range p.links {
		if l.state != linkDown {
			l.tick(clock)
		}
	}
}

func (l *link) tick(clock time.Duration) {
	p, timeout := l.peer, l.peer.node.peerTimeout()
	if l.pieces == 0 || l.flying.Len() == 0 {
		l.landedAt = clock
	}
	switch {
	case p.isForeign:
		if clock-l.landedAt > timeout {
			l.silent(fmt.Errorf("no operation has ended for %v", timeout))
		}
	case clock-l.heardAt > timeout && !l.heard:
		l.silent(fmt.Errorf("no answer over %s within %v; is the fabric's traffic blocked?", l.device.info.Provider, timeout))
	case clock-l.heardAt > timeout:
		l.silent(fmt.Errorf("silent for %v", timeout))
	case clock-l.landedAt > 2*timeout:
		l.silent(fmt.Errorf("no operation has ended for %v", 2*timeout))
	case l.packets > 0 || p.terms.Conn == 0:
	case !l.heard && p.hailing, l.suspect && clock-l.sentAt >= firstResend:
		l.signal(wire.AckNow)
	case l.heard:
		if quiet, flags := p.heartbeat(); clock-l.sentAt >= quiet {
			l.signal(flags)
		}
	}
}

// silent fails the link, and the peer at once if it has no other.
func (l *link) silent(cause error) {
	if l.fail(cause); l.peer.lossCause != nil {
		l.peer.end(l.peer.lossCause)
	}
}

func (n *Node) drainLibraryLog() {
	if n.log.Enabled(context.Background(), slog.LevelDebug) {
		worker.DrainLog(context.Background(), n.log)
	}
}
