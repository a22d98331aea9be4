package sdk

import (
	"context"
	"fmt"
	"math"
	"slices"
)

// maxParts bounds the memory, and the time under the lock, that one operation takes.
const maxParts = 1 << 16

// Part is one stretch of a read or write that reaches many windows of one peer, or
// many local regions.
type Part struct {
	// Local is its memory here, and gives its length.
	Local Span
	// Remote is its window, and Offset its place in that.
	Remote *Remote
	Offset int64
}

// ReadParts fills each part's span from its window, as one operation of up to 65,536
// parts. Every range is checked before any byte moves, and the first part that fails
// ends the others. A CRC covers the parts in order.
func (p *Peer) ReadParts(ctx context.Context, parts []Part, options ...TransferOption) error {
	spec := p.ReadPartsOp(0, parts, options...)
	return p.node.do(ctx, &spec, nil).Err
}

// WriteParts stores each part's span in its window, as [Peer.ReadParts] reads. With
// [Notify], each of those windows counts one notice, when all the parts have landed.
func (p *Peer) WriteParts(ctx context.Context, parts []Part, options ...TransferOption) error {
	spec := p.WritePartsOp(0, parts, options...)
	return p.node.do(ctx, &spec, nil).Err
}

// ReadPartsOp describes [Peer.ReadParts] for a [Queue]. The list must not change
// until it is submitted.
func (p *Peer) ReadPartsOp(id OpID, parts []Part, options ...TransferOption) Op {
	return Op{kind: OpRead, id: id, node: p.node, peer: p, parts: parts, compound: true, extras: combine(options)}
}

// WritePartsOp describes [Peer.WriteParts] for a [Queue]. The list must not change
// until it is submitted.
func (p *Peer) WritePartsOp(id OpID, parts []Part, options ...TransferOption) Op {
	return Op{kind: OpWrite, id: id, node: p.node, peer: p, parts: parts, compound: true, extras: combine(options)}
}

// part describes the transfer that moves one part of a compound operation.
func (o *Op) part(part *Part) Op {
	return Op{
		kind: o.kind, node: o.node, peer: o.peer, remote: part.Remote, span: part.Local, offset: part.Offset,
		extras: TransferOption{sum: o.extras.sum},
	}
}

// checkParts is checkTransfer for a compound operation.
func (o *Op) checkParts() (total int, err error) {
	if len(o.parts) > maxParts {
		return 0, invalid(fmt.Sprintf("%d parts; the limit is %d", len(o.parts), maxParts))
	}
	for i := range o.parts {
		part, size := o.part(&o.parts[i]), 0
		if part.remote == nil || part.remote.peer != o.peer {
			err = invalid("its window is nil, or another peer's")
		} else if err = part.span.check(o.node, o.kind == OpRead); err == nil {
			size, err = part.checkTransfer()
		}
		if err == nil && size > math.MaxInt-total {
			err = ErrOutOfRange
		}
		if err != nil {
			return 0, fmt.Errorf("part %d: %w", i, err)
		}
		total += size
	}
	return total, o.checkOptions()
}

// A compound op has an op for each of its parts, so that each holds its own window and
// region like any other. Those that are to notify wait until every part has landed.
// All that follows needs Node.mu.

func (o *op) startParts() {
	for i := range o.parts {
		part := o.part(&o.parts[i])
		if err := part.withdrawn(); err != nil {
			o.end(fmt.Errorf("part %d: %w", i, err))
			return
		}
	}
	o.live++
	o.awaited = len(o.parts) + 1 // so that it cannot end while parts have yet to begin
	for i, following := 0, o.total; i < len(o.parts) && !o.ended; i++ {
		spec := o.part(&o.parts[i])
		if o.extras.notify && spec.remote.notifier != o.serial {
			spec.remote.notifier = o.serial
			spec.extras.notify, spec.extras.notice = true, o.extras.notice
		}
		following -= len(spec.span.data)
		part := o.node.newOp(&spec)
		o.node.stats.Operations-- // the whole counts as one
		part.parent, part.id, part.following = o, OpID(i), following
		o.children.PushBack(&part.batch)
		o.live++
		part.begin(&prepared{total: len(spec.span.data)})
	}
	o.parts = nil
	o.awaited--
	o.reviewParts()
	o.letGo()
}

// partLanded follows the last byte of a part.
func (o *op) partLanded(part *op) {
	o.crc ^= part.crc
	o.posted = o.posted || part.posted
	if o.awaited--; part.extras.notify {
		o.reviewParts()
	} else {
		part.end(nil)
	}
}

// partEnded takes the result of a part, which held the op until now.
func (o *op) partEnded(part *op, err error) {
	if o.posted = o.posted || part.posted; err == nil {
		o.reviewParts()
	} else if !o.ended {
		o.end(fmt.Errorf("part %d: %w", part.id, err))
	}
	o.letGo()
}

// reviewParts moves on once every part has landed, and again once every window is notified.
func (o *op) reviewParts() {
	switch {
	case o.ended || o.awaited > 0:
	case o.failsChecksum():
	case o.children.Len() == 0:
		o.end(nil)
	case o.extras.notify:
		o.extras.notify = false
		for _, part := range o.children.Values() {
			part.notify()
		}
	}
}

// endParts fails the newest first, so that no older one's end lets a newer one start.
func (o *op) endParts(err error) {
	for _, part := range slices.Backward(o.children.Values()) {
		if part.parent == o {
			part.end(err)
		}
	}
}
