package sdk_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestANoticeNeverOvertakesItsBytes(t *testing.T) {
	conformAlways(t, func(c *trial) {
		cfg := c.config()
		cfg.QuiesceWrites = new(false)
		d := c.connect(c.openWith(cfg), c.open())
		window, remote := c.share(d, 2*mib)
		source, queue := c.alloc(d.a, 2*mib), c.queue(d.a, 1)
		for i := range scaled(6, 30, 600) {
			size, notice := []int{2, 5 * kib, scaled(200*kib, 2*mib, 2*mib)}[i%3], sdk.Notice(math.MaxUint64-uint64(i))
			c.fill(source.Span(0, size), byte(i+1))
			op := remote.WriteOp(0, source.Span(0, size), 0, sdk.Notify(notice))
			if half := size / 2; i%2 == 1 {
				op = remote.WritePagesOp(0, source.All(), []sdk.Page{{Remote: int64(half), Len: half}, {Local: half, Len: half}}, sdk.Notify(notice))
			}
			c.submit(queue, op)
			got, err := window.Next(c.ctx)
			require.NoError(c, err)
			c.allAre(byte(i+1), c.contents(window.Span(0, size)), "write %d", i)
			require.Equal(c, notice, got)
			c.succeed(queue, 1)
		}
	})
}

func TestWaitCountsTheWritesOfOneValueFromEveryPeer(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const count, size = 24, 9 * kib
		d, data := c.duo(), noise(1, count*size)
		window, first := c.share(d, len(data))
		remotes := []*sdk.Remote{first, c.attach(c.connect(d.a, d.b).toB, window.Token())}
		write := func(i int) error {
			return remotes[i%2].Write(c.ctx, sdk.Bytes(data[i*size:][:size]), int64(i*size), sdk.Notify(7))
		}
		require.NoError(c, first.Write(c.ctx, sdk.Span{}, 0, sdk.Notify(8)))
		c.together(count-1, write)
		c.refused(window.Wait(c.briefly(), 7, count), context.DeadlineExceeded)

		last := c.start(func() error { return write(count - 1) })
		require.NoError(c, window.Wait(c.ctx, 7, count), "a failed wait takes none")
		c.same(data, c.contents(window))
		require.NoError(c, last())
		c.refused(window.Wait(c.briefly(), 7, 1), context.DeadlineExceeded)
		require.NoError(c, window.Wait(c.ctx, 8, 1))
		require.NoError(c, window.Wait(c.ctx, 9, 0))
		c.refused(window.Wait(c.ctx, 9, -1), sdk.ErrInvalid)
	})
}

func TestNextGivesValuesInOrderOfArrivalForItsOwnWindow(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		other, _ := c.share(d, 8)
		want := []sdk.Notice{30, 0, 20}
		for _, notice := range want {
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0, sdk.Notify(notice)))
		}
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0))
		c.refused(errorOf(other.Next(c.briefly())), context.DeadlineExceeded)
		for _, notice := range want {
			got, err := window.Next(c.ctx)
			require.NoError(c, err)
			assert.Equal(c, notice, got)
		}
		c.refused(errorOf(window.Next(c.briefly())), context.DeadlineExceeded)
	})
}

func TestWaitOnEndsWithItsWriter(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0, sdk.Notify(1)))
		require.ErrorIs(c, window.WaitOn(c.briefly(), d.toA, 1, 2), context.DeadlineExceeded)
		c.refused(window.WaitOn(c.ctx, d.toB, 1, 1), sdk.ErrInvalid)
		c.refused(window.WaitOn(c.ctx, nil, 1, 1), sdk.ErrInvalid)

		waiting := c.start(func() error { return window.WaitOn(c.ctx, d.toA, 1, 2) })
		c.exchange(d)
		require.NoError(c, d.toB.Close())
		require.ErrorIs(c, waiting(), sdk.ErrPeerLeft)
		require.NoError(c, window.WaitOn(c.ctx, d.toA, 1, 1), "what it wrote before it left still counts")
		require.ErrorIs(c, window.WaitOn(c.ctx, d.toA, 1, 1), sdk.ErrPeerLeft)
	})
}
