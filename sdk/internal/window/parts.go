package window

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// maxParts bounds the memory, and the time under the lock, that one operation takes.
const maxParts = 1 << 16

// Parts is the stretches of a read or write that reaches many windows of one peer, or many local regions.
type Parts interface {
	Len() int
	// At fills in the Remote, Local and Offset of one. It fails if the application's span is not fit for s.Kind.
	At(i int, s *Spec) error
}

// CheckParts is [Spec.Check] for those. It needs no lock.
func (rs *Remotes) CheckParts(kind op.Kind, parts Parts, extras *Extras, part *Spec) (total int, err error) {
	if parts.Len() > maxParts {
		return 0, op.Invalid(fmt.Sprintf("%d parts; the limit is %d", parts.Len(), maxParts))
	}
	*part = Spec{Kind: kind}
	for i := range parts.Len() {
		size := 0
		if err = parts.At(i, part); part.Remote == nil || part.Remote.Peer != rs {
			err = op.Invalid("its window is nil, or another peer's")
		} else if err == nil {
			size, err = part.Check()
		}
		if err == nil && size > math.MaxInt-total {
			err = op.ErrOutOfRange
		}
		if err != nil {
			return 0, fmt.Errorf("part %d: %w", i, err)
		}
		total += size
	}
	return total, extras.check(kind, rs)
}

// compound has an access for each of its parts, so that each holds its own window and
// region like any other. Those that are to notify wait until every part has landed.
type compound struct {
	op.Op
	peer    *Remotes
	extras  Extras
	parts   list.List[*access] // that have not ended
	awaited int                // that have yet to land
}

// BeginParts is Begin for what CheckParts has passed. part is room to work in. It may let go of the lock meanwhile.
func (rs *Remotes) BeginParts(ctx context.Context, kind op.Kind, parts Parts, extras *Extras, part *Spec, total int, caller *op.Caller) {
	c, refusal := rs.spareCompounds.Get(), rs.Refusal()
	if c == nil {
		c = &compound{peer: rs}
		c.Init(c)
	}
	*part = Spec{Kind: kind}
	for i := 0; i < parts.Len() && refusal == nil; i++ {
		err := cmp.Or(parts.At(i, part), part.Remote.refusal())
		if region := part.Local.Region(); region != nil && region.Closed() {
			err = op.ErrRegionClosed
		}
		if err != nil {
			refusal = fmt.Errorf("part %d: %w", i, err)
		}
	}
	c.extras, c.Total, c.StoreCRC = *extras, total, extras.StoreCRC
	if !c.Admit(&rs.Owner, kind, caller, memory.Segment{}, refusal) {
		return
	}
	c.Hold()
	c.awaited = parts.Len() + 1 // so that it cannot end while parts have yet to begin
	rs.serial++
	copied := 0
	for i, serial, following := 0, rs.serial, total; i < parts.Len() && !c.Ended(); i++ {
		_ = parts.At(i, part) // a file that has shrunk since fails its transfer
		part.Extras = Extras{Set: extras.Set & Sum}
		if extras.Set&Notify != 0 && part.Remote.notifier != serial {
			part.Remote.notifier, part.Extras.Set, part.Extras.Notice = serial, part.Extras.Set|Notify, extras.Notice
		}
		if following -= part.Local.Len(); extras.Set == 0 && c.copyPart(ctx, part, &copied) {
			continue
		}
		c.Hold()
		if a := rs.admit(part, part.Local.Len(), &op.Caller{ID: op.ID(i), Parent: c}); a != nil {
			a.whole, a.Following, a.Notifies = c, following, extras.Set&Notify != 0
			c.parts.PushBack(&a.part)
			a.Begin()
		}
	}
	c.awaited--
	c.review()
	c.LetGo()
}

// copyPart does a small part in a mapped window on the spot, and reports whether it did. copied counts toward a break for the lock.
func (c *compound) copyPart(ctx context.Context, part *Spec, copied *int) (done bool) {
	if part.Remote.Mapped() && part.Small() {
		_, done = part.AtOnce()
	}
	if !done {
		return false
	}
	c.Affect(op.Partial)
	c.awaited--
	if *copied += part.Local.Len() + minCost; *copied >= maxBurst {
		*copied = 0
		c.peer.Unlock()
		if c.peer.Lock(); ctx.Err() != nil {
			c.End(ctx.Err())
		}
	}
	return true
}

// partLanded follows the last byte of a part.
func (c *compound) partLanded(part *access) {
	c.CRC ^= part.CRC
	c.Affect(part.Effect)
	if c.awaited--; part.extras.Set&Notify != 0 {
		c.review()
	} else {
		part.End(nil)
	}
}

// PartEnded implements [op.Parent].
func (c *compound) PartEnded(part *op.Op, err error) {
	if c.Affect(part.Effect); err != nil && !c.Ended() {
		c.End(fmt.Errorf("part %d: %w", part.Caller.ID, err))
	}
	running := !c.Ended()
	if c.LetGo(); running {
		c.review()
	}
}

// review moves on once every part has landed, and again once every window is notified.
func (c *compound) review() {
	switch {
	case c.Ended() || c.awaited > 0:
	case failsChecksum(&c.Op, &c.extras):
	case c.parts.Len() == 0:
		c.End(nil)
	case c.extras.Set&Notify != 0:
		c.extras.Set &^= Notify
		for _, part := range c.parts.Values() {
			part.notify()
		}
	}
}

// Start implements [op.Behaviour]. Each part starts by itself.
func (*compound) Start() {}

// Stop implements [op.Behaviour]. It fails the newest first, so that no older one's end lets a newer one start.
func (c *compound) Stop(err error) {
	for c.parts.Len() > 0 {
		c.parts.Back().Value.End(err)
	}
}

// Recycle implements [op.Behaviour].
func (c *compound) Recycle() {
	c.extras = Extras{}
	c.peer.spareCompounds.Put(c)
}
