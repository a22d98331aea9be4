package sdk

import (
	"context"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// AtomicOp is an operation on a [Word].
type AtomicOp uint8

// The operations on a word, each named for its method of [Word].
const (
	AtomicLoad AtomicOp = iota
	AtomicAdd
	AtomicAnd
	AtomicOr
	AtomicXor
	AtomicSwap
	AtomicCompareAndSwap
	AtomicMaskedSwap
	AtomicMaskedCompareAndSwap
)

// AtomicMethod says how an atomic operation is carried out.
type AtomicMethod uint8

const (
	// AtomicUnavailable means that the operation fails: see [Word].
	AtomicUnavailable AtomicMethod = iota
	// AtomicByOwner means that the owner's node does it, with the CPU's atomics.
	// The owner's own code may then use sync/atomic on the same word.
	AtomicByOwner
	// AtomicNative means that the provider or its device does it.
	AtomicNative
	// AtomicByLoop means that this node repeats the provider's compare-and-swap.
	AtomicByLoop
)

// String returns "unavailable", "owner", "native" or "loop".
func (m AtomicMethod) String() string {
	return [...]string{"unavailable", "owner", "native", "loop"}[m&3]
}

// Word is an integer in a remote window, in the owner's byte order. All its
// operations are atomic with respect to each other, from whichever peer, and
// return the value that it had before.
//
// It must be aligned to its size in the owner's memory, and the aligned 8 bytes
// that hold it must lie in the window, since some devices change no less.
//
// A device's atomics are not atomic with respect to the CPU's or another
// device's, so each node has all its words changed in one way, fixed when the
// first peer attaches. A peer with no link to that device gets [errors.ErrUnsupported].
type Word[T uint32 | uint64] struct {
	remote *Remote
	offset int64
	width  int
}

// Word32 returns the 32-bit word at offset.
func (r *Remote) Word32(offset int64) Word[uint32] { return Word[uint32]{r, offset, 4} }

// Word64 returns the 64-bit word at offset.
func (r *Remote) Word64(offset int64) Word[uint64] { return Word[uint64]{r, offset, 8} }

// Load returns the word.
func (w Word[T]) Load(ctx context.Context) (T, error) { return w.do(ctx, AtomicLoad, 0, 0, 0, 0) }

// Add adds delta, wrapping around.
func (w Word[T]) Add(ctx context.Context, delta T) (old T, err error) {
	return w.do(ctx, AtomicAdd, delta, 0, 0, 0)
}

// And keeps only the given bits.
func (w Word[T]) And(ctx context.Context, bits T) (old T, err error) {
	return w.do(ctx, AtomicAnd, bits, 0, 0, 0)
}

// Or sets the given bits.
func (w Word[T]) Or(ctx context.Context, bits T) (old T, err error) {
	return w.do(ctx, AtomicOr, bits, 0, 0, 0)
}

// Xor flips the given bits.
func (w Word[T]) Xor(ctx context.Context, bits T) (old T, err error) {
	return w.do(ctx, AtomicXor, bits, 0, 0, 0)
}

// Swap stores value.
func (w Word[T]) Swap(ctx context.Context, value T) (old T, err error) {
	return w.do(ctx, AtomicSwap, value, ^T(0), 0, 0)
}

// CompareAndSwap stores value if the word equals expected, as old then does.
func (w Word[T]) CompareAndSwap(ctx context.Context, expected, value T) (old T, err error) {
	return w.do(ctx, AtomicCompareAndSwap, value, ^T(0), expected, ^T(0))
}

// MaskedSwap stores the bits of value that mask selects, and keeps the others.
func (w Word[T]) MaskedSwap(ctx context.Context, value, mask T) (old T, err error) {
	return w.do(ctx, AtomicMaskedSwap, value, mask, 0, 0)
}

// MaskedCompareAndSwap does a MaskedSwap of value and mask if the word agrees
// with expected in the bits of expectedMask.
func (w Word[T]) MaskedCompareAndSwap(ctx context.Context, expected, expectedMask, value, mask T) (old T, err error) {
	return w.do(ctx, AtomicMaskedCompareAndSwap, value, mask, expected, expectedMask)
}

// Method reports how an operation on this word is carried out.
func (w Word[T]) Method(op AtomicOp) AtomicMethod {
	if w.remote == nil {
		return AtomicUnavailable
	}
	return w.remote.atomicMethod(op, w.width)
}

func (w Word[T]) do(ctx context.Context, op AtomicOp, value, mask, expected, expectedMask T) (T, error) {
	if w.remote == nil {
		return 0, opError("atomic", "", invalid("it is the zero Word; get one from Remote.Word32 or Word64"))
	}
	old, err := w.remote.atomic(ctx, change{op, w.width, w.offset, uint64(value), uint64(mask), uint64(expected), uint64(expectedMask)})
	return T(old), err
}

// change is one atomic operation.
type change struct {
	op                                  AtomicOp
	width                               int
	offset                              int64
	value, mask, expected, expectedMask uint64
}

func (c *change) args() [6]uint64 {
	return [6]uint64{uint64(c.offset), uint64(c.width)<<8 | uint64(c.op), c.value, c.mask, c.expected, c.expectedMask}
}

func changeOf(args *[6]uint64) change {
	return change{AtomicOp(args[1]), int(args[1] >> 8), int64(args[0]), args[2], args[3], args[4], args[5]}
}

// apply returns what a word becomes, in its low width bytes.
func (c *change) apply(old uint64) uint64 {
	switch c.op {
	case AtomicLoad:
		return old
	case AtomicAdd:
		return old + c.value
	case AtomicAnd:
		return old & c.value
	case AtomicOr:
		return old | c.value
	case AtomicXor:
		return old ^ c.value
	}
	if (old^c.expected)&c.expectedMask != 0 {
		return old
	}
	return old&^c.mask | c.value&c.mask
}

// container returns the offset of the aligned 8 bytes that hold the word, in a
// window whose address modulo 8 is skew.
func (c *change) container(skew uint8) int64 { return c.offset - (c.offset+int64(skew))&7 }

// within applies the change to its container, and returns the word's old value
// and the container's new one. Both supported architectures are little-endian.
func (c *change) within(container uint64, skew uint8) (old, next uint64) {
	shift, bits := 8*(c.offset-c.container(skew)), ^uint64(0)>>(64-8*c.width)
	old = container >> shift & bits
	return old, container&^(bits<<shift) | c.apply(old)&bits<<shift
}

func (c *change) check(window *wire.Attachment) error {
	switch {
	case c.op > AtomicMaskedCompareAndSwap || c.width != 4 && c.width != 8:
		return invalid("no such atomic operation")
	case c.op != AtomicLoad && !window.Writable:
		return errWindowReadOnly
	case (c.offset+int64(window.Skew))%int64(c.width) != 0:
		return invalid(fmt.Sprintf("the word at offset %d is not aligned to %d bytes in the owner's memory", c.offset, c.width))
	}
	return checkRange("window", c.container(window.Skew), 8, window.Length)
}

var nativeOps = [...]ofi.AtomicOp{
	AtomicLoad: ofi.Load, AtomicAdd: ofi.Add, AtomicAnd: ofi.And, AtomicOr: ofi.Or,
	AtomicXor: ofi.Xor, AtomicSwap: ofi.Swap, AtomicCompareAndSwap: ofi.CompareAndSwap,
}

func (r *Remote) atomicMethod(op AtomicOp, width int) AtomicMethod {
	switch link := r.info.Atomics; {
	case link == wire.AtomicsByOwner:
		return AtomicByOwner
	case link == wire.AtomicsNone || !r.peer.links[link].device.hasAtomics():
		return AtomicUnavailable
	case int(op) < len(nativeOps) && r.peer.links[link].device.worker.HasAtomic(ofi.Atomic{Op: nativeOps[op], Width: width}):
		return AtomicNative
	case op == AtomicLoad:
		return AtomicNative // of the container
	}
	return AtomicByLoop
}

// hasAtomics reports whether the provider has the two that all others can be built on.
func (d *device) hasAtomics() bool {
	return d.worker.HasAtomic(ofi.Atomic{Op: ofi.Load, Width: 8}) && d.worker.HasAtomic(ofi.Atomic{Op: ofi.CompareAndSwap, Width: 8})
}

// atomic counts as one operation, however many rounds it takes.
func (r *Remote) atomic(ctx context.Context, c change) (uint64, error) {
	n, began := r.peer.node, now()
	old, err := r.runAtomic(ctx, c)
	n.account(r.peer, &Completion{Kind: OpAtomic, Err: err, took: now() - began})
	return old, err
}

func (r *Remote) runAtomic(ctx context.Context, c change) (uint64, error) {
	spec := Op{kind: OpAtomic, node: r.peer.node, peer: r.peer, remote: r}
	method, err := r.atomicMethod(c.op, c.width), c.check(&r.info)
	if method == AtomicUnavailable {
		err = unsupported("the window's owner is not Weft, or runs its atomics on a device that this node has no link to")
	}
	if err != nil {
		return 0, spec.failure(err, false)
	}
	run := func(c change) (uint64, error) {
		result := spec.node.do(ctx, &spec, func(o *op) {
			o.request = wire.Request{Verb: wire.Atomic, Window: r.id, Args: c.args()}
		})
		return result.value, result.Err
	}
	if method == AtomicByOwner || method == AtomicNative && (c.op != AtomicLoad || c.width == 8) {
		return run(c)
	}

	// Each round that fails is another's that succeeded, and ctx bounds them all.
	wide := change{op: AtomicLoad, width: 8, offset: c.container(r.info.Skew)}
	seen, err := run(wide)
	for wide.op = AtomicCompareAndSwap; err == nil; {
		old, next := c.within(seen, r.info.Skew)
		if next == seen {
			return old, nil
		}
		wide.expected, wide.value = seen, next
		if seen, err = run(wide); err == nil && seen == wide.expected {
			return old, nil
		}
	}
	return 0, err
}

// All that follows needs Node.mu.

func (o *op) startAtomic() {
	if o.remote.bars(o) {
		return
	}
	if o.remote.info.Atomics == wire.AtomicsByOwner {
		o.ask()
		return
	}
	o.grants = o.remote.grants
	o.peer.transfers.PushBack(&o.turn)
	o.peer.pump()
}

// issueAtomic posts a native atomic, on the one link that may carry it.
func (o *op) issueAtomic() {
	l, c := o.peer.links[o.remote.info.Atomics], changeOf(&o.request.Args)
	ch := o.newChunk(chunkAtomic)
	ch.offset, ch.atomic = c.offset, ofi.Atomic{Op: nativeOps[c.op], Width: c.width}
	if l.state != linkUp {
		ch.fail(fmt.Errorf("the link over %s, which carries the window's atomics, is down", l.device.info.Name))
		return
	}
	var err error
	if ch.scrap, err = o.node.scraps.Get(); err != nil {
		ch.fail(err)
		return
	}
	ch.atomic.Prepare(ch.scrap.Data, c.value, c.expected)
	ch.send(l)
}

// atomicHome is where all atomics on a node's windows run.
type atomicHome struct {
	chosen bool
	device *device // nil for the CPU
}

// atomicsFor returns Attachment.Atomics for a peer. A device is chosen only if
// the node has no other provider, whose peers could never reach it.
func (n *Node) atomicsFor(p *Peer) uint8 {
	home := &n.atomics
	if first := p.links[0].device; !home.chosen {
		home.chosen = true
		if first.hasAtomics() && n.transports[len(n.transports)-1].Provider == n.Provider() {
			home.device = first
		}
	}
	if home.device == nil {
		return wire.AtomicsByOwner
	}
	for _, l := range p.links {
		if l.device == home.device && l.state != linkDown {
			return uint8(l.index)
		}
	}
	return wire.AtomicsNone
}

func (w *Window) serveAtomic(r *wire.Request) (reply wire.Reply) {
	c, info := changeOf(&r.Args), w.describe()
	if w.region.node.atomics.device != nil || c.check(&info) != nil {
		return wire.Reply{Status: wire.Denied}
	}
	word := memory.Word(w.data[c.container(info.Skew):])
	span := w.region.All()
	err := span.touch(func() {
		for done := false; !done; {
			seen, next := word.Load(), uint64(0)
			reply.Value, next = c.within(seen, info.Skew)
			done = next == seen || word.CompareAndSwap(seen, next)
		}
	})
	if err != nil {
		return *failedReply(err)
	}
	return reply
}
