//go:build !race && !asan

// Instrumented builds allocate where ordinary ones do not.

package sdk_test

import (
	"errors"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// allocatesNothing demands a stretch of calls in which the whole process, and so
// both nodes, allocate nothing. Earlier stretches fill the pools.
func (c *trial) allocatesNothing(what string, call func() error) {
	c.Helper()
	const stretches, calls = 40, 32
	least := uint64(math.MaxUint64)
	for i := 0; i < stretches && least > 0; i++ {
		var before, after runtime.MemStats
		var err error
		runtime.ReadMemStats(&before)
		for j := 0; j < calls && err == nil; j++ {
			err = call()
		}
		runtime.ReadMemStats(&after)
		require.NoError(c, err, what)
		least = min(least, after.Mallocs-before.Mallocs)
	}
	assert.Zero(c, least, "allocations in %d calls of %s", calls, what)
}

func TestBlockingCallsAllocateNothing(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, pulled)
		local, plain, crc := c.alloc(d.a, pulled), make([]byte, pulled), new(sdk.CRC)
		pages := []sdk.Page{{Len: 64}, {Local: 64, Remote: 128, Len: 64}}
		message := func(size int) func() error {
			return func() error {
				return errors.Join(d.toB.Send(c.ctx, 1, plain[:size]), errorOf(d.toA.Recv(c.ctx, 1, plain)))
			}
		}
		for what, call := range map[string]func() error{
			"Write":                func() error { return remote.Write(c.ctx, local.All(), 0) },
			"Read":                 func() error { return remote.Read(c.ctx, local.All(), 0) },
			"Write of plain bytes": func() error { return remote.Write(c.ctx, sdk.Bytes(plain), 0) },
			"Read of plain bytes":  func() error { return remote.Read(c.ctx, sdk.Bytes(plain), 0) },
			"Read with a CRC":      func() error { return remote.Read(c.ctx, local.All(), 0, sdk.ComputeCRC(crc)) },
			"WritePages":           func() error { return remote.WritePages(c.ctx, local.All(), pages) },
			"Add":                  func() error { return errorOf(remote.Word64(0).Add(c.ctx, 1)) },
			"MaskedSwap":           func() error { return errorOf(remote.Word32(0).MaskedSwap(c.ctx, 1, 1)) },
			"a small message":      message(64),
			"a message in parts":   message(12 * kib),
			"a large message":      message(pulled),
			"a notifying write": func() error {
				return errors.Join(remote.Write(c.ctx, local.Span(0, 64), 0, sdk.Notify(1)), window.Wait(c.ctx, 1, 1))
			},
			"a pooled message": func() error {
				sent := d.toB.Send(c.ctx, 1, plain[:kib])
				message, err := d.b.RecvPooled(c.ctx, 1)
				message.Release()
				return errors.Join(sent, err)
			},
		} {
			c.allocatesNothing(what, call)
		}
	})
}

func TestQueuedOperationsAllocateNothing(t *testing.T) {
	conform(t, func(c *trial) {
		const depth, size = 8, 256
		d := c.duo()
		_, remote := c.share(d, depth*size)
		local, sink := c.alloc(d.a, depth*size), c.alloc(d.b, depth*size)
		var writes, reads, sends, receives []sdk.Op
		for i := range depth {
			span := local.Span(i*size, size)
			writes, reads = append(writes, remote.WriteOp(0, span, int64(i*size))), append(reads, remote.ReadOp(0, span, int64(i*size)))
			sends, receives = append(sends, d.toB.SendOp(0, 1, span)), append(receives, d.toA.RecvOp(0, 1, sink.Span(i*size, size)))
		}
		batch := make([]sdk.Completion, depth)
		run := func(queue *sdk.Queue, ops []sdk.Op) error {
			left, err := queue.Submit(c.ctx, ops...)
			for count := 0; left > 0 && err == nil; left -= count {
				count, err = queue.Wait(c.ctx, batch)
				for _, completion := range batch[:count] {
					err = errors.Join(err, completion.Err)
				}
			}
			return err
		}
		out, in := c.queue(d.a, depth), c.queue(d.b, depth)
		c.allocatesNothing("writes", func() error { return run(out, writes) })
		c.allocatesNothing("reads", func() error { return run(out, reads) })
		c.allocatesNothing("messages", func() error { return errors.Join(run(out, sends), run(in, receives)) })

		results := make(chan error, depth)
		hooked := c.queue(d.a, depth, sdk.WithHook(func(batch []sdk.Completion) {
			for i := range batch {
				results <- batch[i].Err
			}
		}))
		c.allocatesNothing("writes with a hook", func() error {
			taken, err := hooked.Submit(c.ctx, writes...)
			for range taken {
				err = errors.Join(err, <-results)
			}
			return err
		})
	})
}
