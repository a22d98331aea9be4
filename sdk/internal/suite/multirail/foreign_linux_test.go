package multirail

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// The host plays a program that is not Weft: the client knows only its three fields.
func exported(t *testing.T, h *host) sdk.ForeignWindow {
	window, err := sdk.ParseForeignWindow(h.ask("export"))
	require.NoError(t, err)
	return window
}

func (c *client) introduceTo(h *host) {
	address, err := c.node.FabricAddress()
	require.NoError(c.t, err)
	h.ask("admit %s", address)
}

func (c *client) attachForeign(window sdk.ForeignWindow) *sdk.Remote {
	remote, err := c.node.AttachForeign(window, windowSize)
	require.NoError(c.t, err)
	return remote
}

func TestAForeignWindowTakesReadsAndWritesAndNoMessage(t *testing.T) {
	onFabrics(t, lagging, func(t *testing.T, l *lab) {
		h, c := l.host(), newClient(t, settings(l.provider))
		c.introduceTo(h)
		remote := c.attachForeign(exported(t, h))

		region := c.alloc(3 * mib)
		require.NoError(t, remote.Read(c.ctx, region.All(), 0))
		c.same(pattern(hostSeed, 3*mib), region.Bytes(), "read")
		data := pattern(2, 3*mib)
		require.NoError(t, remote.Write(c.ctx, sdk.Bytes(data), 5))
		assert.True(t, h.holds(5, data))

		if l.provider == config.EFADirect { // plain efa has a handshake of its own
			total, err := l.Total()
			require.NoError(t, err)
			assert.Zero(t, total.Sends)
		}
	})
}

func TestAForeignWindowRefusesWhatIsWrongAndThenWorks(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{WriteLag: efaemu.None}, func(t *testing.T, l *lab) {
		l.allowed = func(v *efaemu.Violations) { v.UnknownPeers = 0 }
		h, c := l.host(), newClient(t, settings(l.provider))
		window, data := exported(t, h), pattern(2, 4096)

		err := c.attachForeign(window).Write(c.ctx, sdk.Bytes(data), 0)
		require.Error(t, err, "the owner has not inserted this node")
		c.introduceTo(h)

		wrong := window
		wrong.Key ^= 1 << 20
		require.Error(t, c.attachForeign(wrong).Write(c.ctx, sdk.Bytes(data), 0))
		wrong.Key = window.Key | 1<<32 // the provider would cut it to the right one
		_, err = c.node.AttachForeign(wrong, windowSize)
		require.ErrorIs(t, err, sdk.ErrInvalid)
		for _, address := range []sdk.FabricAddress{window.Address[:18], make([]byte, 32), append(window.Address, 0)} {
			_, err = c.node.AttachForeign(sdk.ForeignWindow{Address: address, Key: window.Key, Base: window.Base}, windowSize)
			require.ErrorIs(t, err, sdk.ErrInvalid)
		}
		require.True(t, h.holds(0, pattern(hostSeed, len(data))), "the memory is untouched")

		require.NoError(t, c.attachForeign(window).Write(c.ctx, sdk.Bytes(data), 0))
		assert.True(t, h.holds(0, data))
	})
}

// Without RDMA write the owner's libfabric does the write, and crashes on a key that is closed.
func TestAnOwnerWithoutRDMAWriteSurvivesAForeignWriteToARevokedWindow(t *testing.T) {
	onEFA(t, config.EFA, efaemu.C7gn.Options(), func(t *testing.T, l *lab) {
		h, c := l.host(), newClient(t, settings(l.provider))
		c.introduceTo(h)
		remote := c.attachForeign(exported(t, h))
		assert.Equal(t, "quarantined", h.ask("revoke"))
		for _, size := range []int{8, 60_000} {
			assert.NoError(t, remote.Write(c.ctx, sdk.Bytes(pattern(2, size)), 0))
		}
		assert.Equal(t, "1", h.ask("peers"))
	})
}
