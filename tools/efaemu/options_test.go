package efaemu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestBadOptionsAndControlsAreExplained(t *testing.T) {
	network, err := efaemu.Join(t.TempDir())
	require.NoError(t, err)
	for want, o := range map[string]efaemu.Options{
		"Devices is 33, and must be from 1 to 32": {Devices: 33},
		"Devices is -1":                                 {Devices: -1},
		"SendQueueDepth is -1":                          {SendQueueDepth: -1},
		"ReceiveQueueDepth is 1000000":                  {ReceiveQueueDepth: 1e6},
		"Unopenable is 2, and must be from 0 to 1":      {Devices: 2, Unopenable: []int{2}},
		"a device in Denied is -1, and must be from 0 ": {Denied: []int{-1}},
	} {
		_, err := network.Env(o)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, network.Self().FailDevice(32), "must be from 0 to 31")
	assert.ErrorContains(t, network.Self().LoseEndpoint([]byte{1, 2}), "0102 is not an EFA address")
}

func TestHostHasNoCountersBeforeItStarts(t *testing.T) {
	network, err := efaemu.Join(t.TempDir())
	require.NoError(t, err)
	for _, prepare := range []func() error{func() error { return nil }, network.Self().Lose} {
		require.NoError(t, prepare())
		devices, err := network.Self().Counters()
		require.NoError(t, err)
		assert.Empty(t, devices)
	}
}
