package message

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/sched"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	// maxSpares bounds the rendezvous sends with a copy that a peer keeps for reuse.
	maxSpares = 16
	// SpareLife is how long spare memory stays unused before it is given back.
	SpareLife = 2 * time.Second
)

// Rendezvous is a large message that waits at its sender to be read, under keys
// that only its receiver learns.
//
// One of a plain slice has a copy, in memory of its own. That is reused, keys and all, but only
// for the same peer, who can therefore see nothing but what it was sent.
type Rendezvous struct {
	channel  *Channel
	exposure rma.Exposure
	grants   []wire.Grant
	copy     *memory.Mapping
	region   *memory.Region // which it leases while it has keys there
	id       wire.MessageID // zero until it is announced
	send     *send          // that it holds, if it is read in place
	load     credit.Load
	idleAt   time.Duration
}

// pack makes the rendezvous send for a large message. The caller holds no lock: it copies and registers.
func (c *Channel) pack(ctx context.Context, local memory.Segment) (*Rendezvous, error) {
	size, region := local.Len(), local.Region()
	if size > wire.MaxMessage {
		return nil, fmt.Errorf("%w: a message of %d bytes; the limit is %d", op.ErrOutOfRange, size, wire.MaxMessage)
	}
	c.Lock()
	rs, links, err := c.spareFor(local), rma.LinksFor(c.Session, local), c.Refusal()
	var held wire.LinkSet
	if rs.copy != nil {
		held = wire.Granted(rs.grants)
	}
	links, keyless := c.LinksNeeded(links, held, size, region == nil), c.Keyless(local)
	c.Unlock()
	if err == nil && region != nil {
		if err = op.ErrRegionClosed; region.Lease() {
			rs.region, err = region, nil
		}
	}
	if err == nil && rs.copy == nil {
		if rs.exposure.Memory, rs.exposure.Access = local, device.RemoteRead; region == nil {
			if rs.copy, err = memory.Map(copySize(size)); err == nil {
				rs.exposure.Memory = memory.OnHeap(rs.copy.Data)
			}
		}
		rs.grants = rs.grants[:0]
	}
	if err == nil && !keyless && (len(rs.grants) == 0 || links&^wire.Granted(rs.grants) != 0) { // a link may have come back since a spare was made
		rs.grants, err = rs.exposure.Grant(rs.grants[:0], c.Session, links)
	}
	for at := 0; err == nil && rs.copy != nil && at < size; at += rma.MaxChunk {
		err = cmp.Or(local.Slice(at, min(rma.MaxChunk, size-at)).Load(rs.copy.Data[at:]), ctx.Err())
	}
	if err = cmp.Or(err, ctx.Err()); err == nil {
		return rs, nil
	}
	rs.discardSoon()
	return nil, err
}

// copySize rounds up to an eighth of the next power of two, so that messages
// of about one size share rendezvous sends.
func copySize(size int) int {
	step := 1 << max(bits.Len(uint(size-1))-3, 12)
	return (size + step - 1) &^ (step - 1)
}

// spareFor returns one whose copy has room, or a blank one.
func (c *Channel) spareFor(local memory.Segment) *Rendezvous {
	for i, size := len(c.spares)-1, local.Len(); i >= 0 && local.Region() == nil; i-- {
		if rs := c.spares[i]; size <= len(rs.copy.Data) && size >= len(rs.copy.Data)/8 {
			c.spares = slices.Delete(c.spares, i, i+1)
			return rs
		}
	}
	if rs := c.blanks.Get(); rs != nil {
		return rs
	}
	return &Rendezvous{channel: c}
}

func (rs *Rendezvous) announce(s *send, flags wire.FrameFlags) {
	c := rs.channel
	if c.rendezvous == nil {
		c.rendezvous = make(map[wire.MessageID]*Rendezvous)
	}
	c.lastID++
	if rs.id, c.rendezvous[c.lastID] = c.lastID, rs; len(rs.grants) == 0 {
		flags |= c.KeylessFlags(s.Local)
	}
	var body [wire.MaxControlBody]byte
	c.Frame(wire.Announce, flags, uint64(s.tag), (&wire.Announcement{ID: rs.id, Size: s.Total, Grants: rs.grants}).Append(body[:0]))
	if rs.copy != nil {
		s.rendezvous = nil
		return
	}
	rs.send = s
	s.Affect(op.Partial)
	s.Hold()
	rs.endLease() // the send has one
}

func (rs *Rendezvous) endLease() {
	if rs.region != nil {
		rs.region.EndLease()
		rs.region = nil
	}
}

// abandon follows the end of the send.
func (rs *Rendezvous) abandon() {
	if rs.id == 0 {
		rs.recycle()
	} else {
		rs.channel.Frame(wire.Withdraw, 0, uint64(rs.id), nil)
	}
}

func (c *Channel) receiveRelease(id wire.MessageID, received bool) error {
	rs := c.rendezvous[id]
	if rs == nil {
		return errors.New("it released a message that it was not sent")
	}
	delete(c.rendezvous, id)
	s := rs.send
	var err error
	if !received {
		if err = op.ErrPeerLeft; s == nil {
			c.lost()
		}
	}
	c.outbox.Release(rs.load)
	if rs.recycle(); s != nil {
		running := !s.Ended()
		s.rendezvous = nil
		if s.LetGo(); running {
			s.End(cmp.Or(s.Local.Intact(), err))
		}
	}
	c.unblock()
	return nil
}

// recycle ends a rendezvous send that its receiver is not reading.
func (rs *Rendezvous) recycle() {
	c := rs.channel
	rs.id, rs.send = 0, nil
	switch {
	case rs.copy == nil:
		rs.discard(memory.Risk{})
		c.blanks.Put(rs)
	case c.Err() == nil && len(c.spares) < maxSpares:
		rs.idleAt, c.spares = c.Common.Clock.Now(), append(c.spares, rs)
		c.NeedTick()
	default:
		rs.discardSoon()
	}
}

// discard closes the keys, and frees the copy as far as the risk allows. With a copy, it needs no lock.
func (rs *Rendezvous) discard(risk memory.Risk) {
	rs.exposure.Close()
	if rs.endLease(); rs.copy != nil {
		rs.channel.Common.Quarantine.Close(rs.copy, risk)
	}
}

// discardSoon does not wait for a copy to be unmapped.
func (rs *Rendezvous) discardSoon() {
	if rs.copy == nil {
		rs.discard(memory.Risk{})
	} else {
		rs.channel.Common.Scheduler.Go(func() { rs.discard(memory.Risk{}) })
	}
}

// TrimCopies gives back those that have lain idle, and returns when the next will have, or Forever.
func (c *Channel) TrimCopies(clock time.Duration) (next time.Duration) {
	next = sched.Forever
	c.spares = slices.DeleteFunc(c.spares, func(rs *Rendezvous) bool {
		idle := clock-rs.idleAt >= SpareLife
		if idle {
			rs.discardSoon()
		} else {
			next = min(next, rs.idleAt+SpareLife)
		}
		return idle
	})
	return next
}

// Trim drops the spare messages.
func (c *Channel) Trim() {
	if c.spare, c.blanks = (list.Spare[inbound]{}), (list.Spare[Rendezvous]{}); c.line.waiting.Len() == 0 {
		c.line = line{}
	}
}

// Unread returns the number of large messages that the peer has yet to release.
func (c *Channel) Unread() int { return len(c.rendezvous) }

// Undelivered reports whether a message that Send has accepted is still to arrive.
func (c *Channel) Undelivered() bool {
	for _, rs := range c.rendezvous {
		if rs.copy != nil {
			return true
		}
	}
	return c.OwesMessages()
}

// WithdrawAll asks the peer to give up the large messages, for a node that leaves.
func (c *Channel) WithdrawAll() {
	for _, id := range slices.Sorted(maps.Keys(c.rendezvous)) {
		c.Frame(wire.Withdraw, wire.Dropped, uint64(id), nil)
	}
}

// TakeRendezvous returns what frees the large messages for a peer that has ended, and whose
// links are closed. The result must be called with no lock held.
func (c *Channel) TakeRendezvous(h memory.Hazard) func() {
	unread, spares := slices.SortedFunc(maps.Values(c.rendezvous), func(a, b *Rendezvous) int { return cmp.Compare(a.id, b.id) }), c.spares
	c.rendezvous, c.spares = nil, nil
	var risk memory.Risk
	if len(unread) > 0 {
		risk.Add(&c.Fate, h)
	}
	return func() {
		for _, rs := range spares {
			rs.discard(memory.Risk{})
		}
		for _, rs := range unread {
			if rs.discard(risk); rs.send != nil {
				c.Lock()
				rs.send.Local.Region().Endanger(risk, h == memory.Active)
				rs.send.LetGo()
				c.Unlock()
			}
		}
	}
}
