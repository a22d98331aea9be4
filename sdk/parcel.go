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
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sdk/internal/worker"
)

// maxSpareParcels bounds the staged parcels that a peer keeps for reuse.
const maxSpareParcels = 16

// parcel is a large message that waits at its sender to be read, under keys
// that only its receiver learns.
//
// A staged parcel has memory of its own. That is reused, keys and all, but only
// for the same peer, who can therefore see nothing but what it was sent.
type parcel struct {
	peer     *Peer
	exposure exposure
	grants   []wire.Grant
	staged   *memory.Mapping
	id       wire.MessageID // zero until it is announced
	op       *op            // the SendSpan that it holds
	load     credit.Load
	idleAt   time.Duration
}

// pack makes the parcel for a large message. It must not hold Node.mu: it
// copies and registers.
func (p *Peer) pack(ctx context.Context, span Span) (*parcel, error) {
	n, size := p.node, len(span.data)
	if size > wire.MaxMessage {
		return nil, fmt.Errorf("%w: a message of %d bytes; the limit is %d", ErrOutOfRange, size, wire.MaxMessage)
	}
	n.mu.Lock()
	pl, links, err := p.spareParcel(span), p.liveLinks(), p.refusal()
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

	if pl.peer == nil && err == nil {
		pl.peer, pl.exposure.data, pl.exposure.access = p, span.data, worker.RemoteRead
		if span.region == nil {
			if pl.staged, err = memory.Map(stagedSize(size)); err == nil {
				pl.exposure.data = pl.staged.Data
			}
		}
		if err == nil {
			pl.grants, err = pl.exposure.grant(pl.grants[:0], p, links)
		}
	}
	for at := 0; err == nil && pl.staged != nil && at < size; at += maxPiece {
		copy(pl.staged.Data[at:], span.data[at:min(at+maxPiece, size)])
		err = ctx.Err()
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		return pl, nil
	}
	if pl.staged != nil {
		go pl.discard(n, risk{}) // unmapping takes time too
	} else {
		pl.discard(n, risk{})
	}
	return nil, err
}

// stagedSize rounds up to an eighth of the next power of two, so that messages
// of about one size share parcels.
func stagedSize(size int) int {
	step := 1 << max(bits.Len(uint(size-1))-3, 12)
	return (size + step - 1) &^ (step - 1)
}

// All that follows needs Node.mu, except discard.

// spareParcel returns a staged parcel that fits, or a blank one.
func (p *Peer) spareParcel(span Span) *parcel {
	for i := len(p.spares) - 1; i >= 0 && span.region == nil; i-- {
		if pl := p.spares[i]; len(span.data) <= len(pl.staged.Data) && len(span.data) >= len(pl.staged.Data)/8 {
			p.spares = slices.Delete(p.spares, i, i+1)
			return pl
		}
	}
	if pl := p.node.spareParcels.Get(); pl != nil {
		return pl
	}
	return new(parcel)
}

func (pl *parcel) announce(o *op, flags wire.FrameFlags) {
	p := pl.peer
	p.node.serial++
	pl.id = wire.MessageID(p.node.serial)
	if p.parcels == nil {
		p.parcels = make(map[wire.MessageID]*parcel)
	}
	p.parcels[pl.id] = pl
	if pl.staged == nil && p.offerFile(o.span.region) {
		flags |= wire.Shrinkable
	}
	var body [wire.MaxControlBody]byte
	p.frame(wire.Announce, flags, uint64(o.tag), (&wire.Announcement{ID: pl.id, Size: o.total, Grants: pl.grants}).Append(body[:0]))
	if pl.staged != nil {
		o.parcel = nil
		return
	}
	pl.op, o.posted = o, true
	o.live++
}

// abandon follows the end of the parcel's op.
func (pl *parcel) abandon() {
	if pl.id == 0 {
		pl.recycle()
	} else {
		pl.peer.frame(wire.Withdraw, 0, uint64(pl.id), nil)
	}
}

func (p *Peer) receiveRelease(id wire.MessageID, received bool) error {
	pl := p.parcels[id]
	if pl == nil {
		return errors.New("it released a message that it was not sent")
	}
	delete(p.parcels, id)
	o := pl.op
	var err error
	if !received {
		if err = ErrPeerLeft; o == nil {
			p.markUndelivered()
		}
	}
	p.outbox.Release(pl.load)
	pl.recycle()
	if o != nil {
		o.parcel = nil
		o.end(cmp.Or(o.span.intact(), err))
		o.letGo()
	}
	p.unblock()
	return nil
}

// recycle ends a parcel that its receiver is not reading.
func (pl *parcel) recycle() {
	p := pl.peer
	pl.id, pl.op = 0, nil
	switch {
	case pl.staged == nil:
		pl.exposure.close()
		pl.peer = nil
		p.node.spareParcels.Put(pl)
	case p.err == nil && len(p.spares) < maxSpareParcels:
		pl.idleAt = p.node.clock()
		p.spares = append(p.spares, pl)
		p.stir()
	default:
		go pl.discard(p.node, risk{})
	}
}

func (p *Peer) trimParcels() {
	p.spares = slices.DeleteFunc(p.spares, func(pl *parcel) bool {
		idle := p.node.clock()-pl.idleAt >= trimEvery
		if idle {
			go pl.discard(p.node, risk{})
		}
		return idle
	})
}

// discard closes the keys, and frees staged memory as far as the risk allows.
func (pl *parcel) discard(n *Node, r risk) {
	pl.exposure.close()
	if pl.staged == nil {
		return
	}
	if len(r.suspects) == 0 {
		pl.staged.Close()
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.quarantine.add(&quarantined{risk: &r, size: len(pl.staged.Data), discard: pl.staged.Discard, free: pl.staged.Close})
}

// holdsAcceptedParcel reports whether a message that Send accepted is unread.
func (p *Peer) holdsAcceptedParcel() bool {
	for _, pl := range p.parcels {
		if pl.staged != nil {
			return true
		}
	}
	return false
}

// takeParcels returns what frees the parcels of a peer that has ended. The
// result must be called without Node.mu.
func (p *Peer) takeParcels(h hazard) func() {
	n, unread, spares := p.node, p.parcels, p.spares
	p.parcels, p.spares = nil, nil
	var r risk
	if len(unread) > 0 {
		r.add(p, h)
	}
	return func() {
		for _, pl := range spares {
			pl.discard(n, risk{})
		}
		for _, pl := range unread {
			pl.discard(n, r)
			if o := pl.op; o != nil {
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
