package sdk_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func TestTransferOfManyChunksToAnAbsentPeerFailsOnce(t *testing.T) {
	conformWaiting(t, func(c *trial) {
		if !c.takesForeignPeers() {
			c.Skip("it takes no foreign peers")
		}
		c.losesPeer = true
		cfg := c.config()
		cfg.ProgressDeadline, cfg.PeerTimeout = config.Duration(50*time.Millisecond), config.Duration(2*time.Second)
		node, absent := c.openWith(cfg), c.open()
		_, err := node.FabricAddress()
		require.NoError(c, err)
		address, err := absent.FabricAddress()
		require.NoError(c, err)
		require.NoError(c, absent.Close())

		const size = 4 << 20
		remote, err := node.AttachForeign(sdk.ForeignWindow{Address: address, Key: 1}, size)
		require.NoError(c, err)
		require.Error(c, remote.Write(c.ctx, c.alloc(node, size).All(), 0))
		require.EqualValues(c, 1, node.Stats().Write.Count)
	})
}
