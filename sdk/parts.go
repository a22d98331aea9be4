package sdk

import (
	"context"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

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
	return p.node.run(ctx, p.ReadPartsOp(0, parts, options...))
}

// WriteParts stores each part's span in its window, as [Peer.ReadParts] reads. With
// [Notify], each of those windows counts one notice, when all the parts have landed.
func (p *Peer) WriteParts(ctx context.Context, parts []Part, options ...TransferOption) error {
	return p.node.run(ctx, p.WritePartsOp(0, parts, options...))
}

// ReadPartsOp describes [Peer.ReadParts] for a [Queue]. The list must not change
// until it is submitted.
func (p *Peer) ReadPartsOp(id OpID, parts []Part, options ...TransferOption) Op {
	return p.partsOp(op.Read, id, parts, options)
}

// WritePartsOp describes [Peer.WriteParts] for a [Queue]. The list must not change
// until it is submitted.
func (p *Peer) WritePartsOp(id OpID, parts []Part, options ...TransferOption) Op {
	return p.partsOp(op.Write, id, parts, options)
}

func (p *Peer) partsOp(kind op.Kind, id OpID, parts []Part, options []TransferOption) Op {
	o := p.op(kind, id, Span{})
	if o.op.Extras, o.parts = combine(options), parts; parts == nil {
		o.parts = []Part{}
	}
	return o
}

// partList shows the engine an operation's parts while that starts. A nil one stands for none.
type partList struct {
	engine engine.Parts
	node   *Node
	parts  []Part
}

var partLists = sync.Pool{New: func() any {
	l := new(partList)
	l.engine.List = l
	return l
}}

func (n *Node) listParts(o *Op) *partList {
	if o.parts == nil {
		return nil
	}
	l := partLists.Get().(*partList)
	l.node, l.parts = n, o.parts
	for i := range o.parts {
		if span := &o.parts[i].Local; span.after != nil {
			l.engine.Waits = append(l.engine.Waits, engine.Wait{Local: span.segment, After: *span.after})
		}
	}
	return l
}

func (l *partList) forEngine() *engine.Parts {
	if l == nil {
		return nil
	}
	return &l.engine
}

func (l *partList) recycle() {
	if l != nil {
		*l = partList{engine: engine.Parts{List: l}}
		partLists.Put(l)
	}
}

func (l *partList) Len() int { return len(l.parts) }

func (l *partList) At(i int, s *window.Spec) error {
	part := &l.parts[i]
	if s.Remote, s.Local, s.Offset = nil, part.Local.segment, part.Offset; part.Remote != nil {
		s.Remote = part.Remote.remote
	}
	return l.node.engine.CheckSpan(s.Local, part.Local.fault, s.Kind == op.Read)
}
