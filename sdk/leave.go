package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// linger is how long closing waits for what is already on its way.
	linger = 250 * time.Millisecond
	// recallLimit is how long it waits for a peer to hand back its keys.
	recallLimit = 2 * time.Second
	// byeGrace is how long a peer whose links broke has to say why: its goodbye
	// travels on the control connection, and may come second.
	byeGrace = 250 * time.Millisecond
)

var errCutShort = fmt.Errorf("messages were unacknowledged when it was %w", ErrClosed)

// Shutdown refuses new operations on the peer, waits for those under way and
// for every message to be acknowledged, and then closes it. nil means that the
// peer's node has all that was sent. The peer is closed even if ctx ends first.
func (p *Peer) Shutdown(ctx context.Context) error {
	n := p.node
	n.mu.Lock()
	p.beginLeaving()
	n.unlockLater()
	err := n.waitUntil(ctx, p.drained)
	n.mu.Lock()
	if err = explainWait(err, p); err == nil && p.undelivered {
		err = fmt.Errorf("messages are unacknowledged: %w", cmp.Or(p.err, ErrPeerLeft))
	} else if err == nil && p.cutShort {
		err = errCutShort
	}
	n.mu.Unlock()
	if err != nil {
		err = opError("shutdown", p.name, err)
	}
	return errors.Join(err, p.Close())
}

// Close ends the connection promptly. Operations under way fail with
// [ErrClosed], messages not yet acknowledged may be lost, and those that arrived
// and were not received are dropped. Close a lost peer too, to free those.
// Close may be called more than once, and always returns nil.
func (p *Peer) Close() error {
	n := p.node
	n.mu.Lock()
	p.abort()
	recalling := p.recall()
	n.unlockLater()
	if recalling {
		n.waitAtMost(recallLimit, func() bool { return p.err != nil || len(p.attached)+len(p.parcels) == 0 })
	}
	n.part([]*Peer{p})

	n.mu.Lock()
	defer n.unlockLater()
	p.dropHeld()
	if p.undelivered {
		p.undelivered = false
		n.undelivered--
	}
	return nil
}

// All that follows needs Node.mu, except part, watchControl and sayBye.

// explainWait adds the likeliest reason to the error of a shutdown that ran out of time.
func explainWait(err error, peers ...*Peer) error {
	unread := 0
	for _, p := range peers {
		unread += len(p.parcels)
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
	p.cutShort = p.cutShort || p.err == nil && (p.hasMessages || p.holdsAcceptedParcel())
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
	for w := range p.attached {
		w.recall(p, true)
	}
	for id := range p.parcels {
		p.frame(wire.Withdraw, wire.Dropped, uint64(id), nil)
	}
	return true
}

func (p *Peer) dropHeld() {
	for _, m := range p.held.Values() {
		m.drop()
	}
}

// endOps fails the newest first, so that no older one's end lets a newer one start.
func (p *Peer) endOps(err error) {
	for p.ops.Len() > 0 {
		if o := p.ops.Back().Value; !o.restart() {
			o.end(err)
		}
	}
}

// drained reports whether a graceful end would lose nothing.
func (p *Peer) drained() bool {
	for e := p.ops.Front(); e != nil; e = e.Next() {
		if !e.Value.receive.Waiting() {
			return false
		}
	}
	return p.err != nil || len(p.parcels) == 0 && p.serving == 0 && p.still()
}

// still reports whether nothing of this side's is on its way.
func (p *Peer) still() bool {
	return p.err != nil || p.unsent.Len()+p.sender.Len() == 0 && !p.moving()
}

func (p *Peer) moving() bool {
	return slices.ContainsFunc(p.links, func(l *link) bool { return l.pieces > 0 })
}

// part gives aborted peers a moment to fall still, says goodbye and ends them.
func (n *Node) part(peers []*Peer) {
	waitFor := func(done func(*Peer) bool) {
		left := slices.Clone(peers)
		n.waitAtMost(linger, func() bool { left = slices.DeleteFunc(left, done); return len(left) == 0 })
	}
	waitFor((*Peer).still)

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
		p.sayBye(h)
	}
	waitFor(func(p *Peer) bool {
		return p.err != nil || p.control != nil || !slices.ContainsFunc(p.links, func(l *link) bool { return l.packets > 0 })
	})

	n.mu.Lock()
	defer n.unlockLater()
	for _, p := range peers {
		p.end(ErrClosed)
	}
}

func (p *Peer) sayBye(h *wire.Header) {
	var b [wire.HeaderSize]byte
	h.Put(b[:])
	_ = p.control.SetWriteDeadline(time.Now().Add(linger))
	_, _ = p.control.Write(b[:]) // if this fails, the peer learns from the close
}

// watchControl waits for the control connection to end, which the kernel sees
// to when the other process dies. Heartbeats cover a peer that only falls silent.
func (p *Peer) watchControl() {
	var b [wire.HeaderSize]byte
	var h wire.Header
	_, err := io.ReadFull(p.control, b[:])
	var timeout net.Error
	// If the connection's own route is broken, the links may not be.
	unknown := errors.As(err, &timeout) && timeout.Timeout() || errors.Is(err, net.ErrClosed)
	if err == nil {
		_, err = h.Parse(b[:])
	}
	p.node.mu.Lock()
	defer p.node.unlockLater()
	if p.watched = false; p.err != nil || unknown {
		p.gone = p.gone || !unknown
		p.node.quarantine.dismiss(p)
		return
	}
	if err == nil && h.Kind == wire.Bye && h.Conn == p.id {
		p.acknowledge(h.Ack)
		p.receiveBye(&h)
		return
	}
	p.gone = true
	if p.aborted {
		p.end(ErrClosed) // it hung up on this side's goodbye
		return
	}
	if p.lossCause != nil && !p.established {
		p.end(p.lossCause) // it hung up because this side could not open its link
		return
	}
	p.end(fmt.Errorf("%w: its process died or dropped the connection", ErrPeerLost))
}

func (p *Peer) receiveBye(h *wire.Header) {
	p.gone, p.quiesced = true, h.Flags&wire.Drained != 0
	p.end(ErrPeerLeft)
}

// lose has the ticker end the peer, after a grace. Unlike end, it is safe
// anywhere under Node.mu.
func (p *Peer) lose(cause error, grace time.Duration) {
	if p.lossCause == nil && p.err == nil {
		p.stir()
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
	p.err = err
	close(p.done)
	delete(n.peers, p.id)
	delete(n.asking, p)
	p.stirred.Unlink()
	if n.added[p.terms.Incarnation] == p {
		delete(n.added, p.terms.Incarnation)
	}
	if p.isForeign {
		delete(n.foreign, p.name)
	}
	n.ending[p] = struct{}{}
	if errors.Is(err, ErrPeerLost) && p.established {
		n.stats.PeersLost++
		if p.hasMessages || p.holdsAcceptedParcel() {
			p.markUndelivered()
		}
	}

	p.withdrawAll()
	p.endOps(err)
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

// markUndelivered notes, for Shutdown, that a message which Send accepted is lost.
func (p *Peer) markUndelivered() {
	if !p.undelivered {
		p.undelivered = true
		p.node.undelivered++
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
	freeParcels, awaited := p.takeParcels(h), n.quarantine.await(p)
	go func(err error, established bool) {
		if half, ok := p.control.(interface{ CloseWrite() error }); ok && awaited {
			_ = half.CloseWrite() // if it resumes, it will hang up in turn
		} else if p.control != nil {
			_ = p.control.Close()
		}
		freeParcels()
		if established && errors.Is(err, ErrPeerLost) && !errors.Is(err, ErrPeerLeft) {
			n.log.Warn("peer lost", "peer", p, "reason", err)
		} else if established {
			n.log.Debug("peer closed", "peer", p)
		}
		n.mu.Lock()
		delete(n.ending, p)
		n.unlockLater()
	}(p.err, p.established)
}
