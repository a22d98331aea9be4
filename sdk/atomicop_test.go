package sdk_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func describeOn[T uint32 | uint64](id sdk.OpID, word sdk.Word[T], a atomicCall) sdk.Op {
	value, mask, expected := T(a.Value), T(a.Mask), T(a.Expected)
	return [...]sdk.Op{
		word.LoadOp(id), word.AddOp(id, value), word.AndOp(id, value), word.OrOp(id, value), word.XorOp(id, value), word.SwapOp(id, value),
		word.CompareAndSwapOp(id, expected, value), word.MaskedSwapOp(id, value, mask),
		word.MaskedCompareAndSwapOp(id, expected, T(a.ExpectedMask), value, mask),
	}[a.Op]
}

func TestQueuedAtomicsAgreeWithTheModel(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const count = 4 * atomicOps
		d, want, random := c.duo(), noise(1, 8*count), rand.New(rand.NewPCG(1, 2))
		region := c.holding(d.b, want)
		remote, queue := c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token()), c.queue(d.a, count)
		ops, old := make([]sdk.Op, count), make([]uint64, count)
		for i := range ops {
			width := 4 << (i & 1)
			call := randomCall(random, sdk.AtomicOp(i/4), width, int64(8*i), wordAt(want, 8*i)&(^uint64(0)>>(64-8*width)), i&2 != 0)
			if old[i], ops[i] = call.model(want), describeOn(sdk.OpID(i), remote.Word64(call.Offset), call); width == 4 {
				ops[i] = describeOn(sdk.OpID(i), remote.Word32(call.Offset), call)
			}
		}
		c.submit(queue, ops...)
		for i, completion := range c.succeed(queue, count) {
			require.Equal(c, sdk.OpAtomic, completion.Kind)
			require.Equal(c, old[i], completion.Old, "operation %d", i)
		}
		c.same(want, region.Bytes())

		c.submit(queue, remote.Word64(1).LoadOp(0), remote.Word64(8*int64(count)).AddOp(1, 1), sdk.Word[uint64]{}.LoadOp(2))
		failed := c.collect(queue, 3)
		for id, cause := range []error{sdk.ErrInvalid, sdk.ErrOutOfRange, sdk.ErrInvalid} {
			c.refused(failed[sdk.OpID(id)].Err, cause)
		}
	})
}

// There are more than an owner lets go unanswered.
func TestQueuedAdditionsEachFindADifferentValue(t *testing.T) {
	conform(t, func(c *trial) {
		const count = 3000
		d := c.duo()
		_, remote := c.share(d, 8)
		queue, ops, want, got := c.queue(d.a, count), make([]sdk.Op, count), make(map[uint64]bool), make(map[uint64]bool)
		for i := range ops {
			ops[i], want[uint64(i)] = remote.Word64(0).AddOp(sdk.OpID(i), 1), true
		}
		c.submit(queue, ops...)
		for _, completion := range c.succeed(queue, count) {
			got[completion.Old] = true
		}
		require.Equal(c, want, got)
	})
}
