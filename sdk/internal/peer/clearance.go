package peer

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Memory in quarantine waits for news of a peer that has ended: that its process is gone, and
// that nothing is left of its accesses.

// await starts to watch a peer that is released, if that news is wanted and can come, and reports
// whether it did. For a lost writer on tcp, hanging up is part of the proof.
func (p *Peer) await(writer bool) bool {
	t := p.table
	t.Quarantine.Review()
	wanted := p.Fate.Suspected(memory.Active) || writer && p.Traits.Listens
	if !wanted || p.watch != reading && !p.hasPorts() || p.Fate.Gone() {
		return false
	}
	t.mu.Lock()
	awaited := !t.Closing()
	if awaited {
		t.awaited.PushBack(&p.place)
	}
	if t.mu.Unlock(); awaited {
		p.probePorts(0)
	}
	return awaited
}

// awaited and dismiss need no lock of the peer's.
func (p *Peer) awaited() bool {
	p.table.mu.RLock()
	defer p.table.mu.RUnlock()
	return p.place.List() == &p.table.awaited
}

// dismiss follows news of the peer, and stops watching it.
func (p *Peer) dismiss() {
	t := p.table
	t.mu.Lock()
	if p.place.List() == &t.awaited {
		if p.place.Unlink(); p.Control != nil {
			t.Scheduler.Go(func() { _ = p.Control.Close() }) // closing TLS may wait
		}
	}
	t.mu.Unlock()
	t.Quarantine.Review()
}

func (t *Table) allAwaited() []*Peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.awaited.Values()
}

// supersede follows a new connection by address. Two nodes have only one, so the other side
// has given up any earlier one. The terms of a peer that is released never change.
func (t *Table) supersede(fresh *Peer) {
	if fresh.Kind != ByAddress {
		return
	}
	for _, p := range t.allAwaited() {
		if p.Kind == ByAddress && p.Terms.Incarnation == fresh.Terms.Incarnation {
			p.Fate.MarkGone()
			p.dismiss()
		}
	}
}

// All that follows is called with no lock held.

// clearance is how far the wait for an ended peer's accesses has come. It is its goroutine's, or while that has left it, under the table's lock.
type clearance struct {
	proofs     int
	pause, due time.Duration
}

// awaitClearance looks, less and less often, until nothing is left of an ended peer's accesses.
// It takes two proofs, since the answers to its last reads may be behind the first.
func (p *Peer) awaitClearance() {
	for c := &p.clearance; c.proofs < 2; {
		if p.accessesArrived() {
			c.proofs++
			continue
		}
		longest := time.Second
		if p.Fate.Gone() {
			longest = maxPortProbePause // each look is a survey of the sockets now
		}
		if c.pause = min(max(2*c.pause, time.Millisecond), longest); c.pause > time.Second {
			p.table.lookLater(p)
			return
		}
		if !sched.Sleep(p.Common.Life, p.Common.Scheduler, c.pause) {
			return
		}
	}
	p.Fate.MarkCleared()
	p.dismiss()
}

// lookLater leaves the next look to a tick. A peer whose node lives may never come back, and must not keep a goroutine.
func (t *Table) lookLater(p *Peer) {
	due := t.Clock.Now() + p.clearance.pause
	t.mu.Lock()
	defer t.mu.Unlock()
	p.clearance.due, t.uncleared = due, append(t.uncleared, p)
}

// lookAgain starts the looks that are wanted now. It may be called under a peer's lock.
func (t *Table) lookAgain(wanted func(*Peer) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.uncleared = slices.DeleteFunc(t.uncleared, func(p *Peer) bool {
		now := wanted(p)
		if now {
			t.Scheduler.Go(p.awaitClearance)
		}
		return now
	})
}

// WritesDrained implements [window.Life].
func (p *Peer) WritesDrained() bool {
	p.Lock()
	h, settled := p.Hazard()
	p.Unlock()
	return settled && !p.Traits.Hardware && (h == memory.Harmless || p.accessesArrived())
}

// accessesArrived reports whether all that an ended peer sent over its retired links is in.
func (p *Peer) accessesArrived() bool {
	gone := p.Fate.Gone()
	if p.Traits.HostLocal {
		return !slices.ContainsFunc(p.Links, (*rail.Link).Writing) && (gone || !p.Guest.KeepsHandle())
	}
	if gone && p.Traits.Listens && p.EveryLink((*rail.Link).Disconnected) {
		return true
	}
	// Its node ends the old peer, if it has not, and the answer comes behind the last write.
	return slices.ContainsFunc(p.table.Living(), func(other *Peer) bool { return other.succeeds(p, gone) && other.echo(p.Terms.Conn) })
}

// succeeds reports whether p uses the same one connection as a peer that is released, and can speak for it.
func (p *Peer) succeeds(old *Peer, gone bool) bool {
	p.Lock()
	defer p.Unlock()
	return p.stage == Established && p.Terms.Incarnation == old.Terms.Incarnation && len(old.Links) == 1 && len(p.Links) == 1 &&
		p.Links[0].Rail == old.Links[0].Rail && p.Links[0].Port == old.Links[0].Port && (gone || p.Has(wire.Fencing))
}

type echo struct {
	session.Request
	answered bool
}

func (e *echo) Answered(*wire.Reply) { e.answered = true }

// echo reports whether the peer answers, once it has ended the connection that it knows by this id.
func (p *Peer) echo(givenUp wire.ConnID) (answered bool) {
	e := new(echo)
	e.Asker, e.Verb, e.Args[0] = e, wire.Echo, uint64(givenUp)
	if p.Lock(); p.Err() == nil {
		p.Ask(&e.Request)
	}
	p.UnlockAndPost()
	p.Await(p.Common.Life, p.Common.Patience(), func() bool { answered = e.answered; return answered || p.Err() != nil })
	return answered
}
