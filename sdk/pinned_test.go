package sdk_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func TestPinnedMemoryCountsAWindowBesideItsRegion(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		region := c.alloc(d.b, 256*kib)
		window := c.expose(region, sdk.ReadOnly)
		c.attach(d.toB, window.Token())
		pinned := func() (sum int64) {
			for _, device := range d.b.Stats().Devices {
				sum += device.Pinned
			}
			return sum
		}
		before := pinned()
		if c.provider == config.TCP || c.provider == config.SHM {
			assert.Zero(c, before)
			return
		}
		require.NoError(c, window.Revoke(c.ctx))
		withoutWindow := pinned()
		assert.GreaterOrEqual(c, before-withoutWindow, int64(256*kib))
		require.NoError(c, region.Close())
		assert.GreaterOrEqual(c, withoutWindow-pinned(), int64(256*kib))
	})
}
