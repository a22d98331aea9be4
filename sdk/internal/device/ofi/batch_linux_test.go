package ofi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

func TestEachUseOfASlotHasAContextOfItsOwn(t *testing.T) {
	const contextSize = 64 // of an fi_context2, which the provider may overwrite
	var b batch
	require.NoError(t, b.open())
	defer b.close()
	for _, slot := range []uint32{0, 1, maxContexts - 1} {
		c, seen := device.Context{Slot: slot}, make(map[uintptr]bool)
		for range device.Generations {
			pointer := b.pointer(c)
			require.False(t, seen[pointer])
			found, ok := b.context(pointer)
			require.True(t, ok)
			require.Equal(t, c, found)
			last, _ := b.context(pointer + contextSize - 1)
			require.Equal(t, slot, last.Slot, "it ends within its slot")
			seen[pointer], c = true, c.Next()
		}
	}
	for _, stray := range []uintptr{0, b.pointer(device.Context{}) - 1, b.pointer(device.Context{Slot: maxContexts - 1}) + slotSize} {
		_, ok := b.context(stray)
		assert.False(t, ok)
	}
}

func TestAFaultHasAnErrnoWhateverTheProviderReports(t *testing.T) {
	assert.ErrorIs(t, newFault(int32(sys.FI_ECANCELED), ""), sys.FI_ECANCELED)
	assert.ErrorIs(t, newFault(-int32(sys.FI_ECANCELED), ""), sys.FI_ECANCELED)
	assert.ErrorIs(t, newFault(0, ""), sys.FI_EOTHER)
}
