package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Message describes a message that was received.
type Message struct {
	// From is the sender.
	From *Peer
	// Tag is the tag that it was sent with.
	Tag Tag
	// N is its true length, even if the buffer was shorter.
	N int
	// Data is the part of the receive buffer that holds it.
	Data []byte

	loan memory.Loan
}

func (m *Message) fill(r *op.Result) {
	if r.Matched {
		m.From, m.Tag, m.N, m.Data, m.loan = peerOf(r.Owner), Tag(r.Tag), r.Size, r.Data, r.Loan
	} else {
		*m = Message{}
	}
}

// Release returns the buffer of a message from RecvPooled, after which Data must
// not be used. It is optional, and does nothing a second time or for another message.
func (m Message) Release() { m.loan.Return() }

// RecvOption changes which messages a receive matches.
type RecvOption struct{ ignored Tag }

// Mask makes a receive compare only the bits of the tag that are set in mask.
// Mask(0) matches every tag. Of one sender's messages it takes the oldest that matches.
func Mask(mask Tag) RecvOption { return RecvOption{^mask} }

// Recv waits for the peer's oldest message with this tag, and stores it in buf.
// If it is longer than buf, Recv returns it with a [*TruncatedError].
//
// A receive that fails in any other way takes no message, though it may have
// changed buf. Small messages that arrived before the peer was lost can still be
// received, up to the first large one with their tag, which is lost with it.
func (p *Peer) Recv(ctx context.Context, tag Tag, buf []byte, options ...RecvOption) (m Message, err error) {
	spec := message.RecvSpec{Tag: matching.Tag(tag), Ignored: ignoredBits(options), Local: memory.OnHeap(buf)}
	if received, err := p.tryRecv(ctx, &spec, &m); received {
		return m, err
	}
	return p.node.recv(ctx, p, tag, Bytes(buf), false, options)
}

// RecvSpan is like [Peer.Recv], but a large message lands in a region with no copy.
func (p *Peer) RecvSpan(ctx context.Context, tag Tag, buf Span, options ...RecvOption) (Message, error) {
	if buf.segment.Kind() == memory.Heap && buf.fault == nil && buf.after == nil {
		return p.Recv(ctx, tag, buf.segment.Bytes(), options...)
	}
	return p.node.recv(ctx, p, tag, buf, false, options)
}

// RecvPooled is like [Peer.Recv], for a message of unknown size: its Data comes
// from a pool, to which [Message.Release] returns it.
func (p *Peer) RecvPooled(ctx context.Context, tag Tag, options ...RecvOption) (m Message, err error) {
	spec := message.RecvSpec{Tag: matching.Tag(tag), Ignored: ignoredBits(options), Pooled: true}
	if received, err := p.tryRecv(ctx, &spec, &m); received {
		return m, err
	}
	return p.node.recv(ctx, p, tag, Span{}, true, options)
}

// RecvOp describes [Peer.RecvSpan] for a [Queue].
func (p *Peer) RecvOp(id OpID, tag Tag, buf Span, options ...RecvOption) Op {
	o := p.node.RecvOp(id, tag, buf, options...)
	o.op.Peer = p.peer
	return o
}

// Recv is like [Peer.Recv], but takes a message from any peer. It goes on
// waiting when a peer is lost.
func (n *Node) Recv(ctx context.Context, tag Tag, buf []byte, options ...RecvOption) (Message, error) {
	return n.recv(ctx, nil, tag, Bytes(buf), false, options)
}

// RecvSpan is like [Peer.RecvSpan], but takes a message from any peer. It fails
// if a sender is lost while its message is landing, since that may go on.
func (n *Node) RecvSpan(ctx context.Context, tag Tag, buf Span, options ...RecvOption) (Message, error) {
	return n.recv(ctx, nil, tag, buf, false, options)
}

// RecvPooled is like [Peer.RecvPooled], but takes a message from any peer.
func (n *Node) RecvPooled(ctx context.Context, tag Tag, options ...RecvOption) (Message, error) {
	return n.recv(ctx, nil, tag, Span{}, true, options)
}

// RecvOp describes [Node.RecvSpan] for a [Queue].
func (n *Node) RecvOp(id OpID, tag Tag, buf Span, options ...RecvOption) (o Op) {
	o.op.Kind, o.op.ID, o.op.Node, o.op.Local, o.op.Fault = op.Recv, op.ID(id), &n.engine, buf.segment, buf.fault
	o.op.Tag, o.op.Ignored, o.op.After = matching.Tag(tag), ignoredBits(options), buf.after
	return o
}

func ignoredBits(options []RecvOption) (ignored matching.Tag) {
	for _, o := range options {
		ignored |= matching.Tag(o.ignored)
	}
	return ignored
}

// tryRecv takes a small message at once if it can, and reports whether it did.
func (p *Peer) tryRecv(ctx context.Context, spec *message.RecvSpec, m *Message) (received bool, err error) {
	var r op.Result
	if received = ctx.Err() == nil && p.node.engine.TryRecv(p.peer, spec, &r); received {
		if m.fill(&r); r.Err != nil {
			err = errorOf(&r)
		}
	}
	return received, err
}

func (n *Node) recv(ctx context.Context, from *Peer, tag Tag, buf Span, pooled bool, options []RecvOption) (m Message, err error) {
	var r op.Result
	o := n.RecvOp(0, tag, buf, options...)
	if o.op.Pooled = pooled; from != nil {
		o.op.Peer = from.peer
	}
	err = n.do(ctx, &o, &r)
	m.fill(&r)
	return m, err
}
