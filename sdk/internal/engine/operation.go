package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/message"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// Overreach is a span that does not lie within a region of Size bytes.
type Overreach struct{ Offset, Length, Size int }

// Err returns the ErrOutOfRange.
func (o *Overreach) Err() error {
	return op.CheckRange("region", int64(o.Offset), int64(o.Length), int64(o.Size))
}

// CheckSpan fails unless the node can use a span. stores says that it is to be written.
func (n *Node) CheckSpan(s memory.Segment, fault *Overreach, stores bool) error {
	switch r := s.Region(); {
	case fault != nil:
		return fault.Err()
	case r == nil:
		return nil
	case !r.In(n.Quarantine):
		return op.Invalid("the region belongs to another node")
	case stores && !r.Writable():
		return fmt.Errorf("the region's memory is %w", op.ErrReadOnly)
	}
	return s.Intact()
}

// Op describes an operation.
type Op struct {
	// Spec has the Kind and the Local memory of every operation, and the rest of one on a window.
	window.Spec
	Fault *Overreach
	After *memory.After
	ID    op.ID
	Node  *Node
	// Peer is nil for a receive from any.
	Peer *peer.Peer

	Tag, Ignored matching.Tag
	Pooled       bool
}

// Plain reports whether its span is within its region, and has no stream or event to wait for.
func (o *Op) Plain() bool { return o.Fault == nil && o.After == nil }

// Parts is those of an operation that has them, and room to work on them in.
type Parts struct {
	List  window.Parts
	Waits []Wait
	room  window.Spec
}

// check fails an operation that can never start, and returns the bytes that one on a window moves.
func (n *Node) check(o *Op, parts *Parts) (total int, err error) {
	switch {
	case o.Node == nil:
		return 0, op.Invalid("it is the zero Op")
	case o.Node != n:
		return 0, op.Invalid("it belongs to another node")
	case parts != nil:
		return o.Peer.Remotes.CheckParts(o.Kind, parts.List, &o.Extras, &parts.room)
	}
	if err := n.CheckSpan(o.Local, o.Fault, o.Kind == op.Read || o.Kind == op.Recv); err != nil {
		return 0, err
	}
	if o.Remote != nil {
		return o.Check()
	}
	if o.Peer != nil && o.Peer.Foreign() {
		return 0, op.Unsupported("a peer that is not Weft takes only reads and writes")
	}
	return 0, nil
}

// hold keeps a peer's lock across the operations in a row that are that peer's.
type hold struct {
	owner  *op.Owner
	marked op.Rails
}

func (h *hold) take(owner *op.Owner) {
	if h.owner != owner {
		h.letGo()
		owner.Lock()
		h.owner = owner
	}
}

func (h *hold) letGo() {
	if h.owner != nil {
		marked, _ := h.owner.Release()
		h.owner, h.marked = nil, h.marked|marked
	}
}

// post lets go, and posts what has been queued.
func (h *hold) post(n *Node) {
	if h.letGo(); h.marked != 0 {
		n.Rails.Post(h.marked)
		h.marked = 0
	}
}

func (n *Node) ownerOf(o *Op) *op.Owner {
	if o.Node == n && o.Peer != nil {
		return &o.Peer.Owner
	}
	return &n.Matcher.Owner
}

// begin starts an operation, which will deliver exactly one result to its caller.
func (n *Node) begin(ctx context.Context, h *hold, o *Op, parts *Parts, caller *op.Caller) {
	total, err := n.check(o, parts)
	switch p := o.Peer; {
	case err != nil:
		n.refuse(h, o, caller, err)
	case o.After != nil || parts != nil && parts.Waits != nil:
		n.beginAfter(ctx, h, o, parts, total, caller)
	case parts != nil:
		h.take(&p.Owner)
		p.Remotes.BeginParts(ctx, o.Kind, parts.List, &o.Extras, &parts.room, total, caller)
	case o.Remote != nil:
		h.take(&p.Owner)
		if !o.Remote.Mapped() || !n.beginDirect(ctx, o, total, caller) {
			p.Remotes.Begin(&o.Spec, total, caller)
		}
	case o.Kind == op.Send:
		n.beginSend(ctx, h, o, caller)
	case p == nil:
		h.letGo()
		h.marked |= n.Matcher.Recv(&message.RecvSpec{Tag: o.Tag, Ignored: o.Ignored, Local: o.Local, Pooled: o.Pooled}, caller)
	default:
		h.take(&p.Owner)
		p.Messages.Recv(&message.RecvSpec{Tag: o.Tag, Ignored: o.Ignored, Local: o.Local, Pooled: o.Pooled}, caller)
	}
}

func (n *Node) refuse(h *hold, o *Op, caller *op.Caller, err error) {
	h.take(n.ownerOf(o))
	h.owner.Deliver(caller, &op.Result{Kind: o.Kind, Err: err})
}

func (n *Node) beginSend(ctx context.Context, h *hold, o *Op, caller *op.Caller) {
	c, spec := &o.Peer.Messages, message.SendSpec{Tag: o.Tag, Local: o.Local}
	if !c.Quick(o.Local) {
		h.post(n)
		if err := c.Prepare(ctx, &spec); err != nil {
			n.refuse(h, o, caller, err)
			return
		}
	}
	h.take(&c.Owner)
	c.Send(&spec, caller)
}

func (n *Node) began() time.Duration {
	if n.timed {
		return n.Scheduler.Now()
	}
	return 0
}

// Do runs an operation for a blocking call. parts is nil unless it has them.
func (n *Node) Do(ctx context.Context, o *Op, parts *Parts, result *op.Result) {
	var h hold
	w := op.NewWaiter()
	caller, rails := op.Caller{Waiter: w, Began: n.began()}, op.AllRails
	if err := ctx.Err(); err != nil {
		n.refuse(&h, o, &caller, err)
	} else {
		n.begin(ctx, &h, o, parts, &caller)
	}
	if h.letGo(); o.Peer != nil {
		rails = o.Peer.Rails
	}
	n.Finish(ctx, w, rails)
	*result = w.Result
	w.Recycle()
	n.Publish(result)
}

// TrySend sends a small message with no operation, if nothing is in its way, and reports whether it did.
func (n *Node) TrySend(p *peer.Peer, tag matching.Tag, payload []byte) (sent bool) {
	if n.timed || len(payload) > p.Traits.Eager || p.Foreign() {
		return false
	}
	p.Lock()
	if sent = p.Messages.TrySend(tag, payload, true); sent {
		p.Counts.Count(op.Send, len(payload), nil)
	}
	p.UnlockAndPost()
	return sent
}

// TryRecv takes a small message that is there, or comes at once, with no operation, and reports whether it did.
func (n *Node) TryRecv(p *peer.Peer, spec *message.RecvSpec, result *op.Result) (received bool) {
	if n.timed {
		return false
	}
	var tap device.Tap
	c, l, taps := &p.Messages, p.Links[0], false
	p.Lock()
	if received = c.TryRecv(spec, result); received {
		p.Counts.Count(op.Recv, result.N, result.Err)
	} else {
		tap, taps = l.Tap, !p.Foreign() && c.MayTap(spec)
	}
	if p.UnlockAndPost(); taps {
		received = n.Rails.Tap(l, tap, func(packet []byte) bool { return c.TakePacket(packet, p.ID, spec, &result.Received) })
	}
	if received {
		result.Kind, result.Owner = op.Recv, &p.Owner
		n.Publish(result)
	}
	return received
}
