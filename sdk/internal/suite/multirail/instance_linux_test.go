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

func TestAnOwnerSurvivesClosingUnderTrafficThatItsDeviceCannotCarry(t *testing.T) {
	const size, depth = 60_000, 32
	t.Parallel()
	for name, devices := range map[string]efaemu.Options{"no write": efaemu.C7gn.Options(), "no read": {NoRDMARead: true}} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFA, devices, func(t *testing.T, l *lab) {
				owner, user := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
				local := user.filled(3, size)
				for range 5 {
					toOwner, toUser := sdktest.Connect(t, user.node, owner.node)
					region := owner.alloc(size)
					window, err := region.Expose(0, size, sdk.ReadWrite)
					require.NoError(t, err)
					user.attach(toOwner, window.Token())
					require.NoError(t, user.remote.Write(user.ctx, local.All(), 0))
					user.same(local.Bytes(), region.Bytes(), "write")

					var ops []sdk.Op
					for id := range sdk.OpID(depth) {
						ops = append(ops, user.remote.WriteOp(id, local.All(), 0), user.remote.ReadOp(depth+id, sdk.Bytes(make([]byte, size)), 0))
					}
					queue := user.submit(ops...)
					require.NoError(t, toUser.Close())
					require.NoError(t, region.Close())
					user.collect(queue, len(ops))
				}
			})
		})
	}
}

func TestOnlyWhatADeviceLacksIsLeftToTheOwner(t *testing.T) {
	t.Parallel()
	for name, sides := range map[string][2]efaemu.Options{
		"the owner's": {{}, {NoRDMAWrite: true}},
		"the user's":  {{NoRDMAWrite: true}, {}},
	} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFA, sides[0], func(t *testing.T, l *lab) {
				h := l.hostWith(sides[1], hostSpec{})
				c := l.connect(h)
				from, into := c.filled(3, 2*mib), c.alloc(2*mib)
				assert.Zero(t, c.moved(func() { require.NoError(t, c.remote.Write(c.ctx, from.All(), 0)) })[0], "the provider would write in software")
				assert.True(t, h.holds(0, from.Bytes()))
				require.NoError(t, c.remote.Read(c.ctx, into.All(), 0))
				c.same(from.Bytes(), into.Bytes(), "read")
				assert.EqualValues(t, 2*mib, l.own().ReadBytes)
			})
		})
	}
}
