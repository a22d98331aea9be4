package peer

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
)

// linkGrace is how long a new peer waits for its other links once one is up.
const linkGrace = time.Second

// rounds says when a tick must look at all peers, and not only at those that asked.
type rounds struct {
	last   time.Duration
	beatAt time.Duration // for a heartbeat
	dueAt  time.Duration // or for anything else
	period time.Duration // the shortest that those seen in this round need
	timers []op.Timer
}

// nextRound returns when that is. With many peers it is dear, and so is rationed, unless it is for a heartbeat.
func (t *Table) nextRound() time.Duration {
	r := &t.rounds
	if t.Peers.Load() >= session.JointBeatPeers {
		return min(r.beatAt, max(r.dueAt, r.last+max(min(t.PeerTimeout/10, session.MaxRound), sched.PeriodFor(t.PeerTimeout))))
	}
	return min(r.beatAt, r.dueAt)
}

// Tick acts on the peers' timers, and returns when it is needed again. Only one goroutine
// may call it. It never enters a device, so peers are timed out even if that is stuck.
func (t *Table) Tick() (next time.Duration) {
	r, clock := &t.rounds, t.Clock.Now()
	busy, round := t.NeedsTick(), clock >= t.nextRound()
	together := round && t.Peers.Load() >= session.JointBeatPeers && clock >= r.beatAt
	if r.timers = t.TakeTimers(r.timers[:0]); round {
		r.last, r.beatAt, r.dueAt, r.period = clock, sched.Forever, sched.Forever, sched.PeriodFor(t.PeerTimeout)
		t.Clock.SetPeriod(r.period)
		clear(r.timers)
		r.timers = r.timers[:0]
		t.mu.RLock()
		for e := t.living.Front(); e != nil; e = e.Next() {
			r.timers = append(r.timers, e.Value)
		}
		t.mu.RUnlock()
	}
	for _, timer := range r.timers {
		timer.Tick(together)
	}
	clear(r.timers)
	t.lookAgain(func(p *Peer) bool { return clock >= p.clearance.due })
	if t.Clock.Shorten(r.period); busy {
		return 0
	}
	return t.nextRound()
}

// Tick implements [op.Timer].
func (p *Peer) Tick(together bool) {
	p.Lock()
	defer p.Unlock()
	if p.Err() != nil {
		return
	}
	clock := p.Common.Clock.Now()
	if p.tick(clock, together); p.Err() != nil {
		return
	}
	r := &p.table.rounds
	if r.dueAt = min(r.dueAt, p.trim(clock), p.tickReopenings(clock)); p.Terms.Timeout > 0 {
		r.period = min(r.period, sched.PeriodFor(p.Terms.Timeout))
	}
	if p.SetTimer(p); p.hasTimers(clock) {
		p.NeedTick()
		return
	}
	quiet, _ := p.Heartbeat()
	for _, l := range p.Links {
		if !l.IsDown() && !p.Foreign() {
			r.beatAt, r.dueAt = min(r.beatAt, l.SentAt+quiet), min(r.dueAt, p.doubtAt(l))
		}
	}
}

// hasTimers reports whether anything but a heartbeat can fall due within a round.
func (p *Peer) hasTimers(clock time.Duration) bool {
	// Among many, a peer with a short timeout must not set the pace of the rounds.
	hasty := p.Common.Peers.Load() >= session.JointBeatPeers && !p.Foreign() && p.Terms.Timeout < p.Common.PeerTimeout/4
	return hasty || p.stage != Established || p.Doomed() || p.Unacknowledged() > 0 || p.Mover.HasTimers() ||
		slices.ContainsFunc(p.Links, func(l *rail.Link) bool {
			return l.Chunks > 0 || l.OnTrial() && !l.IsDown() || l.State() == rail.Up && (l.Suspect || !p.Foreign() && clock >= p.doubtAt(l))
		})
}

func (p *Peer) tick(clock time.Duration, together bool) {
	switch at, doom := p.Doom(); {
	case doom != nil && clock >= at:
		p.End(doom)
		return
	case p.greeting.body != nil && clock >= p.greeting.due:
		p.greet()
	case p.TickPackets(clock):
		p.probePorts(0)
	}
	if p.Inlet != nil && clock-p.born >= linkGrace {
		p.Establish()
	}
	p.Mover.Tick(clock)
	p.checkLife(clock)
	for _, l := range p.Links {
		if !l.IsDown() && !p.Foreign() {
			p.Beat(l, clock, p.stage == Hailing || p.stage == Established && p.Calls, together)
		}
	}
}

// use tells a peer that is idle from one between two operations.
type use struct {
	count uint64
	at    time.Duration // when that last changed
}

// trim gives back the spare memory of a peer that is idle, and returns when it may have more to.
func (p *Peer) trim(clock time.Duration) (next time.Duration) {
	count := uint64(p.Expected())
	for _, tally := range p.Counts.Ops {
		count += tally.Count
	}
	if next = p.Messages.TrimCopies(clock); count != p.use.count {
		p.use = use{count, clock}
	}
	if idleAt := p.use.at + message.SpareLife; clock < idleAt {
		return min(next, idleAt)
	}
	p.dropSpares()
	return next
}

func (p *Peer) dropSpares() {
	p.Trim()
	p.Mover.Trim()
	p.Messages.Trim()
	p.Remotes.Trim()
}
