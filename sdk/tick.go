package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// trimEvery is how long spare memory stays unused before it is given back.
	trimEvery = 2 * time.Second
	// linkGrace is how long a new peer waits for its other links once one is up.
	linkGrace = time.Second
	// jointBeatPeers is the number of peers from which a node leads their heartbeats: those
	// then leave together and are answered together, not each with a wake-up of its own.
	jointBeatPeers = 64
	// slowBeatPeers is the number from which it also beats as slowly as an outage allows.
	slowBeatPeers = 512

	never = time.Duration(math.MaxInt64)
)

func (n *Node) tick() {
	n.mu.Lock()
	defer n.unlockLater()
	n.advance()
	clock, busy := n.elapsed, n.tickList.Len() > 0
	n.idle = false
	beat := false
	if clock >= n.nextRound() {
		beat = len(n.peers) >= jointBeatPeers && clock >= n.beatAt
		n.roundAt, n.beatAt, n.dueAt = clock, never, never
		n.period = periodFor(n.peerTimeout())
		for _, p := range n.peers {
			if p.needTick(); p.terms.Timeout > 0 {
				n.period = min(n.period, periodFor(p.terms.Timeout))
			}
		}
	}
	for range n.tickList.Len() {
		if p, ok := n.tickList.Pop(); ok && p.err == nil {
			if p.tick(beat); p.err == nil && p.hasTimers() {
				p.needTick()
			} else if p.err == nil {
				p.plan()
			}
		}
	}
	n.reviewDeferred()
	for d := range n.each(n.allDevices()) {
		d.beatsSlowly.Store(d.links >= slowBeatPeers)
		if len(d.resting)+len(d.parting) > 0 && !d.tidying {
			d.tidying, busy = true, true
			go d.exclusively(d.tidy)
		}
	}
	if clock >= n.trimAt {
		n.trimAt = clock + trimEvery
		n.trimPools()
	}
	if busy || n.hasTimers() {
		n.rewind(0)
	} else {
		n.rewind(n.nextRound())
	}
}

// nextRound returns when all peers are looked at. With many that is dear, and
// so is rationed, unless it is for a heartbeat.
func (n *Node) nextRound() time.Duration {
	if len(n.peers) >= jointBeatPeers {
		return min(n.beatAt, max(n.dueAt, n.roundAt+n.round))
	}
	return min(n.beatAt, n.dueAt)
}

// hasTimers reports whether the next tick has work that cannot wait for a round.
func (n *Node) hasTimers() bool { return n.tickList.Len()+n.deferred.Len() > 0 }

// needTick has the next tick look at the peer.
func (p *Peer) needTick() {
	if !p.tickList.Linked() {
		p.node.tickList.PushBack(&p.tickList)
	}
}

// hasTimers reports whether anything but a heartbeat can fall due within a round.
func (p *Peer) hasTimers() bool {
	// Among many, a peer with a short timeout must not set the pace of the rounds.
	hasty := len(p.node.peers) >= jointBeatPeers && !p.isForeign && p.terms.Timeout < p.node.peerTimeout()/4
	return hasty || !p.established || p.lossCause != nil || p.sender.Len() > 0 || p.probeDue != 0 ||
		slices.ContainsFunc(p.links, (*link).hasTimers)
}

func (l *link) hasTimers() bool {
	n := l.peer.node
	return l.chunks > 0 || l.state == linkUp && (l.suspect || !l.peer.isForeign && n.clock() >= l.doubtAt())
}

// plan has a round come when a peer with no timers must be looked at again.
func (p *Peer) plan() {
	n := p.node
	for _, rs := range p.spares {
		n.dueAt = min(n.dueAt, rs.idleAt+trimEvery)
	}
	quiet, _ := p.heartbeat()
	for _, l := range p.links {
		if l.state != linkDown && !p.isForeign {
			n.beatAt, n.dueAt = min(n.beatAt, l.sentAt+quiet), min(n.dueAt, l.doubtAt())
		}
	}
}

// heartbeat returns how long a link may be quiet before the peer needs a sign of
// life, and the flags of that. Very many are led at a slower beat, for its cost.
func (p *Peer) heartbeat() (time.Duration, wire.Flags) {
	switch timeout := p.terms.Timeout; {
	case len(p.node.peers) >= slowBeatPeers && timeout >= 10*maxRound:
		return timeout / 2, wire.Heartbeat | wire.Leads
	case p.led:
		return timeout * 11 / 20, wire.Heartbeat
	case len(p.node.peers) >= jointBeatPeers:
		return timeout / 3, wire.Heartbeat
	default:
		return timeout * 2 / 5, wire.Heartbeat
	}
}

// tick acts on the peer's timers. beat says that the heartbeats that leave together are due.
func (p *Peer) tick(beat bool) {
	clock := p.node.clock()
	p.trimRendezvousSends()
	switch {
	case p.lossCause != nil && clock >= p.lossAt:
		p.end(p.lossCause)
		return
	case p.greeting != nil && clock >= p.resendAt:
		p.greet()
	case p.sender.Len() > 0 && clock >= p.resendAt:
		p.sender.At(0).link.suspect = true
		p.resend()
		p.probePorts(0)
	case p.unacked > 0:
		p.signal(0)
	}
	if !p.established && p.inlet != nil && clock-p.born >= linkGrace {
		p.establish()
	}
	if p.probeDue != 0 && clock >= p.probeDue {
		p.end(fmt.Errorf("%w: it did not answer a read within liveness_probe, %v", ErrPeerLost, p.node.cfg.LivenessProbe))
	}
	if !p.moving() || clock-p.traffic.reportedAt >= reportEvery {
		p.report()
	}
	p.checkFiles()
	p.checkLife(clock)
	for _, l := range p.links {
		if l.state != linkDown && !p.isForeign {
			l.beat(clock, beat)
		}
	}
}

// beat sends what keeps the link from being silent. together says that those of all peers are due.
func (l *link) beat(clock time.Duration, together bool) {
	switch p := l.peer; {
	case l.packets > 0 || p.terms.Conn == 0:
	case !l.heard && p.hailing, l.suspect && clock-l.sentAt >= firstResend:
		l.signal(wire.AckNow)
	case l.heard:
		quiet, flags := p.heartbeat()
		if together && (!p.led || flags&wire.Leads != 0) {
			quiet /= 8 // so that the beats fall into step
		}
		if clock-l.sentAt >= quiet {
			l.sentAt = clock
			l.signal(flags)
		}
	}
}

func (n *Node) drainLibraryLog() {
	if n.log.Enabled(context.Background(), slog.LevelDebug) {
		ofi.DrainLog(context.Background(), n.log)
	}
}
