package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// maxSpareRendezvousSends bounds the rendezvous sends with a copy that a peer keeps for reuse.
const maxSpareRendezvousSends = 16

// rendezvousSend is a large message that waits at its sender to be read, under keys
// that only its receiver learns.
//
// One of a plain slice has a copy, in memory of its own. That is reused, keys and all, but only
// for the same peer, who can therefore see nothing but what it was sent.
type rendezvousSend struct {
	peer     *Peer
	exposure exposure
	grants   []wire.Grant
	copy     *memory.Mapping
	id       wire.MessageID // zero until it is announced
	op       *op            // the SendSpan that it holds
	load     credit.Load
	idleAt   time.Duration
}

// pack makes the rendezvous send for a large message. It must not hold Node.mu: it
// copies and registers.
func (p *Peer) pack(ctx context.Context, span Span) (*rendezvousSend, error) {
	n, size := p.node, len(span.data)
	if size > wire.MaxMessage {
		return nil, fmt.Errorf("%w: a message of %d bytes; the limit is %d", ErrOutOfRange, size, wire.MaxMessage)
	}
	n.mu.Lock()
	rs, links, err := p.spareRendezvousSend(span), p.liveLinks(), p.refusal()
	if region := span.region; err == nil && region != nil {
		// The region must outlast the registration, which runs without the lock.
		if region.closed {
			err = errRegionClosed
		} else {
			region.pins++
			defer region.unpin()
		}
	}
	n.mu.Unlock()

	if rs.peer == nil && err == nil {
		rs.peer, rs.exposure.data, rs.exposure.access = p, span.data, ofi.RemoteRead
		if span.region == nil {
			if rs.copy, err = memory.Map(copySize(size)); err == nil {
				rs.exposure.data = rs.copy.Data
			}
		}
		if err == nil {
			rs.grants, err = rs.exposure.grant(rs.grants[:0], p, links)
		}
	}
	for at := 0; err == nil && rs.copy != nil && at < size; at += maxChunk {
		copy(rs.copy.Data[at:], span.data[at:min(at+maxChunk, size)])
		err = ctx.Err()
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		return rs, nil
	}
	if rs.copy != nil {
		go rs.discard(n, risk{}) // unmapping takes time too
	} else {
		rs.discard(n, risk{})
	}
	return nil, err
}

// copySize rounds up to an eighth of the next power of two, so that messages
// of about one size share rendezvous sends.
func copySize(size int) int {
	step := 1 << max(bits.Len(uint(size-1))-3, 12)
	return (size + step - 1) &^ (step - 1)
}

// All that follows needs Node.mu, except discard.

// spareRendezvousSend returns one whose copy has room, or a blank one.
func (p *Peer) spareRendezvousSend(span Span) *rendezvousSend {
	for i := len(p.spares) - 1; i >= 0 && span.region == nil; i-- {
		if rs := p.spares[i]; len(span.data) <= len(rs.copy.Data) && len(span.data) >= len(rs.copy.Data)/8 {
			p.spares = slices.Delete(p.spares, i, i+1)
			return rs
		}
	}
	if rs := p.node.spareRendezvousSends.Get(); rs != nil {
		return rs
	}
	return new(rendezvousSend)
}

func (rs *rendezvousSend) announce(o *op, flags wire.FrameFlags) {
	p := rs.peer
	p.node.serial++
	rs.id = wire.MessageID(p.node.serial)
	if p.rendezvous == nil {
		p.rendezvous = make(map[wire.MessageID]*rendezvousSend)
	}
	p.rendezvous[rs.id] = rs
	if rs.copy == nil && p.offerFile(o.span.region) {
		flags |= wire.Shrinkable
	}
	var body [wire.MaxControlBody]byte
	p.frame(wire.Announce, flags, uint64(o.tag), (&wire.Announcement{ID: rs.id, Size: o.total, Grants: rs.grants}).Append(body[:0]))
	if rs.copy != nil {
		o.rendezvous = nil
		return
	}
	rs.op, o.posted = o, true
	o.live++
}

// abandon follows the end of the rendezvous send's op.
func (rs *rendezvousSend) abandon() {
	if rs.id == 0 {
		rs.recycle()
	} else {
		rs.peer.frame(wire.Withdraw, 0, uint64(rs.id), nil)
	}
}

func (p *Peer) receiveRelease(id wire.MessageID, received bool) error {
	rs := p.rendezvous[id]
	if rs == nil {
		return errors.New("it released a message that it was not sent")
	}
	delete(p.rendezvous, id)
	o := rs.op
	var err error
	if !received {
		if err = ErrPeerLeft; o == nil {
			p.markUndelivered()
		}
	}
	p.outbox.Release(rs.load)
	rs.recycle()
	if o != nil {
		o.rendezvous = nil
		o.end(cmp.Or(o.span.intact(), err))
		o.letGo()
	}
	p.unblock()
	return nil
}

// recycle ends a rendezvous send that its receiver is not reading.
func (rs *rendezvousSend) recycle() {
	p := rs.peer
	rs.id, rs.op = 0, nil
	switch {
	case rs.copy == nil:
		rs.exposure.close()
		rs.peer = nil
		p.node.spareRendezvousSends.Put(rs)
	case p.err == nil && len(p.spares) < maxSpareRendezvousSends:
		rs.idleAt = p.node.clock()
		p.spares = append(p.spares, rs)
		p.needTick()
	default:
		go rs.discard(p.node, risk{})
	}
}

func (p *Peer) trimRendezvousSends() {
	p.spares = slices.DeleteFunc(p.spares, func(rs *rendezvousSend) bool {
		idle := p.node.clock()-rs.idleAt >= trimEvery
		if idle {
			go rs.discard(p.node, risk{})
		}
		return idle
	})
}

// discard closes the keys, and frees the copy as far as the risk allows.
func (rs *rendezvousSend) discard(n *Node, r risk) {
	rs.exposure.close()
	if rs.copy == nil {
		return
	}
	if len(r.suspects) == 0 {
		rs.copy.Close()
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.quarantine.add(&quarantined{risk: &r, size: len(rs.copy.Data), discard: rs.copy.Discard, free: rs.copy.Close})
}

// holdsAcceptedRendezvousSend reports whether a message that Send accepted is unread.
func (p *Peer) holdsAcceptedRendezvousSend() bool {
	for _, rs := range p.rendezvous {
		if rs.copy != nil {
			return true
		}
	}
	return false
}

// takeRendezvousSends returns what frees the rendezvous sends of a peer that has ended. The
// result must be called without Node.mu.
func (p *Peer) takeRendezvousSends(h hazard) func() {
	n, unread, spares := p.node, p.rendezvous, p.spares
	p.rendezvous, p.spares = nil, nil
	var r risk
	if len(unread) > 0 {
		r.add(p, h)
	}
	return func() {
		for _, rs := range spares {
			rs.discard(n, risk{})
		}
		for _, rs := range unread {
			rs.discard(n, r)
			if o := rs.op; o != nil {
				n.mu.Lock()
				o.span.region.risk.merge(r)
				if h == active {
					o.span.region.readers.merge(r)
				}
				o.letGo()
				n.mu.Unlock()
			}
		}
	}
}
