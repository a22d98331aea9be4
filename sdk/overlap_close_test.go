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
