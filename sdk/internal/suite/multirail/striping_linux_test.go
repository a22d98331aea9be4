package multirail

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestTransfersAboveTheDevicesLimitAreSplit(t *testing.T) {
	const limit = 48 << 10
	t.Parallel()
	for name, limits := range map[string][2]uint32{"ours": {limit, 0}, "theirs": {0, limit}} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFADirect, efaemu.Options{MaxRMASize: limits[0]}, func(t *testing.T, l *lab) {
				h := l.hostWith(efaemu.Options{MaxRMASize: limits[1]}, hostSpec{})
				c := l.connect(h)
				for size, pieces := range map[int]uint64{limit: 1, limit + 1: 2, 20*limit - 1: 20} {
					from, before := c.filled(byte(pieces), size), l.own().Writes
					require.NoError(t, c.remote.Write(c.ctx, from.All(), 3))
					assert.Equal(t, pieces, l.own().Writes-before, "a write of %d bytes", size)
					assert.True(t, h.holds(3, from.Bytes()))
				}
				c.exercise(2)
			})
		})
	}
}

func TestOneTokenUsesEveryDeviceOfBothHosts(t *testing.T) {
	t.Parallel()
	for _, counts := range [][2]int{{1, 1}, {2, 2}, {16, 16}, {1, 4}, {4, 1}, {2, 3}, {16, 5}} {
		for _, provider := range []config.Provider{config.EFADirect, config.EFA} {
			if provider == config.EFA && counts != [2]int{2, 3} && !full() {
				continue
			}
			t.Run(fmt.Sprintf("%s %d to %d", provider, counts[0], counts[1]), func(t *testing.T) {
				onEFA(t, provider, efaemu.Options{Devices: counts[0]}, func(t *testing.T, l *lab) {
					h := l.hostWith(efaemu.Options{Devices: counts[1]}, hostSpec{})
					c := newClient(t, settings(provider))
					for seed, connect := range []func(card){c.dial, c.add} {
						connect(h.card)
						requireStriping(t, l, c, h, byte(2+seed))
						c.exercise(9)
					}
				})
			})
		}
	}
}

// requireStriping judges by the devices' own counters, not the SDK's.
func requireStriping(t *testing.T, l *lab, c *client, h *host, seed byte) {
	const size = 4 * mib
	ours, theirs := l.counters(l.Self()), l.counters(l.Host(h.PID()))
	from, into := c.filled(seed, size), c.alloc(size)
	require.NoError(t, c.remote.Write(c.ctx, from.All(), 0))
	require.True(t, h.holds(0, from.Bytes()))
	require.NoError(t, c.remote.Read(c.ctx, into.All(), 0))
	c.same(from.Bytes(), into.Bytes(), "read")

	for i, d := range l.counters(l.Self()) {
		assert.GreaterOrEqual(t, d.WrittenBytes-ours[i].WrittenBytes, uint64(size/len(ours)/2), "written by device %d", i)
		assert.GreaterOrEqual(t, d.ReadBytes-ours[i].ReadBytes, uint64(size/len(ours)/2), "read by device %d", i)
	}
	for i, d := range l.counters(l.Host(h.PID())) {
		assert.GreaterOrEqual(t, d.ServedBytes-theirs[i].ServedBytes, uint64(size/len(theirs)), "served by device %d", i)
	}
}

func TestSmallOperationsSpreadOverTheDevicesWhole(t *testing.T) {
	const devices, count, size = 4, 256, 4 << 10
	onEFA(t, config.EFADirect, efaemu.Options{Devices: devices}, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connect(h)
		from := c.filled(2, count*size)
		var ops []sdk.Op
		for i := range count {
			ops = append(ops, c.remote.WriteOp(sdk.OpID(i), from.Span(i*size, size), int64(i*size)))
		}
		shares := c.moved(func() {
			for _, done := range c.collect(c.submit(ops...), count) {
				require.NoError(t, done.Err)
			}
		})
		assert.True(t, h.holds(0, from.Bytes()))
		var writes uint64
		for i, d := range l.counters(l.Self()) {
			assert.GreaterOrEqual(t, d.Writes, uint64(count/devices/2), "device %d", i)
			assert.Equal(t, d.WrittenBytes, shares[i], "Stats agrees with device %d", i)
			writes += d.Writes
		}
		assert.EqualValues(t, count, writes, "none is split")
	})
}

func TestEveryPageOfAListArrivesOverTwoDevices(t *testing.T) {
	const size = 16 << 10
	onFabrics(t, efaemu.Options{Devices: 2, SendQueueDepth: 16}, func(t *testing.T, l *lab) {
		h := l.host()
		c := l.connect(h)
		for _, count := range []int{1, 10, 16, 17, 96} {
			from, into, want := c.filled(byte(count+1), count*size), c.alloc(count*size), make([]byte, count*size)
			var pages []sdk.Page
			for local, remote := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
				pages = append(pages, sdk.Page{Local: local * size, Remote: int64(remote * size), Len: size})
				copy(want[remote*size:], from.Bytes()[local*size:][:size])
			}
			written := c.moved(func() { require.NoError(t, c.remote.WritePages(c.ctx, from.All(), pages)) })
			require.True(t, h.holds(0, want), "%d pages", count)
			read := c.moved(func() { require.NoError(t, c.remote.ReadPages(c.ctx, into.All(), pages)) })
			c.same(from.Bytes(), into.Bytes(), "pages")

			for _, shares := range [][]uint64{written, read} {
				assert.EqualValues(t, count*size, shares[0]+shares[1])
				// How evenly depends on which device is the quicker.
				assert.Equal(t, count > 1, min(shares[0], shares[1]) > 0, "%d pages", count)
			}
			for _, d := range c.node.Stats().Devices {
				assert.Zero(t, d.InFlight, "%s after %d pages", d.Device.Name, count)
			}
		}
	})
}

func TestMoreOperationsThanACompletionQueueHoldsDoNotOverrunIt(t *testing.T) {
	const count = 20_000
	onEFA(t, config.EFADirect, efaemu.Options{MaxDelay: efaemu.None, SendQueueDepth: 32768}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.MaxInFlight = 1 << 16
		c := newClient(t, cfg)
		c.dial(l.host().card)
		into := c.alloc(8 * count)
		var ops []sdk.Op
		for i := range count {
			ops = append(ops, c.remote.ReadOp(sdk.OpID(i), into.Span(8*i, 8), int64(8*i)))
		}
		queue, batch := c.submit(ops...), make([]sdk.Completion, 1024)
		for left := count; left > 0; {
			n, err := queue.Wait(c.ctx, batch)
			require.NoError(t, err)
			for _, done := range batch[:n] {
				require.NoError(t, done.Err)
			}
			left -= n
		}
		c.same(pattern(hostSeed, 8*count), into.Bytes(), "reads")
	})
}
