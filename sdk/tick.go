package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

const (
	maxTick = 100 * time.Millisecond
	// maxRound is the longest that a node with a crowd leaves an idle peer unchecked.
	maxRound = 500 * time.Millisecond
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

// runTicker keeps the node's timers. It never enters the provider, so peers
// are timed out and waiters failed even if that is stuck.
func (n *Node) runTicker() {
	period := min(max(n.peerTimeout()/20, time.Millisecond), maxTick)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last := now(); ; {
		processors.Store(int32(runtime.GOMAXPROCS(0)))
		select {
		case <-n.stop:
			return
		case <-ticker.C:
		}
		// Time in which this process did not run is not the peers' silence.
		at := now()
		n.tick(min(at-last, 2*period))
		last = at
		n.drainLibraryLog()
	}
}

func (n *Node) tick(elapsed time.Duration) {
	n.mu.Lock()
	defer n.unlockLater()
	trim := n.clock/trimEvery != (n.clock+elapsed)/trimEvery
	n.clock += elapsed
	if trim || len(n.peers) < crowd || n.clock >= n.roundAt {
		n.roundAt = n.clock + min(n.peerTimeout()/10, maxRound)
		for _, p := range n.peers {
			if p.stir(); trim {
				p.trimParcels()
			}
		}
	}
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
			d.tidying = true
			go d.exclusively(d.tidy)
		}
	}
	if trim {
		if free := n.staging.Trim(); free != nil {
			go free()
		}
	}
}

// stir has the next tick look at the peer.
func (p *Peer) stir() {
	if !p.stirred.Linked() {
		p.node.stirred.PushBack(&p.stirred)
	}
}

// hasTimers reports whether anything but a heartbeat or silence can fall due.
func (p *Peer) hasTimers() bool {
	return !p.established || p.lossCause != nil || p.sender.Len() > 0 || p.probeDue != 0 ||
		!p.isForeign && p.terms.Timeout < min(p.node.peerTimeout(), 10*maxRound) || // too impatient for rounds
		slices.ContainsFunc(p.links, func(l *link) bool { return l.pieces > 0 || l.suspect && l.state == linkUp })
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
	clock := p.node.clock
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
