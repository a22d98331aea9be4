package message

import (
	"context"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// SendSpec describes a send that has been prepared.
type SendSpec struct {
	Tag   matching.Tag
	Local memory.Segment
	// Rendezvous is set if it is large.
	Rendezvous *Rendezvous
}

// send is one that has had to wait: for credit, or for the peer to read it in place.
type send struct {
	op.Op
	channel    *Channel
	tag        matching.Tag
	rendezvous *Rendezvous
	blocked    credit.Blocked[*send]
	wasBlocked bool
}

var sends = sync.Pool{New: func() any {
	s := new(send)
	s.Init(s)
	s.blocked.Value = s
	return s
}}

// Quick reports whether a message needs no Prepare. It needs no lock.
func (c *Channel) Quick(local memory.Segment) bool {
	return local.Len() <= c.Traits.Eager && !local.Slow()
}

// Prepare copies or registers what a message needs. The caller holds no lock.
func (c *Channel) Prepare(ctx context.Context, s *SendSpec) (err error) {
	if size := s.Local.Len(); size > c.Traits.Eager {
		s.Rendezvous, err = c.pack(ctx, s.Local)
	} else if !c.Quick(s.Local) {
		copied := make([]byte, size)
		s.Local, err = memory.OnHeap(copied), s.Local.Load(copied)
	}
	return err
}

// TrySend sends a message that is Quick without making an operation, if nothing is in its way.
// alone says that no other is about to follow it.
func (c *Channel) TrySend(tag matching.Tag, payload []byte, alone bool) bool {
	s := c.Session
	if !s.Working() || !c.outbox.Spend(credit.Load{Held: len(payload)}) {
		return false
	}
	if alone && s.InjectMessage(tag, payload) || s.AppendMessage(tag, payload) {
		return true
	}
	s.FrameMessage(tag, 0, payload)
	return !s.Doomed()
}

// trySpan is TrySend for memory that may be a region's.
func (c *Channel) trySpan(spec *SendSpec, alone bool) bool {
	if region := spec.Local.Region(); region != nil {
		if !region.Lease() {
			return false
		}
		defer region.EndLease()
	}
	return c.TrySend(spec.Tag, spec.Local.Leased(), alone)
}

// Send starts one that is prepared.
func (c *Channel) Send(spec *SendSpec, caller *op.Caller) {
	if spec.Rendezvous == nil && c.trySpan(spec, caller.Waiter != nil) {
		c.Deliver(caller, &op.Result{Kind: op.Send, N: spec.Local.Len()})
		return
	}
	s := sends.Get().(*send)
	s.channel, s.tag, s.rendezvous, s.Total = c, spec.Tag, spec.Rendezvous, spec.Local.Len()
	if s.Admit(&c.Owner, op.Send, caller, spec.Local, c.Refusal()) {
		s.Start()
	}
}

// Start implements [op.Behaviour].
func (s *send) Start() {
	outbox, load := &s.channel.outbox, credit.Load{Held: s.Total}
	if rs := s.rendezvous; rs != nil {
		if rs.load = s.channel.largeLoad(s.Total); rs.copy == nil {
			rs.load.Kept = 0 // there is no copy
		}
		load = rs.load
	}
	if outbox.Spend(load) {
		s.transmit(nil)
	} else if want, ok := outbox.Pass(s.tag, load); ok {
		s.transmit(&want)
	} else {
		outbox.Block(&s.blocked, s.tag, load)
	}
}

// transmit frames a message that is paid for, or that want lets pass.
func (s *send) transmit(want *matching.Pattern) {
	c := s.channel
	var flags wire.FrameFlags
	if want != nil {
		flags = wire.Passed
	}
	if s.rendezvous == nil {
		c.FrameMessage(s.tag, flags, s.Local.Bytes())
	} else if !c.Doomed() {
		s.rendezvous.announce(s, flags)
	}
	if want != nil {
		c.frameWant(wire.Spent, *want)
	}
	// A peer about to end fails the op then; a message read in place ends on release.
	if !c.Doomed() && s.rendezvous == nil {
		s.End(nil)
	}
}

// Stop implements [op.Behaviour].
func (s *send) Stop(error) {
	if s.wasBlocked = s.blocked.Waiting(); s.wasBlocked {
		s.channel.outbox.Cancel(&s.blocked)
	}
	if s.rendezvous != nil {
		s.rendezvous.abandon()
	}
}

// Reported implements [op.Behaviour].
func (s *send) Reported() {
	if s.wasBlocked {
		s.channel.unblock()
	}
}

// Recycle implements [op.Behaviour].
func (s *send) Recycle() {
	s.channel, s.rendezvous = nil, nil
	sends.Put(s)
}

// unblock sends the blocked messages that there is credit for.
func (c *Channel) unblock() {
	for c.Err() == nil {
		next := c.outbox.Next()
		if next == nil {
			return
		}
		next.Value.transmit(nil)
	}
}

func (c *Channel) frameWant(typ wire.FrameType, want matching.Pattern) {
	var mask [8]byte
	c.Frame(typ, 0, uint64(want.Tag), wire.AppendMask(mask[:0], uint64(want.Mask)))
}

func (c *Channel) receiveWant(f *wire.Frame) error {
	mask, err := wire.ParseMask(f.Body)
	if err != nil {
		return err
	}
	want := matching.NewPattern(matching.AnySource, matching.Tag(f.Word), matching.Tag(mask))
	switch f.Type {
	case wire.Unwant:
		c.outbox.Retract(want)
	case wire.Spent:
		c.receiveSpent(want)
	default:
		blocked, err := c.outbox.Want(want)
		if blocked == nil {
			return err
		}
		blocked.Value.transmit(&want)
		c.unblock()
	}
	return nil
}
