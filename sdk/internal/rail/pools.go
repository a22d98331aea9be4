package rail

import "github.com/weft-fabric/weft/sdk/internal/memory"

// MaxBounce is small enough to stay in the cache between its two copies.
const MaxBounce = 256 << 10

// bounceSizes are the sizes of the buffers that memory which the device does not know is copied
// through, so that a small transfer holds little. The first is for an atomic's words, or a byte that is read back.
var bounceSizes = [...]int{64, 4 << 10, 32 << 10, MaxBounce}

// pools is a rail's own memory, which is registered on its device alone.
type pools struct {
	packets *memory.Pool
	wide    *memory.Pool
	bounces [len(bounceSizes)]*memory.Pool
}

func newPools(registry *memory.Registry, domain *memory.Domain, packetSize, wideSize int) (p pools) {
	p.packets = registry.NewPool(packetSize, 32, domain)
	p.wide = registry.NewPool(wideSize, 4, domain)
	for i, size := range bounceSizes {
		p.bounces[i] = registry.NewPool(size, min(MaxBounce/size, 256), domain)
	}
	return p
}

func (p *pools) bounce(size int) *memory.Pool {
	i := 0
	for bounceSizes[i] < size {
		i++
	}
	return p.bounces[i]
}

func (p *pools) close() {
	p.packets.Close()
	p.wide.Close()
	for _, pool := range p.bounces {
		pool.Close()
	}
}

// Trim gives back the buffers that have lain idle since the last call. It never enters the device.
func (r *Rail) Trim() {
	trim := func(pool *memory.Pool, keep int) {
		if free := pool.Trim(keep); free != nil {
			r.Table.Scheduler.Go(free)
		}
	}
	trim(r.pools.packets, 1) // for heartbeats
	trim(r.pools.wide, 0)
	trim(r.pools.bounces[0], 1)
	for _, pool := range r.pools.bounces[1:] {
		trim(pool, 0)
	}
}
