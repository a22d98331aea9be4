package sdk_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// There are more of them than an owner lets go unanswered, on both sides of the size at which RMA takes over.
func TestManySmallTransfersThatWaitTogetherEachMoveTheirOwnBytes(t *testing.T) {
	conform(t, func(c *trial) {
		d, random, count := c.duo(), rand.New(rand.NewPCG(1, 2)), scaled(600, 5000, 20_000)
		offsets := []int{0}
		for i := range count {
			offsets = append(offsets, offsets[i]+1+random.IntN(map[bool]int{false: 100, true: 100 * kib}[i%200 == 0]))
		}
		want := noise(1, offsets[count])
		window, remote := c.share(d, len(want))
		queue := c.queue(d.a, count)
		for _, local := range []*sdk.Region{c.holding(d.a, want), c.alloc(d.a, len(want))} {
			describe, ops := remote.ReadOp, make([]sdk.Op, count)
			if difference(want, c.contents(local)) == nil {
				describe = remote.WriteOp
			}
			for i := range ops {
				ops[i] = describe(sdk.OpID(i), local.Span(offsets[i], offsets[i+1]-offsets[i]), int64(offsets[i]), sdk.ComputeCRC(nil))
			}
			c.submit(queue, ops...)
			for i, completion := range c.succeed(queue, count) {
				require.Equal(c, sdk.Checksum(want[offsets[i]:offsets[i+1]]), completion.CRC, "operation %d", i)
			}
			c.same(want, c.contents(window))
			c.same(want, c.contents(local))
		}
	})
}

// The small write is still in a packet when it is given up, and the large one does not travel in packets.
func TestASmallWriteThatIsGivenUpNeverLandsOnALaterLargeOne(t *testing.T) {
	conform(t, func(c *trial) {
		const size, count = 256 * kib, 2048
		d := c.duo()
		window, remote := c.share(d, size)
		queue, early, ops := c.queue(d.a, count), c.holding(d.a, repeated(canary, size)), make([]sdk.Op, count)
		for i := range ops {
			at := i * 4 * kib % size
			ops[i] = remote.WriteOp(sdk.OpID(i), early.Span(at, 4*kib), int64(at))
		}
		for round := range 4 {
			ctx, cancel := context.WithCancel(c.ctx)
			_, err := queue.Submit(ctx, ops...)
			cancel()
			require.NoError(c, err)
			c.collect(queue, count)
			want := noise(round, size)
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(want), 0))
			c.exchange(d)
			c.same(want, c.contents(window))
		}
	})
}

// Packets grow in the course of this, where they can.
func TestMessagesOfEverySizeKeepTheirOrderWhilePacketsGrow(t *testing.T) {
	conform(t, func(c *trial) {
		d, sizes := c.duo(), []int{64 * kib, 1, 64*kib - 1, 16 * kib, 0, 40 * kib, 64 * kib, 64*kib - 40, 100}
		for round := range 8 {
			for _, way := range [][2]*sdk.Peer{{d.toB, d.toA}, {d.toA, d.toB}} {
				for i, size := range sizes {
					c.send(way[0], 1, noise(round+i, size))
				}
				for i, size := range sizes {
					c.expect(way[1], 1, noise(round+i, size))
				}
			}
		}
	})
}
