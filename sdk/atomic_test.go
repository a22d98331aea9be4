package sdk_test

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

const atomicOps = int(sdk.AtomicMaskedCompareAndSwap) + 1

// atomicCall is one operation on a word, with arguments that fit the word's width.
type atomicCall struct {
	Op                                  sdk.AtomicOp
	Width                               int
	Offset                              int64
	Value, Mask, Expected, ExpectedMask uint64
}

// after is the model: what the call makes of a word, but for wrapping to its width.
func (a atomicCall) after(old uint64) uint64 {
	merged := old&^a.Mask | a.Value&a.Mask
	switch {
	case a.Op == sdk.AtomicAdd:
		return old + a.Value
	case a.Op == sdk.AtomicAnd:
		return old & a.Value
	case a.Op == sdk.AtomicOr:
		return old | a.Value
	case a.Op == sdk.AtomicXor:
		return old ^ a.Value
	case a.Op == sdk.AtomicSwap, a.Op == sdk.AtomicCompareAndSwap && old == a.Expected:
		return a.Value
	case a.Op == sdk.AtomicMaskedSwap, a.Op == sdk.AtomicMaskedCompareAndSwap && old&a.ExpectedMask == a.Expected&a.ExpectedMask:
		return merged
	}
	return old
}

// model applies the call to plain memory, and returns the word's old value.
func (a atomicCall) model(memory []byte) uint64 {
	var word [8]byte
	copy(word[:a.Width], memory[a.Offset:])
	old := wordAt(word[:], 0)
	binary.LittleEndian.PutUint64(word[:], a.after(old))
	copy(memory[a.Offset:], word[:a.Width])
	return old
}

func (a atomicCall) run(ctx context.Context, remote *sdk.Remote) (uint64, error) {
	if a.Width == 4 {
		old, err := runOn(ctx, remote.Word32(a.Offset), a)
		return uint64(old), err
	}
	return runOn(ctx, remote.Word64(a.Offset), a)
}

func runOn[T uint32 | uint64](ctx context.Context, word sdk.Word[T], a atomicCall) (T, error) {
	switch a.Op {
	case sdk.AtomicLoad:
		return word.Load(ctx)
	case sdk.AtomicCompareAndSwap:
		return word.CompareAndSwap(ctx, T(a.Expected), T(a.Value))
	case sdk.AtomicMaskedSwap:
		return word.MaskedSwap(ctx, T(a.Value), T(a.Mask))
	case sdk.AtomicMaskedCompareAndSwap:
		return word.MaskedCompareAndSwap(ctx, T(a.Expected), T(a.ExpectedMask), T(a.Value), T(a.Mask))
	}
	return map[sdk.AtomicOp]func(context.Context, T) (T, error){
		sdk.AtomicAdd: word.Add, sdk.AtomicAnd: word.And, sdk.AtomicOr: word.Or, sdk.AtomicXor: word.Xor, sdk.AtomicSwap: word.Swap,
	}[a.Op](ctx, T(a.Value))
}

// randomCall makes a call whose comparison holds, if hit, on a word that has the value guess.
func randomCall(random *rand.Rand, op sdk.AtomicOp, width int, offset int64, guess uint64, hit bool) atomicCall {
	bits := func() uint64 { return random.Uint64() >> (64 - 8*width) }
	a := atomicCall{op, width, offset, bits(), bits(), bits(), bits()}
	if hit && op == sdk.AtomicCompareAndSwap {
		a.Expected = guess
	} else if hit {
		a.Expected = guess&a.ExpectedMask | a.Expected&^a.ExpectedMask
	}
	return a
}

func wordAt(memory []byte, offset int) uint64 { return binary.LittleEndian.Uint64(memory[offset:]) }

func (c *trial) load(word sdk.Word[uint64]) uint64 {
	c.Helper()
	value, err := word.Load(c.ctx)
	require.NoError(c, err)
	return value
}

func TestEveryAtomicAgreesWithTheModelAtBothWidths(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, want := c.duo(), noise(1, 32)
		region := c.holding(d.b, want)
		// The window starts off alignment, so that offsets in it and in memory differ.
		window, err := region.Expose(3, 29, sdk.ReadWrite)
		require.NoError(c, err)
		remote := c.attach(d.toB, window.Token())
		random := rand.New(rand.NewPCG(5, 6))
		check := func(a atomicCall) {
			old, err := a.run(c.ctx, remote)
			require.NoError(c, err, "%+v", a)
			require.Equal(c, a.model(want[3:]), old, "%+v", a)
			c.same(want, region.Bytes(), "%+v", a)
		}
		for _, place := range []atomicCall{{Width: 8, Offset: 5}, {Width: 4, Offset: 13}, {Width: 4, Offset: 17}} {
			for i := range atomicOps * scaled(2, 6, 100) {
				op, hit := sdk.AtomicOp(i%atomicOps), i/atomicOps%2 == 0
				check(randomCall(random, op, place.Width, place.Offset, place.model(want[3:]), hit))
			}
			// A carry out of the word must not reach its neighbour.
			place.Op, place.Value = sdk.AtomicSwap, math.MaxUint64>>(64-8*place.Width)
			check(place)
			place.Op, place.Value = sdk.AtomicAdd, 2
			check(place)
		}
	})
}

func TestAnAtomicOnABadWordNeverStarts(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 20)
		for _, offset := range []int64{1, 4, 7} {
			c.refused(errorOf(remote.Word64(offset).Add(c.ctx, 1)), sdk.ErrInvalid)
		}
		c.refused(errorOf(remote.Word32(2).Add(c.ctx, 1)), sdk.ErrInvalid)
		for _, offset := range []int64{-8, 16, 24, math.MaxInt64 - 7, math.MinInt64} {
			c.refused(errorOf(remote.Word64(offset).Add(c.ctx, 1)), sdk.ErrOutOfRange)
			c.refused(errorOf(remote.Word32(offset).Add(c.ctx, 1)), sdk.ErrOutOfRange)
		}
		c.refused(errorOf(remote.Word64(0).Add(c.cancelled(), 1)), context.Canceled)
		c.allAre(0, window.Bytes())

		readOnly := c.attach(d.toB, c.expose(c.holding(d.b, noise(1, 8)), sdk.ReadOnly).Token())
		for op := sdk.AtomicAdd; int(op) < atomicOps; op++ {
			c.refused(errorOf(atomicCall{Op: op, Width: 8}.run(c.ctx, readOnly)), sdk.ErrReadOnly)
		}
		assert.Equal(c, wordAt(noise(1, 8), 0), c.load(readOnly.Word64(0)))
	})
}

func TestMethodSaysHowAnAtomicRuns(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		native := c.provider == config.Verbs && c.dialled() == config.EndpointMsg
		assert.Equal(c, native, d.b.Devices()[0].Atomics)
		if _, err := os.Stat("/sys/class/infiniband/" + d.b.Devices()[0].Name + "/parent"); err == nil {
			native = false // Soft-RoCE's can stall
		}
		for op := sdk.AtomicLoad; int(op) < atomicOps; op++ {
			narrow, wide := remote.Word32(0).Method(op), remote.Word64(0).Method(op)
			assert.Equal(c, !native, narrow == sdk.AtomicByOwner, "operation %d mixes the CPU's atomics with the provider's", op)
			assert.Equal(c, !native, wide == sdk.AtomicByOwner, "operation %d mixes the CPU's atomics with the provider's", op)
			assert.NotContains(c, []sdk.AtomicMethod{narrow, wide}, sdk.AtomicUnavailable)
		}
		if native {
			assert.Equal(c, sdk.AtomicNative, remote.Word64(0).Method(sdk.AtomicAdd))
			assert.Equal(c, sdk.AtomicNative, remote.Word64(0).Method(sdk.AtomicCompareAndSwap))
			assert.Equal(c, sdk.AtomicByLoop, remote.Word64(0).Method(sdk.AtomicMaskedCompareAndSwap))
			assert.Equal(c, c.provider == config.Verbs, remote.Word32(0).Method(sdk.AtomicAdd) == sdk.AtomicByLoop)
			return
		}

		// AtomicByOwner lets the owner's own code use sync/atomic on the same word.
		adds, word, own := scaled(50, 300, 5000), (*atomic.Uint64)(unsafe.Pointer(&window.Bytes()[0])), 0
		var finished atomic.Bool
		c.together(2, func(role int) (err error) {
			for ; role == 0 && !finished.Load(); own++ {
				word.Add(1)
			}
			defer finished.Store(true)
			for i := 0; role == 1 && i < adds && err == nil; i++ {
				_, err = remote.Word64(0).Add(c.ctx, 1)
			}
			return err
		})
		assert.EqualValues(c, adds+own, word.Load())
	})
}
