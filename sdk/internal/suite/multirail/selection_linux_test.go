package multirail

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

func deviceNames(node *sdk.Node) (names []string) {
	for _, d := range node.Devices() {
		names = append(names, d.Name)
	}
	return names
}

func TestEachKindOfDeviceWorksOnTheFabricThatWasAskedFor(t *testing.T) {
	t.Parallel()
	for name, devices := range map[string]efaemu.Options{
		"newer":        {},
		"older":        {NeedsRxCQData: true},
		"no channel":   {NoCompletionChannel: true},
		"short queues": {SendQueueDepth: 4},
	} {
		t.Run(name, func(t *testing.T) {
			onFabrics(t, devices, func(t *testing.T, l *lab) {
				c := l.connect(l.host())
				require.Len(t, c.node.Devices(), 1)
				assert.Equal(t, l.provider.String(), c.node.Devices()[0].Fabric)
				assert.Equal(t, l.provider, c.peer.Provider())
				c.exercise(2)

				word := c.remote.Word64(0)
				_, err := word.Swap(c.ctx, 40)
				require.NoError(t, err)
				old, err := word.Add(c.ctx, 2)
				require.NoError(t, err)
				assert.EqualValues(t, 40, old)
			})
		})
	}
}

func TestEFADirectNeverSettlesForPlainEFA(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{}, func(t *testing.T, l *lab) {
		plain := l.host()
		c := newClient(t, settings(config.EFADirect))
		_, err := c.node.Dial(c.ctx, plain.Listener)
		require.ErrorIs(t, err, sdk.ErrRefused)
		assert.Regexp(t, `the dialer has \W*efa-direct/rdm\W* and the listener \W*efa/rdm`, err.Error())
		_, err = c.node.AddPeer(c.ctx, plain.Address)
		require.ErrorIs(t, err, sdk.ErrInvalid)
		assert.ErrorContains(t, err, "no provider in common")

		both := settings(config.EFADirect)
		both.Providers = append(both.Providers, config.EFA)
		c = newClient(t, both)
		c.dial(plain.card)
		assert.Equal(t, config.EFADirect, c.node.Provider())
		assert.Equal(t, config.EFA, c.peer.Provider())
		c.exercise(2)
	})
}

func TestInterfacesSelectsDevicesByTheirNames(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 3}, func(t *testing.T, l *lab) {
		for _, test := range []struct{ interfaces, want []string }{
			{nil, []string{"rdmap16s27-rdm", "rdmap17s27-rdm", "rdmap18s27-rdm"}},
			{[]string{"rdmap16s27"}, []string{"rdmap16s27-rdm"}},
			{[]string{"rdmap17s27-rdm"}, []string{"rdmap17s27-rdm"}},
			{[]string{"rdmap18s27", "rdmap16s27"}, []string{"rdmap18s27-rdm", "rdmap16s27-rdm"}},
		} {
			cfg := settings(l.provider)
			cfg.Interfaces = test.interfaces
			assert.Equal(t, test.want, deviceNames(newClient(t, cfg).node), "interfaces = %q", test.interfaces)
		}
		for _, interfaces := range [][]string{{"rdmap16"}, {"rdmap16s27", "rdmap99s27"}} {
			cfg := settings(l.provider)
			cfg.Interfaces = interfaces
			_, err := sdk.Open(t.Context(), cfg)
			assert.ErrorContains(t, err, "rdmap17s27", "interfaces = %q must list the devices that exist", interfaces)
		}
	})
}

type writerFunc func(line []byte)

func (f writerFunc) Write(line []byte) (int, error) { f(line); return len(line), nil }

// The second provider's devices open only when the address needs them.
func TestALogHandlerMayCallTheNode(t *testing.T) {
	onFabrics(t, efaemu.Options{Devices: 2, Unopenable: []int{1}}, func(t *testing.T, l *lab) {
		cfg := settings(l.provider)
		cfg.Providers = []config.Provider{config.SHM, l.provider}
		var node *sdk.Node
		called := false
		node, err := sdk.Open(t.Context(), cfg, sdk.WithLogger(slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
			if bytes.Contains(line, []byte("device skipped")) {
				_, err := node.Address()
				called = assert.NoError(t, err)
			}
		}), nil))))
		require.NoError(t, err)
		_, err = node.Address()
		require.NoError(t, errors.Join(err, node.Close()))
		require.True(t, called)
	})
}

func TestADeviceThatCannotBeOpenedIsSkippedAndNamed(t *testing.T) {
	onFabrics(t, efaemu.Options{Devices: 3, Unopenable: []int{1}}, func(t *testing.T, l *lab) {
		c := l.connect(l.hostWith(efaemu.Options{Devices: 3, Unopenable: []int{0}}, hostSpec{}))
		assert.Equal(t, []string{"rdmap16s27-rdm", "rdmap18s27-rdm"}, deviceNames(c.node))
		assert.Regexp(t, `WARN msg="device skipped".*rdmap17s27`, c.log.String())
		assert.NotContains(t, c.moved(func() { c.exercise(2) }), uint64(0))
	})
}

func TestWithNoUsableDeviceOpenFailsOrFallsBackAloud(t *testing.T) {
	t.Parallel()
	for name, devices := range map[string]efaemu.Options{
		"unopenable": {Unopenable: []int{0}},
		"denied":     {Denied: []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFADirect, devices, func(t *testing.T, l *lab) {
				cfg := settings(l.provider)
				_, err := sdk.Open(t.Context(), cfg)
				var refusal *provider.Error
				require.ErrorAs(t, err, &refusal)
				assert.ErrorContains(t, err, "efa-direct")

				cfg.Providers = append(cfg.Providers, config.TCP)
				c := newClient(t, cfg)
				assert.Equal(t, config.TCP, c.node.Provider())
				assert.Regexp(t, `WARN msg="provider passed over" provider=efa-direct reason=".+" using=tcp`, c.log.String())
			})
		})
	}
}

func TestLockedMemoryCountsOnceForEachDevice(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 4, LimitLockedMemory: true}, func(t *testing.T, l *lab) {
		var limit unix.Rlimit
		require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
		limit.Cur = min(limit.Max, 8*mib)
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit))
		if limit.Cur < 8*mib {
			rig.Missing(t, "8 MiB of locked memory; raise `ulimit -Hl`")
		}

		// A node's own buffers take 2 MiB for each device.
		cfg := settings(l.provider)
		cfg.Interfaces = []string{efaemu.DeviceName(0)}
		one := newClient(t, cfg)
		require.NoError(t, one.alloc(3*mib).Close())
		require.NoError(t, one.node.Close())

		cfg.Interfaces = append(cfg.Interfaces, efaemu.DeviceName(1))
		two := newClient(t, cfg)
		before := two.node.Stats().Registrations
		_, err := two.node.Alloc(3 * mib)
		for _, part := range []string{"register 3 MiB", "limit is 8 MiB", "once for each device", "ulimit -l"} {
			assert.ErrorContains(t, err, part)
		}
		assert.Equal(t, before, two.node.Stats().Registrations, "the first device's registration is undone")
		require.NoError(t, two.alloc(mib).Close())
	})
}
