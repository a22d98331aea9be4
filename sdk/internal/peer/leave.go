package peer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rail"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// Linger is how long Close waits for the messages that Send has accepted.
	Linger = time.Second
	// SettleLimit is how long closing waits for anything else that is on its way.
	SettleLimit = 250 * time.Millisecond
	// recallLimit is how long it waits for a peer to hand back its keys.
	recallLimit = 2 * time.Second
)

// Shutdown drains the peer, and closes it. The caller holds no lock, here and down to part.
func (p *Peer) Shutdown(ctx context.Context) error {
	peers := []*Peer{p}
	each(peers, (*Peer).beginLeaving)
	err := drain(ctx, peers)
	if p.Lock(); err == nil && p.undelivered() {
		cause := cmp.Or(p.Err(), op.ErrPeerLeft)
		if p.Intent() >= op.Aborting {
			cause = op.ErrClosed
		}
		err = fmt.Errorf("%w: %w", op.ErrUndelivered, cause)
	}
	p.Unlock()
	p.Leave(0)
	return err
}

// Leave closes the peer, after giving the messages that Send has accepted some time to arrive.
func (p *Peer) Leave(linger time.Duration) {
	t, peers := p.table, []*Peer{p}
	if p.Lock(); p.undelivered() && p.Intent() != op.Closing {
		t.mu.Lock()
		t.undelivered--
		t.mu.Unlock()
	}
	p.abort(op.Closing)
	p.Unlock()
	t.awaitEach(linger, peers, (*Peer).delivered)

	p.Lock()
	recalling := p.recall()
	if p.Unlock(); recalling {
		t.awaitEach(recallLimit, peers, func(p *Peer) bool { return p.Err() != nil || p.Guest.Attached()+p.Messages.Unread() == 0 })
	}
	t.part(peers)
	each(peers, func(p *Peer) { p.Messages.DropHeld() })
}

// Drain waits for all peers of a node that is closing.
func (t *Table) Drain(ctx context.Context) error {
	peers := t.Living()
	each(peers, func(p *Peer) {
		p.beginLeaving()
		p.Messages.DropHeld() // nothing can receive them now, and their sender may be waiting too
	})
	return drain(ctx, peers)
}

// Abort fails the operations of all peers of a node that is closing, and returns what ends those peers.
func (t *Table) Abort() (finish func(linger time.Duration)) {
	t.mu.Lock()
	t.closing = aborted
	t.mu.Unlock()
	peers := t.Living()
	each(peers, func(p *Peer) { p.abort(op.Aborting) })
	for _, p := range t.allAwaited() {
		p.dismiss()
	}
	return func(linger time.Duration) {
		t.awaitEach(linger, peers, (*Peer).delivered)
		t.part(peers)
	}
}

// each calls f under each peer's lock.
func each(peers []*Peer, f func(*Peer)) {
	for _, p := range peers {
		p.Lock()
		f(p)
		p.Unlock()
	}
}

// drain waits until peers that are leaving have all that this node sent, and then until
// they have finished with its windows. They may need those in order to receive.
func drain(ctx context.Context, peers []*Peer) error {
	drained := func() bool {
		return !slices.ContainsFunc(peers, func(p *Peer) bool { return !p.Await(ctx, sched.Forever, p.drained) })
	}
	if drained() {
		each(peers, func(p *Peer) {
			if p.Mover.Report(); p.Has(wire.Draining) {
				p.Guest.RecallAll(wire.ShuttingDown)
			}
		})
		if drained() {
			return nil
		}
	}
	unread := 0
	if each(peers, func(p *Peer) { unread += p.Messages.Unread() }); unread > 0 {
		return fmt.Errorf("%w: the other side has yet to receive %d of the large messages", ctx.Err(), unread)
	}
	return ctx.Err()
}

// awaitEach waits, at most for limit in all, until done is true of every peer.
func (t *Table) awaitEach(limit time.Duration, peers []*Peer, done func(*Peer) bool) {
	budget := sched.NewBudget(t.Scheduler, limit)
	for _, p := range peers {
		p.Await(context.Background(), budget.Left(), func() bool { return done(p) })
	}
}

// part gives aborted peers a moment to fall still, says goodbye and ends them.
func (t *Table) part(peers []*Peer) {
	each(peers, func(p *Peer) { p.Mover.Report() })
	t.awaitEach(SettleLimit, peers, (*Peer).still)
	for _, p := range peers {
		p.Lock()
		bye := p.sayGoodbye()
		if p.Unlock(); bye != nil {
			p.tell(*bye)
		}
	}
	t.awaitEach(SettleLimit, peers, func(p *Peer) bool {
		return p.Err() != nil || p.Control != nil || p.EveryLink(func(l *rail.Link) bool { return l.Packets == 0 })
	})
	each(peers, func(p *Peer) { p.End(op.ErrClosed) })
}

// sayGoodbye sends the Bye, or returns it if it is for the control connection.
func (p *Peer) sayGoodbye() *wire.Header {
	if p.Err() != nil || p.Terms.Conn == 0 {
		return nil
	}
	h := &wire.Header{Conn: p.Terms.Conn, Kind: wire.Bye, Ack: p.Expected()}
	if !p.Moving() {
		h.Flags = wire.Drained
	}
	if p.Control != nil {
		return h
	}
	if l := p.AnswerLink(); l != nil {
		p.SendLoose(l, h, nil)
	}
	return nil
}

func (p *Peer) beginLeaving() {
	if p.Intent() == op.Staying && p.Unacknowledged() > 0 {
		p.Signal(wire.AckNow)
	}
	p.Intend(op.Leaving)
}

func (p *Peer) abort(intent op.Intent) {
	p.beginLeaving()
	p.Intend(intent)
	p.Messages.Abort(op.ErrClosed)
	p.EndAll(op.ErrClosed)
}

// recall asks the peer to give up its windows and large messages, if ending it
// would not stop what it has begun, and reports whether it did.
func (p *Peer) recall() bool {
	if p.Err() != nil || !p.Traits.Shared || p.Traits.Hardware {
		return false
	}
	p.Guest.RecallAll(wire.Leaving)
	p.Messages.WithdrawAll()
	return true
}

// delivered reports whether no message that Send has accepted is still to arrive.
func (p *Peer) delivered() bool { return p.Err() != nil || !p.Messages.Undelivered() }

// drained reports whether a graceful end would lose nothing.
func (p *Peer) drained() bool {
	for e := p.Ops(); e != nil; e = e.Next() {
		if !message.Posted(e.Value) {
			return false
		}
	}
	return p.Err() != nil || p.Messages.Unread() == 0 && p.Settled() && p.still()
}

// still reports whether nothing of this side's is on its way.
func (p *Peer) still() bool { return p.Err() != nil || p.Flushed() && !p.Moving() }
