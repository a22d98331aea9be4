package sdk

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/engine"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// OpKind is a kind of operation.
type OpKind uint8

// The kinds of operation.
const (
	OpSend   = OpKind(op.Send)
	OpRecv   = OpKind(op.Recv)
	OpRead   = OpKind(op.Read)
	OpWrite  = OpKind(op.Write)
	OpAtomic = OpKind(op.Atomic)
	OpFlush  = OpKind(op.Flush)
)

var opNames = [...]string{"operation", "send", "recv", "read", "write", "atomic", "flush"}

// String returns "send", "recv", "read", "write", "atomic" or "flush".
func (k OpKind) String() string {
	if int(k) >= len(opNames) {
		k = 0
	}
	return opNames[k]
}

// OpID is the application's name for an operation on a [Queue].
type OpID uint64

// Op describes an operation for [Queue.Submit]. The methods that end in Op make
// one; it does nothing until it is submitted, and may be submitted again.
type Op struct {
	parts []Part // not nil if it has them
	op    engine.Op
}

// op returns the start of a description.
func (p *Peer) op(kind op.Kind, id OpID, local Span) (o Op) {
	o.op.Kind, o.op.ID, o.op.Node, o.op.Peer, o.op.Local, o.op.Fault = kind, op.ID(id), &p.node.engine, p.peer, local.segment, local.fault
	o.op.After = local.after
	return o
}

// Completion is the result of an [Op].
type Completion struct {
	// ID and Kind are the operation's.
	ID   OpID
	Kind OpKind
	// Err is what the blocking call would have returned.
	Err error
	// N is the number of bytes that moved.
	N int
	// CRC is that of the local buffer, if an option asked for one.
	CRC CRC
	// Old is the value that an atomic found in its word.
	Old uint64
	// Message is what a receive got.
	Message Message

	took time.Duration // if there is an observer
}

// fill sets a completion from the engine's result.
func (c *Completion) fill(r *op.Result) {
	// Field by field, since a literal would be built on the stack and then copied.
	c.ID, c.Kind, c.N, c.CRC, c.Old, c.took = OpID(r.ID), OpKind(r.Kind), r.N, CRC(r.CRC), r.Value, r.Took
	if c.Message.fill(r); r.Err == nil {
		c.Err = nil
	} else {
		c.Err = errorOf(r)
	}
}

// do runs an operation for a blocking call.
func (n *Node) do(ctx context.Context, o *Op, r *op.Result) (err error) {
	if o.op.Remote != nil && o.op.Plain() && o.parts == nil && ctx.Err() == nil {
		var done bool
		if r.Value, done = n.engine.TryDirect(&o.op.Spec); done {
			return nil
		}
	}
	parts := n.listParts(o)
	n.engine.Do(ctx, &o.op, parts.forEngine(), r)
	if parts.recycle(); r.Err != nil {
		err = errorOf(r)
	}
	if n.observe != nil {
		n.observe(r.Kind, r.N, r.Took, err)
	}
	return err
}

// run is do for a call that returns only an error.
func (n *Node) run(ctx context.Context, o Op) error {
	var r op.Result
	return n.do(ctx, &o, &r)
}
