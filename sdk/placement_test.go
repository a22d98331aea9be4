//go:build linux

package sdk_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// policyOf returns the NUMA policy of the mapping that starts at or nearest below data.
func policyOf(t *testing.T, data []byte) (policy string) {
	maps, err := os.ReadFile("/proc/self/numa_maps")
	if os.IsNotExist(err) {
		return "" // a kernel without NUMA has no policies
	}
	require.NoError(t, err)
	for line := range strings.Lines(string(maps)) {
		var start uintptr
		var name string
		if _, err := fmt.Sscanf(line, "%x %s", &start, &name); err == nil && start <= uintptr(unsafe.Pointer(&data[0])) {
			policy = name
		}
	}
	return policy
}

func TestARegionOnANUMANodeHasThatNodesPolicy(t *testing.T) {
	conform(t, func(c *trial) {
		region, err := c.open().AllocOn(4<<20, sdk.OnNUMANode(0))
		require.NoError(c, err)
		assert.Contains(c, []string{"prefer:0", ""}, policyOf(c.T, region.Bytes()))
		assert.Equal(c, make([]byte, 4<<20), region.Bytes())
		assert.NoError(c, region.Close())
	})
}

func TestAPlacementThatNamesNothingHereIsRefused(t *testing.T) {
	conform(t, func(c *trial) {
		node := c.open()
		for want, placement := range map[string]sdk.Placement{
			"names no device": sdk.OnDevices(), `no device "eth99"; it has`: sdk.OnDevices("eth99"), "is negative": sdk.OnNUMANode(-1),
		} {
			_, err := node.AllocOn(8, placement)
			assert.ErrorIs(c, err, sdk.ErrInvalid)
			assert.ErrorContains(c, err, want)
			_, err = node.RegisterOn(make([]byte, 8), placement)
			assert.ErrorContains(c, err, want)
		}
		_, err := node.AllocOn(8, sdk.OnNUMANode(1000))
		assert.ErrorContains(c, err, "NUMA node 1000")
		assert.Zero(c, node.Stats().Regions)
	})
}
