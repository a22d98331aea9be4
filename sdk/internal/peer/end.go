package peer

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// byeGrace is how long a peer whose links broke has to say why: its goodbye
// travels on the control connection, and may come second.
const byeGrace = 250 * time.Millisecond

// ending is how far a peer has come since it ended.
type ending uint8

const (
	retiring       ending = iota // its links are being closed, if it has ended at all
	retiringWriter               // and windows wait to see it done
	released
)

func (p *Peer) receiveBye(h *wire.Header) {
	if p.Fate.MarkGone(); h.Flags&wire.Drained != 0 {
		p.Quiesce()
	}
	if h.Flags&wire.Expelled != 0 {
		p.End(errExpelled)
	} else {
		p.End(op.ErrPeerLeft)
	}
}

// End fails all that waits on the peer, and starts to close its links. Small
// messages that have arrived can still be received.
func (p *Peer) End(err error) {
	if p.Err() != nil {
		return
	}
	lost := errors.Is(err, op.ErrPeerLost)
	if lost && p.Inlet != nil && !p.Calls {
		p.Establish() // its Dial may have returned, so it is owed an Accept
	}
	p.Fail(err)
	p.table.remove(p)
	if lost && p.stage == Established {
		p.Counts.Of[op.PeersLost]++
	}
	if p.Messages.Undelivered() {
		p.markUndelivered()
	}
	if p.Guest.Lose() {
		p.ending = retiringWriter
	}
	close(p.done)
	p.announce()

	p.Guest.FailWaits()
	p.Messages.Abort(err)
	p.EndAll(err)
	p.Messages.Depart()
	for _, l := range p.Links {
		l.Fail(err)
	}
	p.Mover.DropServed()
	p.Close()
	p.Remotes.Close()
	p.releaseIfRetired()
}

// markUndelivered notes that a message which Send accepted is lost.
func (p *Peer) markUndelivered() {
	t, first := p.table, !p.undelivered()
	if p.Counts.Of[op.Undelivered] = 1; p.Intent() == op.Closing {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closing == aborted {
		t.closing = cutShort
	}
	if first {
		t.undelivered++
	}
}

func (p *Peer) undelivered() bool { return p.Counts.Of[op.Undelivered] > 0 }

// LinkRetired implements [rail.Peer].
func (p *Peer) LinkRetired(*rail.Link) {
	p.Guest.DetachDrained()
	p.releaseIfRetired()
}

// Released implements [window.Life].
func (p *Peer) Released() bool { return p.ending == released }

// releaseIfRetired frees what an ended peer could reach, once its links are closed.
func (p *Peer) releaseIfRetired() {
	h, settled := p.Hazard()
	if p.Err() == nil || !settled || p.ending == released {
		return
	}
	t, writer := p.table, p.ending == retiringWriter
	p.ending = released
	p.Guest.Release(h)
	freeMessages, freeLoans := p.Messages.TakeRendezvous(h), p.Mover.TakeLoans(h)
	awaited, farewell := p.await(writer), p.expulsion()
	if p.dropSpares(); p.Fate.Suspected(memory.Trailing) {
		t.Scheduler.Go(p.awaitClearance)
	}
	err, established, undelivered := p.Err(), p.stage == Established, p.undelivered()
	t.Scheduler.Go(func() {
		if p.Control != nil {
			p.hangUp(farewell, awaited)
		}
		freeLoans()
		if freeMessages(); p.Gone != nil {
			p.Gone(p)
		}
		if undelivered {
			t.Log.Warn("messages may not have arrived", "peer", p.Handle, "reason", err)
		}
		if established && errors.Is(err, op.ErrPeerLost) && !errors.Is(err, op.ErrPeerLeft) {
			t.Log.Warn("peer lost", "peer", p.Handle, "reason", err)
		} else if established {
			t.Log.Debug("peer closed", "peer", p.Handle)
		}
		t.mu.Lock()
		t.ending--
		t.mu.Unlock()
		t.released.Fire()
	})
}
