package sdk

import "context"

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

	pooled *heapBuffer
	lease  uint32
}

// Release returns the buffer of a message from RecvPooled, after which Data must
// not be used. It is optional, and does nothing a second time or for another message.
func (m Message) Release() {
	if m.pooled != nil && m.pooled.lease.CompareAndSwap(m.lease, m.lease+1) {
		m.pooled.recycle()
	}
}

// Recv waits for the peer's oldest message with this tag, and stores it in buf.
// If it is longer than buf, Recv returns it with a [*TruncatedError].
//
// A receive that fails in any other way takes no message, though it may have
// changed buf. Small messages that arrived before the peer was lost can still be
// received, up to the first large one with their tag, which is lost with it.
func (p *Peer) Recv(ctx context.Context, tag Tag, buf []byte, options ...RecvOption) (Message, error) {
	return p.node.recv(ctx, p, tag, Bytes(buf), false, options)
}

// RecvSpan is like [Peer.Recv], but a large message lands in a region with no copy.
func (p *Peer) RecvSpan(ctx context.Context, tag Tag, buf Span, options ...RecvOption) (Message, error) {
	return p.node.recv(ctx, p, tag, buf, false, options)
}

// RecvPooled is like [Peer.Recv], for a message of unknown size: its Data comes
// from a pool, to which [Message.Release] returns it.
func (p *Peer) RecvPooled(ctx context.Context, tag Tag, options ...RecvOption) (Message, error) {
	return p.node.recv(ctx, p, tag, Span{}, true, options)
}

// RecvOp describes [Peer.RecvSpan] for a [Queue].
func (p *Peer) RecvOp(id OpID, tag Tag, buf Span, options ...RecvOption) Op {
	return Op{kind: OpRecv, id: id, node: p.node, peer: p, span: buf, tag: tag, ignored: ignoredBits(options)}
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
func (n *Node) RecvOp(id OpID, tag Tag, buf Span, options ...RecvOption) Op {
	return Op{kind: OpRecv, id: id, node: n, span: buf, tag: tag, ignored: ignoredBits(options)}
}

func ignoredBits(options []RecvOption) (ignored Tag) {
	for _, o := range options {
		ignored |= o.ignored
	}
	return ignored
}

func (n *Node) recv(ctx context.Context, from *Peer, tag Tag, buf Span, pooled bool, options []RecvOption) (Message, error) {
	spec := Op{kind: OpRecv, node: n, peer: from, span: buf, tag: tag, ignored: ignoredBits(options), pooled: pooled}
	r := n.do(ctx, &spec, nil)
	return r.Message, r.Err
}
