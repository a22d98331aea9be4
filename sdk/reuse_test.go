package sdk_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestReceiveIntoACancelledSendsSpanDoesNotTearTheMessage(t *testing.T) {
	conform(t, func(c *trial) {
		const size, tail = 64 << 20, 64
		d := c.duo()
		source, sink := c.holding(d.a, repeated(1, size)), c.alloc(d.b, size)
		c.send(d.toA, 2, repeated(2, tail))
		c.untilHeld(d.a, 1)

		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		reused := c.start(func() error {
			_ = d.toB.SendSpan(ctx, 1, source.All())
			return errorOf(d.toB.RecvSpan(c.ctx, 2, source.Span(size-tail, tail)))
		})
		c.untilHeld(d.b, 1)
		queue := c.queue(d.b, 1)
		c.submit(queue, d.toA.RecvOp(1, 1, sink.All()))
		cancel()
		require.NoError(c, reused())
		require.Equal(c, sdk.OpRecv, c.succeed(queue, 1)[1].Kind)
		c.allAre(1, sink.Bytes())
	})
}
