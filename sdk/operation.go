package sdk

import (
	"cmp"
	"context"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/list"
	"github.com/weft-fabric/weft/sdk/internal/matching"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// op is an operation under way, under Node.mu. It passes three marks:
//
//   - ended: its result is reported, exactly once;
//   - settled: no link that is up still carries a chunk of it;
//   - released: nor does any other, so its region is free of it.
//
// They coincide unless it fails with chunks in flight.
type op struct {
	opState

	owner    list.Link[*op] // on Peer.ops or Node.anyOps until it ends, then on Node.stale
	turn     list.Link[*op] // on the one list where it waits for its turn
	lease    list.Link[*op] // on Region.ops until it is released
	batch    list.Link[*op] // on Queue.ops, or its parent's children, until it ends
	access   list.Link[*op] // on Remote.ops until it is settled
	receive  matching.Receive[*op]
	blocked  credit.Blocked[*op]
	chunks   list.List[*chunk]
	children list.List[*op] // the parts of a compound op that have not ended
}

// opState is the part of an op that is cleared for reuse.
type opState struct {
	Op
	waiter *waiter
	queue  *Queue
	watch  *watch
	parent *op // of a part, until that ends
	began  time.Duration
	serial uint64 // orders it among the node's

	whole          bool // all its bytes moved, even if it fails
	superseded     bool // a receive that another carries on for
	fromAny        bool // a receive that named no peer
	ended, settled bool
	posted         bool // the fabric or the peer has had some of it
	live, orphans  int  // holds on it: its chunks, its parts, and its rendezvous send
	orphanedAt     time.Duration

	grants     []wire.Grant
	stage      confirmStage
	total      int
	issued     int
	page, into int // the cursor: a page, and an offset in it
	following  int // bytes in the later parts of its parent
	crc        uint32

	rendezvous *rendezvousSend
	place      matching.Place // of a receive
	message    *inbound       // that it is bound to
	got        Message

	request wire.Request
	slot    int   // of the request, plus one
	doubt   error // reported if the peer turns out to be alive
	awaited int   // earlier writes that a flush waits for, or parts that have yet to land
	value   uint64
}

// result is what a blocking call gets back.
type result struct {
	Completion
	value  uint64
	remote *Remote
}

func (n *Node) newOp(spec *Op) *op {
	o := n.spareOps.Get()
	if o == nil {
		o = new(op)
		o.owner.Value, o.turn.Value, o.lease.Value, o.batch.Value, o.access.Value = o, o, o, o, o
		o.receive.Value, o.blocked.Value = o, o
	}
	n.serial++
	o.Op, o.serial = *spec, n.serial
	n.stats.Operations++
	return o
}

// prepared is what an operation needs from outside Node.mu.
type prepared struct {
	total      int
	rendezvous *rendezvousSend
	copied     []byte // a small message that was in a file
	began      time.Duration
	err        error
}

// prepare checks an operation, and copies a large message.
func (n *Node) prepare(ctx context.Context, spec *Op) (ready prepared) {
	if n.options.observer != nil {
		ready.began = now()
	}
	if spec.node != n {
		if ready.err = invalid("it belongs to another node"); spec.node == nil {
			ready.err = invalid("it is the zero Op")
		}
		return ready
	}
	if ready.err = spec.span.check(n, spec.kind == OpRead || spec.kind == OpRecv); ready.err != nil {
		return ready
	}
	ready.total = len(spec.span.data)
	switch spec.kind {
	case OpRead, OpWrite:
		if spec.compound {
			ready.total, ready.err = spec.checkParts()
		} else {
			ready.total, ready.err = spec.checkTransfer()
		}
	case OpSend, OpRecv:
		if spec.peer != nil && spec.peer.isForeign {
			ready.err = unsupported("a peer that is not Weft takes only reads and writes")
		} else if spec.kind == OpSend && ready.total > spec.peer.transport.traits.Eager {
			ready.rendezvous, ready.err = spec.peer.pack(ctx, spec.span)
		} else if spec.kind == OpSend && spec.span.inFile() {
			ready.copied = make([]byte, ready.total)
			ready.err = spec.span.touch(func() { copy(ready.copied, spec.span.data) })
		}
	}
	return ready
}

// withdrawn returns why the operation's region or window takes no new one, or nil. It needs Node.mu.
func (o *Op) withdrawn() error {
	switch region, remote := o.span.region, o.remote; {
	case region != nil && region.closed:
		return errRegionClosed
	case remote == nil:
		return nil
	case remote.revoked == nil && remote.holds == 0:
		return errDetached
	default:
		return remote.revoked
	}
}

// begin starts an operation, or ends it at once.
func (o *op) begin(ready *prepared) {
	if !o.admit(ready) {
		return
	}
	// A receive takes its place among the others at once, and is deferred with its message.
	if old := o.obstacle(); old != nil && (o.kind != OpRecv || old.lost()) {
		o.node.deferred.PushBack(&o.turn)
	} else {
		o.start()
	}
}

// admit has an operation hold its peer, region and window. If it cannot, it ends it and returns false.
func (o *op) admit(ready *prepared) bool {
	n := o.node
	o.total, o.rendezvous, o.began = ready.total, ready.rendezvous, ready.began
	if ready.copied != nil {
		o.span = Bytes(ready.copied)
	}
	err := ready.err
	switch {
	case err != nil:
	case o.kind == opRevoke:
		err = o.peer.err
	case n.closing:
		err = ErrClosed
	case o.kind != OpRecv:
		err = o.peer.refusal()
	}
	if err == nil {
		err = o.withdrawn()
	}
	if err != nil {
		o.end(err)
		return false
	}

	if o.peer != nil {
		o.peer.ops.PushBack(&o.owner)
	} else {
		n.anyOps.PushBack(&o.owner)
	}
	if o.span.region != nil {
		o.span.region.ops.PushBack(&o.lease)
	}
	if o.remote != nil {
		o.remote.ops.PushBack(&o.access)
	}
	return true
}

func (o *op) start() {
	switch o.kind {
	case OpSend:
		o.startSend()
	case OpRecv:
		if o.message != nil {
			o.pull()
		} else {
			o.startRecv()
		}
	case OpRead, OpWrite:
		if o.compound {
			o.startParts()
		} else {
			o.startTransfer(o.remote.grants)
		}
	case OpFlush:
		o.startFlush()
	case OpAtomic:
		o.startAtomic()
	case opAttach, opRevoke:
		o.ask()
	}
}

// end reports the result, and takes the operation off all that it waits on. It
// does nothing the second time, but the op may be reused once it returns.
func (o *op) end(err error) {
	if o.ended {
		return
	}
	n, p := o.node, o.peer
	o.ended = true
	o.live++ // keeps it from being reused until the end of this function
	o.owner.Unlink()
	o.turn.Unlink()
	o.batch.Unlink()
	if o.receive.Waiting() {
		n.unpost(o)
	}
	wasBlocked := o.blocked.Waiting()
	if wasBlocked {
		p.outbox.Cancel(&o.blocked)
	}
	if o.slot != 0 {
		p.requests[o.slot-1].op, o.posted = nil, o.posted || o.doubt == nil
	}
	if o.chunks.Len() > 0 {
		o.dropChunks()
	}
	if o.children.Len() > 0 {
		o.endParts(err)
	}
	if o.rendezvous != nil {
		o.rendezvous.abandon()
	}
	if o.kind == OpWrite && o.access.Linked() && o.remote.flushes.Len() > 0 {
		o.remote.writeEnded(o, err)
	}
	o.report(err)
	if o.live+o.orphans > 1 {
		n.stale.PushBack(&o.owner)
	}
	if m := o.message; m != nil && m.receive == o {
		m.receiveEnded(o.whole)
	}
	o.letGo()
	if wasBlocked {
		p.unblock()
	}
}

func (o *op) report(err error) {
	if parent := o.parent; parent != nil {
		o.parent = nil
		parent.partEnded(o, err)
		return
	}
	n := o.node
	c := Completion{ID: o.id, Kind: o.kind}
	whole := err == nil || o.whole
	if whole {
		c.N, c.CRC, c.Message = o.total, CRC(o.crc), o.got
		if o.extras.store != nil {
			*o.extras.store = c.CRC
		}
	}
	if err != nil {
		c.Err = o.failure(err, o.posted && !whole)
	}
	if o.began != 0 {
		c.took = now() - o.began
	}
	n.stats.Operations--
	if o.kind != OpAtomic && !o.superseded { // see Remote.atomic
		n.count(cmp.Or(o.peer, o.got.From), c.Kind, c.N, c.Err)
	}
	if w := o.waiter; w != nil {
		w.op, w.result = nil, result{c, o.value, o.remote}
		n.signal(w)
	} else if o.queue != nil {
		o.queue.complete(&c, o.watch)
	}
}

func (o *Op) failure(err error, started bool) error {
	name := ""
	if o.peer != nil {
		name = o.peer.name
	}
	e := opError(o.kind.String(), name, err)
	e.started = started && o.kind != OpRecv && o.kind != opAttach
	return e
}

// letGo gives up a live hold on the op.
func (o *op) letGo() {
	o.live--
	o.review()
}

// review moves an ended op on to settled and released, as its holds allow.
func (o *op) review() {
	if !o.ended || o.live > 0 {
		return
	}
	n := o.node
	if !o.settled {
		o.settled = true
		if o.stage != unconfirmed {
			o.closeRead()
		}
		if o.access.Linked() {
			o.access.Unlink()
			o.remote.release()
		}
		if m := o.message; m != nil {
			o.message = nil
			m.takerSettled()
		}
	}
	wasStale := o.owner.Linked()
	if o.orphans == 0 {
		o.owner.Unlink()
		if o.lease.Linked() {
			o.lease.Unlink()
			o.span.region.leaseEnded()
		}
		o.opState = opState{}
		n.spareOps.Put(o)
	}
	if wasStale {
		n.reviewDeferred()
	}
}

// do runs an operation for a blocking call. setup, if not nil, completes the op.
func (n *Node) do(ctx context.Context, spec *Op, setup func(*op)) (r result) {
	if err := ctx.Err(); err != nil {
		if r.Kind, r.Err = spec.kind, spec.failure(err, false); spec.kind != OpAtomic {
			n.account(spec.peer, &r.Completion)
		}
		return r
	}
	ready := n.prepare(ctx, spec)
	w := newWaiter()
	n.mu.Lock()
	o := n.newOp(spec)
	o.waiter, w.op = w, o
	if setup != nil {
		setup(o)
	}
	o.begin(&ready)
	n.mu.Unlock()

	devices := n.allDevices()
	if spec.peer != nil {
		devices = spec.peer.devices
	}
	if r = n.result(ctx, w, devices); spec.kind != OpAtomic {
		n.observe(&r.Completion)
	}
	return r
}

// result waits for the op of a blocking call, and ends it if ctx does.
func (n *Node) result(ctx context.Context, w *waiter, devices deviceSet) result {
	if !n.await(ctx, w, devices) {
		n.mu.Lock()
		if !w.done() {
			w.op.end(ctx.Err())
		}
		n.unlock()
	}
	r := w.result
	w.recycle()
	return r
}
