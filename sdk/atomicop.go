package sdk

import (
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/window"
)

// LoadOp describes [Word.Load] for a [Queue]. The value of this and the other atomics comes as
// [Completion.Old]. Like other operations, those that are under way together may take effect in any order.
func (w Word[T]) LoadOp(id OpID) Op { return w.op(id, AtomicLoad, 0, 0, 0, 0) }

// AddOp describes [Word.Add] for a [Queue].
func (w Word[T]) AddOp(id OpID, delta T) Op { return w.op(id, AtomicAdd, delta, 0, 0, 0) }

// AndOp describes [Word.And] for a [Queue].
func (w Word[T]) AndOp(id OpID, bits T) Op { return w.op(id, AtomicAnd, bits, 0, 0, 0) }

// OrOp describes [Word.Or] for a [Queue].
func (w Word[T]) OrOp(id OpID, bits T) Op { return w.op(id, AtomicOr, bits, 0, 0, 0) }

// XorOp describes [Word.Xor] for a [Queue].
func (w Word[T]) XorOp(id OpID, bits T) Op { return w.op(id, AtomicXor, bits, 0, 0, 0) }

// SwapOp describes [Word.Swap] for a [Queue].
func (w Word[T]) SwapOp(id OpID, value T) Op { return w.op(id, AtomicSwap, value, ^T(0), 0, 0) }

// CompareAndSwapOp describes [Word.CompareAndSwap] for a [Queue].
func (w Word[T]) CompareAndSwapOp(id OpID, expected, value T) Op {
	return w.op(id, AtomicCompareAndSwap, value, ^T(0), expected, ^T(0))
}

// MaskedSwapOp describes [Word.MaskedSwap] for a [Queue].
func (w Word[T]) MaskedSwapOp(id OpID, value, mask T) Op {
	return w.op(id, AtomicMaskedSwap, value, mask, 0, 0)
}

// MaskedCompareAndSwapOp describes [Word.MaskedCompareAndSwap] for a [Queue].
func (w Word[T]) MaskedCompareAndSwapOp(id OpID, expected, expectedMask, value, mask T) Op {
	return w.op(id, AtomicMaskedCompareAndSwap, value, mask, expected, expectedMask)
}

// op of the zero Word is the zero Op, with a kind and an id for its completion.
func (w Word[T]) op(id OpID, what AtomicOp, value, mask, expected, expectedMask T) (o Op) {
	if w.remote == nil {
		o.op.Kind, o.op.ID = op.Atomic, op.ID(id)
		return o
	}
	o = w.remote.op(op.Atomic, id, Span{}, w.offset, nil)
	w.describe(&o.op.Change, what, value, mask, expected, expectedMask)
	return o
}

func (w Word[T]) describe(c *window.Change, what AtomicOp, value, mask, expected, expectedMask T) {
	c.Op, c.Width, c.Value, c.Mask, c.Expected, c.ExpectedMask = window.AtomicOp(what), w.width, uint64(value), uint64(mask), uint64(expected), uint64(expectedMask)
}
