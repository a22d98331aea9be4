package sdk_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func TestReceiveIntoACancelledSendsSpanDoesNotTearTheMessage(t *testing.T) {
	conform(t, func(c *trial) {
		const tail = 64
		d, size := c.duo(), scaled(16*mib, 64*mib, 64*mib)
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
		c.allAre(1, c.contents(sink))
	})
}

// The peer may resume, and go on reading the message over a link that cannot be closed.
func TestSettleDoesNotVouchForAMessageThatASilentPeerMayRead(t *testing.T) {
	conformWaiting(t, func(c *trial) {
		if c.provider != config.TCP {
			c.Skip("a device stops the read when its key closes, and on shm the reader discards it")
		}
		c.losesPeer = true
		cfg := c.config()
		cfg.PeerTimeout = config.Duration(2 * time.Second)
		node := c.openWith(cfg)
		receiver, source := c.startOwner(node, 8, ""), c.alloc(node, 1<<20)
		receiver.Suspend()
		require.ErrorIs(c, receiver.remote.Peer().SendSpan(c.ctx, 99, source.All()), sdk.ErrPeerLost)
		if err := source.Settle(c.ctx); c.dialled() == config.EndpointMsg {
			require.NoError(c, err)
		} else {
			require.ErrorIs(c, err, sdk.ErrQuarantined)
		}
		receiver.Kill()
	})
}
