package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Tag labels a message, so that a receive can select it.
type Tag uint64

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
	if ctx.Err() == nil && p.node.engine.TrySend(p.peer, matching.Tag(tag), payload) {
		return nil
	}
	return p.SendSpan(ctx, tag, Bytes(payload))
}

// SendSpan is like [Peer.Send], but a large message in a region is not copied:
// the peer reads it from there. SendSpan then returns only once the peer has
// received it, so two sides must not both wait in it. If it fails with
// [ErrOutcomeUnknown], the message arrives whole or not at all.
func (p *Peer) SendSpan(ctx context.Context, tag Tag, payload Span) error {
	return p.node.run(ctx, p.SendOp(0, tag, payload))
}

// SendOp describes [Peer.SendSpan] for a [Queue].
func (p *Peer) SendOp(id OpID, tag Tag, payload Span) Op {
	o := p.op(op.Send, id, payload)
	o.op.Tag = matching.Tag(tag)
	return o
}
