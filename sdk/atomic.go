package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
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
	width  uint8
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
	return AtomicMethod(w.remote.remote.Method(window.AtomicOp(op), w.width))
}

func (w Word[T]) do(ctx context.Context, what AtomicOp, value, mask, expected, expectedMask T) (T, error) {
	if w.remote == nil {
		return 0, opError("atomic", "", op.Invalid("it is the zero Word; get one from Remote.Word32 or Word64"))
	}
	if w.remote.peer.node.observe == nil && ctx.Err() == nil {
		var change window.Change
		w.describe(&change, what, value, mask, expected, expectedMask)
		if old, done := w.remote.remote.TryAtomic(w.offset, &change); done {
			return T(old), nil
		}
	}
	o := w.op(0, what, value, mask, expected, expectedMask)
	var r op.Result
	err := w.remote.peer.node.do(ctx, &o, &r)
	return T(r.Value), err
}
