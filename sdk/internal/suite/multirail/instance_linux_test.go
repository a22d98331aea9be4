package multirail

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestPlainEFAUsesTheDeviceWithinAHost(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{}, func(t *testing.T, l *lab) {
		const size = 70_000
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, toA := sdktest.Connect(t, a.node, b.node)
		queue := a.submit(toB.SendOp(1, 7, a.filled(3, size).All()))
		m, err := toA.RecvPooled(b.ctx, 7)
		require.NoError(t, err)
		b.same(pattern(3, size), m.Data, "message")
		require.NoError(t, a.collect(queue, 1)[1].Err)
		assert.EqualValues(t, size, l.own().ReadBytes)
	})
}

func TestThirtyTwoDevicesOnBothFabricsLeaveRoomForTCP(t *testing.T) {
	// Short queues only spare the test's memory: plain efa pins a buffer for each entry.
	onEFA(t, config.EFA, efaemu.Options{Devices: 32, SendQueueDepth: 64, ReceiveQueueDepth: 256}, func(t *testing.T, l *lab) {
		cfg := settings(config.EFADirect)
		cfg.Providers = []config.Provider{config.EFADirect, config.EFA, config.TCP}
		c := newClient(t, cfg)
		_, err := c.node.Address() // opens every provider
		require.NoError(t, err)
		for _, provider := range cfg.Providers {
			c.dial(l.hostWith(efaemu.Options{}, hostSpec{Config: settings(provider)}).card)
			assert.Equal(t, provider, c.peer.Provider())
			c.exercise(2)
		}
	})
}

func TestAnotherZoneIsNamedAsTheCause(t *testing.T) {
	onFabrics(t, efaemu.Options{}, func(t *testing.T, l *lab) {
		h, c := l.hostWith(efaemu.Options{Zone: 1}, hostSpec{}), newClient(t, settings(l.provider))
		_, dialErr := c.node.Dial(c.ctx, h.Listener)
		_, addErr := c.node.AddPeer(c.ctx, h.Address)
		for _, err := range []error{dialErr, addErr} {
			require.ErrorContains(t, err, "another Availability Zone")
			assert.NotContains(t, err.Error(), "room")
		}
		c.dial(l.host().card)
		c.exercise(2)
	})
}

func TestReadsFromManyDeadPeersDoNotStallTheDevice(t *testing.T) {
	const peers = 40
	onEFA(t, config.EFADirect, efaemu.Options{}, func(t *testing.T, l *lab) {
		c := l.connect(l.host())
		healthy, into := *c, c.alloc(windowSize)
		victim := l.host()
		var reads []sdk.Op
		for id := range sdk.OpID(peers) {
			c.dial(victim.card)
			reads = append(reads, c.remote.ReadOp(id, into.All(), 0))
		}
		require.NoError(t, l.Host(victim.PID()).Lose())
		queue := c.submit(reads...)
		c.until("every read is held", func() bool {
			own := l.own()
			return own.HeldReads >= uint64(c.node.Stats().Devices[0].InFlight) || own.Violations.Stalls > 0
		})
		require.Zero(t, l.own().Violations.Stalls)
		victim.Kill()
		for _, done := range c.collect(queue, peers) {
			require.ErrorIs(t, done.Err, sdk.ErrPeerLost)
		}
		healthy.exercise(2)
	})
}
