package sdk_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestShutdownThatCloseCutsShortIsNotNil(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		c.send(d.toB, 1, make([]byte, 1<<20))
		shutdown := c.start(func() error { return d.toB.Shutdown(c.ctx) })
		c.until("it is leaving", func() bool { return errors.Is(errorOf(d.toB.Recv(c.briefly(), 2, nil)), sdk.ErrClosed) })
		require.NoError(c, d.toB.Close())
		require.ErrorIs(c, shutdown(), sdk.ErrClosed)
	})
}

// Submit lets go of the node's lock to copy a large message, and Close may come then.
func TestEachOperationThatSubmitTakesCompletesThoughTheQueueCloses(t *testing.T) {
	conform(t, func(c *trial) {
		d, payload := c.duo(), make([]byte, 8<<20)
		for range 4 {
			completed := 0
			queue := d.a.NewQueue(8, sdk.WithHook(func(batch []sdk.Completion) { completed += len(batch) }))
			var taken int
			started := make(chan struct{})
			submitted := c.start(func() error {
				close(started)
				taken, _ = queue.Submit(c.ctx, d.toB.SendOp(1, 1, sdk.Bytes(payload)))
				return nil
			})
			<-started
			require.NoError(c, queue.Close())
			require.NoError(c, submitted())
			require.Equal(c, taken, completed)
		}
		require.NoError(c, d.toB.Close())
	})
}
