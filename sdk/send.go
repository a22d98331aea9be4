package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Send sends a message of any size. Messages with one tag arrive in the order
// that they were sent in.
//
// nil means that the message is accepted: it will arrive unless the peer is lost
// first. Shutdown waits for it, and Close gives it a second. An error means that it was
// not sent. Send waits while the peer holds as many unreceived messages as its credit
// allows, and while 256 MiB of copies of large ones wait here for that peer.
//
// A small message, which means at least up to 16 KiB on every provider, travels at
// once. A large one stays here until a receive matches, so Shutdown waits for that.
// The payload is copied, a large one whole. To send without a copy, use [Peer.SendSpan].
func (p *Peer) Send(ctx context.Context, tag Tag, payload []byte) error {
	n := p.node
	if len(payload) <= p.transport.traits.Eager && n.options.observer == nil && ctx.Err() == nil {
		n.mu.Lock()
		sent := p.sendNow(tag, payload)
		n.mu.Unlock()
		if sent {
			n.flush()
			return nil
		}
	}
	return p.SendSpan(ctx, tag, Bytes(payload))
}

// SendSpan is like [Peer.Send], but a large message in a region is not copied:
// the peer reads it from there. SendSpan then returns only once the peer has
// received it, so two sides must not both wait in it. If it fails with
// [ErrOutcomeUnknown], the message arrives whole or not at all.
func (p *Peer) SendSpan(ctx context.Context, tag Tag, payload Span) error {
	spec := p.SendOp(0, tag, payload)
	return p.node.do(ctx, &spec, nil).Err
}

// SendOp describes [Peer.SendSpan] for a [Queue].
func (p *Peer) SendOp(id OpID, tag Tag, payload Span) Op {
	return Op{kind: OpSend, id: id, node: p.node, peer: p, span: payload, tag: tag}
}

// All that follows needs Node.mu.

// sendNow sends a small message without making an op, if nothing is in its way.
func (p *Peer) sendNow(tag Tag, payload []byte) bool {
	if p.leaving || p.isForeign || p.lossCause != nil || p.err != nil || len(payload) > p.transport.traits.Eager || !p.outbox.Spend(credit.Load{Held: len(payload)}) {
		return false
	}
	if p.frameMessage(tag, 0, payload); p.lossCause != nil {
		return false // there was no memory for it, and the peer is about to end
	}
	p.node.count(p, OpSend, len(payload), nil)
	return true
}

// largeLoad returns what a large message weighs, in either direction.
func (p *Peer) largeLoad(size int) credit.Load {
	if p.terms.Features.Has(wire.FreeAnnouncements) {
		return credit.Load{Kept: size}
	}
	return credit.Load{Held: size}
}

func (o *op) startSend() {
	outbox, load := &o.peer.outbox, credit.Load{Held: o.total}
	if rs := o.rendezvous; rs != nil {
		if rs.load = o.peer.largeLoad(o.total); rs.copy == nil {
			rs.load.Kept = 0 // there is no copy
		}
		load = rs.load
	}
	if outbox.Spend(load) {
		o.transmit(nil)
	} else if want, ok := outbox.Pass(matching.Tag(o.tag), load); ok {
		o.transmit(&want)
	} else {
		outbox.Block(&o.blocked, matching.Tag(o.tag), load)
	}
}

// transmit frames a message that is paid for, or that want lets pass.
func (o *op) transmit(want *matching.Pattern) {
	p := o.peer
	var flags wire.FrameFlags
	if want != nil {
		flags = wire.Passed
	}
	if o.rendezvous == nil {
		p.frameMessage(o.tag, flags, o.span.data)
	} else if p.lossCause == nil {
		o.rendezvous.announce(o, flags)
	}
	if want != nil {
		p.frameWant(wire.Spent, *want)
	}
	// A peer about to end fails the op then; a message read in place ends on release.
	if p.lossCause == nil && o.rendezvous == nil {
		o.end(nil)
	}
}

// unblock sends the blocked messages that there is credit for.
func (p *Peer) unblock() {
	for p.err == nil {
		next := p.outbox.Next()
		if next == nil {
			return
		}
		next.Value.transmit(nil)
	}
}

func (p *Peer) frameWant(typ wire.FrameType, want matching.Pattern) {
	var mask [8]byte
	p.frame(typ, 0, uint64(want.Tag), wire.AppendMask(mask[:0], uint64(want.Mask)))
}

func (p *Peer) receiveWant(f *wire.Frame) error {
	mask, err := wire.ParseMask(f.Body)
	if err != nil {
		return err
	}
	want := matching.NewPattern(matching.AnySource, matching.Tag(f.Word), matching.Tag(mask))
	switch f.Type {
	case wire.Unwant:
		p.outbox.Retract(want)
	case wire.Spent:
		if p.inbox.Forget(want) && p.wants(want) {
			p.want(want)
		}
	default:
		blocked, err := p.outbox.Want(want)
		if blocked == nil {
			return err
		}
		blocked.Value.transmit(&want)
		p.unblock()
	}
	return nil
}
