package multirail

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func devicesNumbered(indices ...int) (names []string) {
	for _, i := range indices {
		names = append(names, efaemu.DeviceName(i))
	}
	return names
}

// grown runs work, and returns the devices of a host on which a counter grew meanwhile.
func (l *lab) grown(h efaemu.Host, counter func(efaemu.Counters) uint64, work func()) (devices []int) {
	before := l.counters(h)
	work()
	for i, after := range l.counters(h) {
		if counter(after) > counter(before[i]) {
			devices = append(devices, i)
		}
	}
	return devices
}

func registrations(c efaemu.Counters) uint64 { return c.Registrations }
func written(c efaemu.Counters) uint64       { return c.WrittenBytes }
func served(c efaemu.Counters) uint64        { return c.ServedBytes }

func (c *client) filledOn(place sdk.Placement, seed byte, size int) *sdk.Region {
	region, err := c.node.AllocOn(size, place)
	require.NoError(c.t, err)
	copy(region.Bytes(), pattern(seed, size))
	return region
}

func TestAPlacedRegionIsRegisteredAndStripedOnlyOnItsDevices(t *testing.T) {
	const size = 4 * mib
	onFabrics(t, efaemu.Options{Devices: 4, NUMANodes: 2}, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connect(h)
		c.exercise(2)
		for want, place := range map[[2]int]sdk.Placement{{1, 3}: sdk.OnDevices(devicesNumbered(3, 1)...), {0, 1}: sdk.OnNUMANode(0)} {
			var from *sdk.Region
			assert.Equal(t, want[:], l.grown(l.Self(), registrations, func() { from = c.filledOn(place, byte(3+want[0]), size) }))
			assert.Equal(t, want[:], l.grown(l.Self(), written, func() { require.NoError(t, c.remote.Write(c.ctx, from.All(), 0)) }))
			assert.True(t, h.holds(0, from.Bytes()))

			assert.Equal(t, want[:], l.grown(l.Self(), served, func() { require.NoError(t, c.peer.SendSpan(c.ctx, 7, from.All())) }))
			m, err := c.peer.RecvPooled(c.ctx, 7)
			require.NoError(t, err)
			c.same(from.Bytes(), m.Data, "the echo")
		}

		var own *sdk.Region
		assert.Equal(t, []int{2, 3}, l.grown(l.Self(), registrations, func() {
			var err error
			own, err = c.node.RegisterOn(make([]byte, size), sdk.OnNUMANode(1))
			require.NoError(t, err)
		}))
		require.NoError(t, c.remote.Read(c.ctx, own.All(), 0))
		assert.True(t, h.holds(0, own.Bytes()))
	})
}

func TestTheAnswerToAttachKeepsAPeerToThePlacedWindowsDevices(t *testing.T) {
	const size = 4 * mib
	onFabrics(t, efaemu.Options{Devices: 4}, func(t *testing.T, l *lab) {
		h := startHost(t, hostSpec{Config: settings(l.provider), Devices: devicesNumbered(2, 3)})
		c, owner := l.connect(h), l.Host(h.PID())
		for name, k := range map[string]struct {
			from *sdk.Region
			want []int
		}{
			"from anywhere":             {c.filled(2, size), []int{2, 3}},
			"from devices that overlap": {c.filledOn(sdk.OnDevices(devicesNumbered(1, 2)...), 3, size), []int{2}},
			"from other devices":        {c.filledOn(sdk.OnDevices(devicesNumbered(0, 1)...), 4, size), []int{2, 3}},
		} {
			assert.Equal(t, k.want, l.grown(owner, served, func() { require.NoError(t, c.remote.Write(c.ctx, k.from.All(), 0, sdk.Notify(1))) }), name)
			assert.True(t, h.holds(0, k.from.Bytes()), name)
		}
		c.exercise(5)
	})
}

func TestAPlacedWindowMovesWhenItsOnlyDeviceFails(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.PeerTimeout = config.Duration(silence)
		h, c := startHost(t, hostSpec{Config: cfg, Devices: devicesNumbered(0)}), newClient(t, cfg)
		c.dial(h.card)
		into := c.alloc(2 * mib)
		queue := c.cutInFlight(breaking(t, l.Host(h.PID()), h), c.remote.ReadOp(1, into.All(), 0))
		require.NoError(t, c.collect(queue, 1)[1].Err)
		c.same(pattern(hostSeed, into.Len()), into.Bytes(), "the read")
		c.exercise(2)
	})
}

func TestAPlacedMessageArrivesThoughItsOnlyDeviceFails(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.PeerTimeout = config.Duration(silence)
		h, c := startHost(t, hostSpec{Config: cfg}), newClient(t, cfg)
		c.dial(h.card)
		from := c.filledOn(sdk.OnDevices(devicesNumbered(1)...), 2, mib)
		h.Suspend()
		queue := c.submit(c.peer.SendOp(1, 7, from.All()))
		require.NoError(t, l.Self().FailDevice(1))
		h.Resume()
		require.NoError(t, c.collect(queue, 1)[1].Err)
		m, err := c.peer.RecvPooled(c.ctx, 7)
		require.NoError(t, err)
		c.same(from.Bytes(), m.Data, "the echo")
	})
}
