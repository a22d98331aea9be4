package sdk

import "github.com/weft-fabric/weft/sdk/internal/memory"

// bounceSizes are the sizes of the buffers that plain slices are copied through, so that a small
// transfer holds little. Each slab is as large as the last.
var bounceSizes = [...]int{4 << 10, 32 << 10, maxBounce}

// bouncePools has a pool for each of bounceSizes. It is under Node.mu.
type bouncePools [len(bounceSizes)]*memory.Pool

func newBouncePools(registry *memory.Registry) (pools bouncePools) {
	for i, size := range bounceSizes {
		pools[i] = registry.NewPool(size, maxBounce/size, nil)
	}
	return pools
}

// of returns the pool for a chunk of size bytes, or for a buffer of that size.
func (pools *bouncePools) of(size int) *memory.Pool {
	i := 0
	for bounceSizes[i] < size {
		i++
	}
	return pools[i]
}

// trimPools gives back the node's own buffers that have lain idle. It needs Node.mu.
func (n *Node) trimPools() {
	trim := func(pool *memory.Pool, keep int) {
		if free := pool.Trim(keep); free != nil {
			go free()
		}
	}
	for _, pool := range n.bounces {
		trim(pool, 0)
	}
	trim(n.packets, 1) // for heartbeats
	trim(n.scraps, 1)
	for d := range n.each(n.allDevices()) {
		trim(d.receives, 1)
	}
}
