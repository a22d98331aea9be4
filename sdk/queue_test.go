package sdk_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestAQueueCompletesEachOperationOnce(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 512
		count := scaled(100, 3000, 30000) // the larger two exceed every provider's transmit depth
		d, data := c.duo(), noise(1, count*size)
		window, remote := c.share(d, len(data))
		source, sink := c.holding(d.a, data), c.alloc(d.a, len(data))
		var writes, reads []sdk.Op
		for i := range count {
			writes = append(writes, remote.WriteOp(sdk.OpID(i), source.Span(i*size, size), int64(i*size)))
			reads = append(reads, remote.ReadOp(sdk.OpID(i), sink.Span(i*size, size), int64(i*size)))
		}
		for _, depth := range []int{7, count} {
			c.fill(window, 0)
			c.fill(sink, 0)
			queue := c.queue(d.a, depth)
			for i, ops := range [][]sdk.Op{writes, reads} {
				c.submit(queue, ops...)
				for id, completion := range c.succeed(queue, count) {
					require.Equal(c, sdk.Completion{ID: id, Kind: []sdk.OpKind{sdk.OpWrite, sdk.OpRead}[i], N: size}, completion)
				}
			}
			c.same(data, c.contents(sink))
			c.refused(errorOf(queue.Wait(c.briefly(), make([]sdk.Completion, 1))), context.DeadlineExceeded)
		}
	})
}

func TestQueuedMessagesKeepTheirOrder(t *testing.T) {
	conform(t, func(c *trial) {
		const count = 600
		d := c.duo()
		payload := func(i int) []byte { return numbered(i, []int{8, 40, 5 * kib, 8, 8, 8, 8, 8, 8, pulled}[i%10]) }
		var sends, receives []sdk.Op
		for i := range count {
			sends = append(sends, d.toB.SendOp(sdk.OpID(i), 1, sdk.Bytes(payload(i))))
			receives = append(receives, d.b.RecvOp(sdk.OpID(i), 1, sdk.Bytes(make([]byte, len(payload(i))))))
		}
		out, in := c.queue(d.a, count), c.queue(d.b, count)
		c.submit(in, receives[:count/2]...)
		c.submit(out, sends...)
		c.submit(in, receives[count/2:]...)
		for id, completion := range c.succeed(in, count) {
			require.True(c, completion.Message.From == d.toA)
			c.same(payload(int(id)), completion.Message.Data, "receive %d", id)
		}
		c.succeed(out, count)
	})
}

func TestAFaultyOperationFailsAloneInItsCompletion(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		queue := c.queue(d.a, 8)
		c.submit(queue, sdk.Op{}, remote.WriteOp(1, sdk.Bytes([]byte("too long!")), 0), d.toA.SendOp(2, 1, sdk.Span{}),
			remote.WriteOp(3, sdk.Bytes([]byte("just fit")), 0))
		done := c.collect(queue, 4)
		c.refused(done[0].Err, sdk.ErrInvalid)
		c.refused(done[1].Err, sdk.ErrOutOfRange)
		c.refused(done[2].Err, sdk.ErrInvalid)
		require.NoError(c, done[3].Err)
		c.same([]byte("just fit"), window.Bytes())
		c.refused(errorOf(queue.Wait(c.ctx, nil)), sdk.ErrInvalid)
	})
}

func TestAFullQueueMakesSubmitWait(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		queue := c.queue(d.a, 2)
		c.submit(queue, d.toB.RecvOp(0, 0, sdk.Span{}), d.toB.RecvOp(1, 1, sdk.Span{}))
		taken, err := queue.Submit(c.briefly(), d.toB.RecvOp(2, 2, sdk.Span{}))
		c.refused(err, context.DeadlineExceeded)
		assert.Zero(c, taken)

		submit := c.start(func() error { return errorOf(queue.Submit(c.ctx, d.toB.RecvOp(2, 2, sdk.Span{}))) })
		c.send(d.toA, 1, nil)
		require.NoError(c, submit())
		assert.Contains(c, c.succeed(queue, 1), sdk.OpID(1), "completions come as operations end")

		require.NoError(c, queue.Close())
		for _, completion := range c.collect(queue, 2) {
			c.refused(completion.Err, sdk.ErrClosed)
		}
		c.refused(errorOf(queue.Wait(c.ctx, make([]sdk.Completion, 1))), sdk.ErrClosed)
		c.refused(errorOf(queue.Submit(c.ctx, d.toB.SendOp(3, 3, sdk.Span{}))), sdk.ErrClosed)
	})
}

func TestSubmitsContextEndsOnlyItsOwnOperations(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		queue := c.queue(d.a, 8)
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		require.NoError(c, errorOf(queue.Submit(ctx, d.toB.RecvOp(0, 1, sdk.Span{}), d.a.RecvOp(1, 1, sdk.Span{}))))
		c.submit(queue, d.toB.RecvOp(2, 1, sdk.Span{}))
		cancel()
		for _, completion := range c.collect(queue, 2) {
			c.refused(completion.Err, context.Canceled)
		}
		c.send(d.toA, 1, nil)
		assert.Contains(c, c.succeed(queue, 1), sdk.OpID(2))
	})
}

func TestAHookSeesEveryCompletionAndIsNeverConcurrent(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const submitters = 8
		each := scaled(25, 300, 5000)
		d := c.duo()
		_, remote := c.share(d, 64)
		source := c.alloc(d.a, 64)
		var inside atomic.Bool
		seen, left, finished := make([]int, submitters*each), submitters*each, make(chan struct{})
		queue := c.queue(d.a, 32, sdk.WithHook(func(batch []sdk.Completion) {
			assert.False(c, inside.Swap(true), "the hook was called concurrently")
			defer inside.Store(false)
			runtime.Gosched()
			for _, completion := range batch {
				assert.NoError(c, completion.Err)
				seen[completion.ID]++
				if left--; left == 0 {
					close(finished)
				}
			}
		}))
		c.together(submitters, func(s int) (err error) {
			for i := 0; i < each && err == nil; i++ {
				_, err = queue.Submit(c.ctx, remote.WriteOp(sdk.OpID(s*each+i), source.All(), 0))
			}
			return err
		})
		c.untilClosed(finished)
		c.refused(errorOf(queue.Wait(c.ctx, make([]sdk.Completion, 1))), sdk.ErrInvalid)
		require.NoError(c, queue.Close())
		for id, count := range seen {
			require.Equal(c, 1, count, "operation %d", id)
		}
	})
}

func TestAHookMayUseTheNodeAndHasEverythingAtClose(t *testing.T) {
	conform(t, func(c *trial) {
		const rounds, pending = 50, 1000
		d := c.duo()
		_, remote := c.share(d, 8)
		var queue atomic.Pointer[sdk.Queue]
		var last error
		finished := make(chan struct{})
		queue.Store(c.queue(d.a, 2, sdk.WithHook(func(batch []sdk.Completion) {
			for _, completion := range batch {
				switch completion.ID {
				case pending:
					last = completion.Err
				case rounds:
					close(finished)
				default:
					assert.NoError(c, errorOf(remote.Word64(0).Add(c.ctx, 1)))
					assert.NoError(c, errorOf(queue.Load().Submit(c.ctx, remote.ReadOp(completion.ID+1, sdk.Bytes(make([]byte, 8)), 0))))
				}
			}
		})))
		c.submit(queue.Load(), d.toB.RecvOp(pending, 1, sdk.Span{}), remote.ReadOp(0, sdk.Span{}, 0))
		c.untilClosed(finished)
		require.NoError(c, queue.Load().Close())
		c.refused(last, sdk.ErrClosed)
		assert.EqualValues(c, rounds, c.load(remote.Word64(0)))
	})
}

func TestPendingCountsTheCompletionsStillToBeTaken(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		queue := c.queue(d.a, 2)
		c.submit(queue, d.toB.SendOp(1, 1, sdk.Span{}), d.toB.RecvOp(2, 2, sdk.Span{}))
		assert.Equal(c, 2, queue.Pending(), "one has ended, and one waits")
		c.succeed(queue, 1)
		assert.Equal(c, 1, queue.Pending())
		c.send(d.toA, 2, nil)
		c.succeed(queue, 1)
		assert.Zero(c, queue.Pending())
	})
}

func TestSmallTransfersOfPlainSlicesHoldSmallBuffers(t *testing.T) {
	conform(t, func(c *trial) {
		const count = 256
		d := c.duo()
		_, remote := c.share(d, 8*count)
		before, queue, ops := d.a.Stats().RegisteredBytes, c.queue(d.a, count), make([]sdk.Op, count)
		for i := range ops {
			ops[i] = remote.WriteOp(sdk.OpID(i), sdk.Bytes(numbered(i, 8)), int64(8*i))
		}
		c.submit(queue, ops...)
		c.succeed(queue, count)
		require.Less(c, d.a.Stats().RegisteredBytes-before, int64(count*8*kib))
	})
}
