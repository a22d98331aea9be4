package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFewBuffersInSteadyUseKeepOneSlab(t *testing.T) {
	const slabs, perSlab = 4, 8
	pool := new(Registry).NewPool(64, perSlab, nil)
	defer pool.Close()
	// use takes buffers, and gives them back one from each slab in turn.
	use := func(count int) {
		buffers := make([]*Buffer, count)
		for i := range buffers {
			var err error
			buffers[i], err = pool.Get()
			require.NoError(t, err)
		}
		for first := range perSlab {
			for i := first; i < count; i += perSlab {
				buffers[i].Release()
			}
		}
	}
	use(slabs * perSlab)
	for range 3 {
		use(slabs)
		if free := pool.Trim(1); free != nil {
			free()
		}
	}
	require.Len(t, pool.slabs, 1)
}
