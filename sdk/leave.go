package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// linger is how long Close waits for the messages that Send has accepted.
	linger = time.Second
	// settleLimit is how long closing waits for anything else that is on its way.
	settleLimit = 250 * time.Millisecond
	// recallLimit is how long it waits for a peer to hand back its keys.
	recallLimit = 2 * time.Second
	// byeGrace is how long a peer whose links broke has to say why: its goodbye
	// travels on the control connection, and may come second.
	byeGrace = 250 * time.Millisecond
)

// Shutdown refuses new operations on the peer, and waits for those under way, for
// every message to be acknowledged, and for the peer's own reads and writes that are
// under way. Then it closes the peer. nil means that the peer's node has all that was
// sent, and otherwise the error is [ErrUndelivered] or that of ctx. The peer is closed
// even if ctx ends first.
func (p *Peer) Shutdown(ctx context.Context) error {
	n := p.node
	n.mu.Lock()
	p.beginLeaving()
	n.unlockLater()
	err := n.drain(ctx, []*Peer{p})
	n.mu.Lock()
	if err == nil && p.undelivered {
		cause := cmp.Or(p.err, ErrPeerLeft)
		if p.aborted {
			cause = ErrClosed
		}
		err = fmt.Errorf("%w: %w", ErrUndelivered, cause)
	}
	n.mu.Unlock()
	if p.close(0); err != nil {
		return opError("shutdown", p.name, err)
	}
	return nil
}

// Close ends the connection. Operations under way fail with [ErrClosed] at once, and
// messages that arrived and were not received are dropped; close a lost peer too, to
// free those. Messages that Send has accepted get up to a second to arrive. If any does
// not, that is logged and counted: use [Peer.Shutdown] to be told. Close may be called
// more than once, and always returns nil.
func (p *Peer) Close() error {
	p.close(linger)
	return nil
}

func (p *Peer) close(linger time.Duration) {
	n := p.node
	n.mu.Lock()
	if p.undelivered && !p.closed {
		n.undelivered--
	}
	p.closed = true
	p.abort()
	n.unlockLater()
	n.awaitEach(linger, []*Peer{p}, (*Peer).delivered)

	n.mu.Lock()
	recalling := p.recall()
	n.unlockLater()
	if recalling {
		n.waitAtMost(recallLimit, func() bool { return p.err != nil || len(p.attached)+len(p.rendezvous) == 0 })
	}
	n.part([]*Peer{p})

	n.mu.Lock()
	defer n.unlockLater()
	p.dropHeld()
}

// drain waits until peers that are leaving have all that this node sent, and then until
// they have finished with its windows. They may need those in order to receive.
func (n *Node) drain(ctx context.Context, peers []*Peer) error {
	left := slices.Clone(peers)
	drained := func() bool {
		left = slices.DeleteFunc(left, (*Peer).drained)
		return len(left) == 0
	}
	err := n.waitUntil(ctx, drained)
	if err == nil {
		n.mu.Lock()
		for _, p := range peers {
			if p.report(); p.terms.Features.Has(wire.Draining) {
				p.recallWindows(wire.ShuttingDown)
			}
		}
		left = slices.Clone(peers)
		n.unlockLater()
		err = n.waitUntil(ctx, drained)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return explainWait(err, left...)
}

// awaitEach waits, at most for limit, until done is true of every peer.
func (n *Node) awaitEach(limit time.Duration, peers []*Peer, done func(*Peer) bool) {
	left := slices.Clone(peers)
	n.waitAtMost(limit, func() bool { left = slices.DeleteFunc(left, done); return len(left) == 0 })
}

// All that follows needs Node.mu, except part.

// explainWait adds the likeliest reason to the error of a shutdown that ran out of time.
func explainWait(err error, peers ...*Peer) error {
	unread := 0
	for _, p := range peers {
		unread += len(p.rendezvous)
	}
	if err == nil || unread == 0 {
		return err
	}
	return fmt.Errorf("%w: the other side has yet to receive %d of the large messages", err, unread)
}

func (p *Peer) beginLeaving() {
	if !p.leaving && p.sender.Len() > 0 {
		p.signal(wire.AckNow)
	}
	p.leaving = true
}

func (p *Peer) abort() {
	p.beginLeaving()
	p.aborted = true
	p.withdrawAll()
	p.endOps(ErrClosed)
}

// recall asks the peer to give up its windows and large messages, if ending it
// would not stop what it has begun, and reports whether it did.
func (p *Peer) recall() bool {
	if d := p.links[0].device; p.err != nil || !d.shared || d.traits.Hardware {
		return false
	}
	p.recallWindows(wire.Leaving)
	for id := range p.rendezvous {
		p.frame(wire.Withdraw, wire.Dropped, uint64(id), nil)
	}
	return true
}

func (p *Peer) recallWindows(reason wire.Reason) {
	p.recalled = true
	for w := range p.attached {
		w.recall(p, reason)
	}
}

// delivered reports whether no message that Send has accepted is still to arrive.
func (p *Peer) delivered() bool { return p.err != nil || !p.owesMessages() }

func (p *Peer) owesMessages() bool { return p.hasMessages || p.holdsAcceptedRendezvousSend() }

func (p *Peer) dropHeld() {
	for _, m := range p.unexpected.Values() {
		m.drop()
	}
}

// endOps fails the newest first, so that no older one's end lets a newer one start.
func (p *Peer) endOps(err error) {
	p.landing.abandon(err)
	for p.ops.Len() > 0 {
		p.ops.Back().Value.end(err)
	}
}

// drained reports whether a graceful end would lose nothing.
func (p *Peer) drained() bool {
	for e := p.ops.Front(); e != nil; e = e.Next() {
		if !e.Value.receive.Waiting() {
			return false
		}
	}
	return p.err != nil || len(p.rendezvous) == 0 && p.serving == 0 && p.still()
}

// still reports whether nothing of this side's is on its way.
func (p *Peer) still() bool {
	return p.err != nil || p.unsent.Len()+p.sender.Len() == 0 && !p.moving()
}

func (p *Peer) moving() bool {
	return slices.ContainsFunc(p.links, func(l *link) bool { return l.chunks > 0 })
}

// part gives aborted peers a moment to fall still, says goodbye and ends them.
func (n *Node) part(peers []*Peer) {
	n.mu.Lock()
	for _, p := range peers {
		p.report()
	}
	n.unlockLater()
	n.awaitEach(settleLimit, peers, (*Peer).still)

	n.mu.Lock()
	byes := make(map[*Peer]*wire.Header)
	for _, p := range peers {
		if p.err != nil || p.isForeign || p.terms.Conn == 0 {
			continue
		}
		h := &wire.Header{Conn: p.terms.Conn, Kind: wire.Bye, Ack: p.receiver.Expected()}
		if !p.moving() {
			h.Flags = wire.Drained
		}
		if l := p.answerLink(); p.control != nil {
			byes[p] = h
		} else if l != nil {
			l.sendLoose(h, nil)
			l.schedule()
		}
	}
	n.unlockLater()
	for p, h := range byes {
		p.tell(*h)
	}
	n.awaitEach(settleLimit, peers, func(p *Peer) bool {
		return p.err != nil || p.control != nil || !slices.ContainsFunc(p.links, func(l *link) bool { return l.packets > 0 })
	})

	n.mu.Lock()
	defer n.unlockLater()
	for _, p := range peers {
		p.end(ErrClosed)
	}
}

func (p *Peer) receiveBye(h *wire.Header) {
	p.gone, p.quiesced = true, h.Flags&wire.Drained != 0
	if h.Flags&wire.Expelled != 0 {
		p.end(errExpelled)
	} else {
		p.end(ErrPeerLeft)
	}
}

// lose has the ticker end the peer, after a grace. Unlike end, it is safe
// anywhere under Node.mu.
func (p *Peer) lose(cause error, grace time.Duration) {
	if p.lossCause == nil && p.err == nil {
		p.needTick()
		p.lossCause, p.lossAt = fmt.Errorf("%w: %w", ErrPeerLost, cause), p.node.clock()+grace
	}
}

// linkFailed moves a link's packets to the others, and tells the peer.
func (p *Peer) linkFailed(l *link, cause error) {
	if !slices.ContainsFunc(p.links, func(l *link) bool { return l.state != linkDown }) {
		grace := byeGrace
		if p.control == nil {
			grace = 0
		}
		p.lose(cause, grace)
		return
	}
	p.node.stats.LinksLost++
	p.frame(wire.LinkDown, 0, uint64(l.index), nil)
	p.resend()
	p.linkHeard()
}

// end fails all that waits on the peer, and starts to close its links. Small
// messages that have arrived can still be received.
func (p *Peer) end(err error) {
	n := p.node
	if p.err != nil {
		return
	}
	if p.inlet != nil && !p.calls && errors.Is(err, ErrPeerLost) {
		p.establish() // its Dial may have returned, so it is owed an Accept
	}
	p.err = err
	close(p.done)
	delete(n.peers, p.id)
	delete(n.asking, p)
	p.tickList.Unlink()
	if key := n.addedKey(p.terms.Incarnation, p.calls); n.added[key] == p {
		delete(n.added, key)
	}
	if p.isForeign {
		delete(n.foreign, p.name)
	}
	n.ending[p] = struct{}{}
	if errors.Is(err, ErrPeerLost) && p.established {
		n.stats.PeersLost++
	}
	if p.owesMessages() {
		p.markUndelivered()
	}

	p.withdrawAll()
	p.endOps(err)
	p.failWaits()
	p.depart()
	p.loseWriter()
	for pkt, ok := p.unsent.Pop(); ok; pkt, ok = p.unsent.Pop() {
		n.releasePacket(pkt)
	}
	p.acknowledge(p.sender.Next())
	for _, l := range p.links {
		l.fail(err)
	}
	p.requests, p.freeRequests, p.remotes, p.partial = nil, nil, nil, nil
	p.releaseIfRetired()
}

// markUndelivered notes that a message which Send accepted is lost.
func (p *Peer) markUndelivered() {
	n := p.node
	n.cutShort = n.cutShort || n.aborted && !p.closed
	if p.undelivered {
		return
	}
	p.undelivered = true
	if n.stats.Undelivered++; !p.closed {
		n.undelivered++
	}
}

// releaseIfRetired frees what an ended peer could reach, once its links are closed.
func (p *Peer) releaseIfRetired() {
	n := p.node
	h, settled := p.hazard()
	if p.err == nil || !settled || p.released {
		return
	}
	p.released = true
	for w := range p.attached {
		w.detach(p, h)
	}
	for window := range p.diversions.blanks {
		p.undivert(window)
	}
	freeRendezvousSends, awaited, farewell := p.takeRendezvousSends(h), n.quarantine.await(p), p.expulsion()
	if p.suspected {
		go p.awaitClearance()
	}
	go func(err error, established, undelivered bool) {
		if p.control != nil {
			p.hangUp(farewell, awaited)
		}
		freeRendezvousSends()
		if undelivered {
			n.log.Warn("messages may not have arrived", "peer", p, "reason", err)
		}
		if established && errors.Is(err, ErrPeerLost) && !errors.Is(err, ErrPeerLeft) {
			n.log.Warn("peer lost", "peer", p, "reason", err)
		} else if established {
			n.log.Debug("peer closed", "peer", p)
		}
		n.mu.Lock()
		delete(n.ending, p)
		n.unlockLater()
	}(p.err, p.established, p.undelivered)
}
