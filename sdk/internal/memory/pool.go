package memory

import (
	"slices"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// Buffer is registered memory from a Pool.
type Buffer struct {
	Data  []byte
	block *block
	pool  *Pool
}

// Desc returns the buffer's descriptor on its pool's device.
func (b *Buffer) Desc() device.Desc { return b.block.desc(b.pool.only) }

// Release puts the buffer back in its pool.
func (b *Buffer) Release() {
	b.pool.mu.Lock()
	b.pool.free = append(b.pool.free, b)
	b.pool.mu.Unlock()
}

// Pool is a stack of the SDK's own buffers, which grows a slab at a time. No
// peer is ever given a key to them.
type Pool struct {
	registry      *Registry
	size, perSlab int
	only          *Domain

	mu     sync.Mutex
	slabs  []*block
	free   []*Buffer
	unused int // the fewest that were free since Trim
}

// nowhere is the domain of memory that no device registers.
var nowhere = new(Domain)

// NewPool returns an empty pool, whose buffers are registered on one device, or on none if that is nil.
func (r *Registry) NewPool(size, perSlab int, only *Domain) *Pool {
	if only == nil {
		only = nowhere
	}
	return &Pool{registry: r, size: size, perSlab: perSlab, only: only}
}

// Take returns a free buffer, which holds whatever it held before, or nil.
func (p *Pool) Take() (b *Buffer) {
	p.mu.Lock()
	if last := len(p.free) - 1; last >= 0 {
		b, p.free, p.unused = p.free[last], p.free[:last], min(p.unused, last)
	}
	p.mu.Unlock()
	return b
}

// Get is Take, but grows the pool if need be.
func (p *Pool) Get() (*Buffer, error) {
	for {
		if b := p.Take(); b != nil {
			return b, nil
		}
		if err := p.Grow(); err != nil {
			return nil, err
		}
	}
}

// Grow maps and registers one more slab.
func (p *Pool) Grow() error {
	// The odd stride keeps the buffers' first lines from competing for one cache set.
	// Its spare line comes first, so that no packet starts a page. On AMD's Zen 3 the kernel would copy
	// such a one into an empty socket, behind the tcp provider's 16-byte header, many times more slowly.
	lines := (p.size + 63) &^ 63
	stride := lines | 64
	m, err := Map(stride * p.perSlab)
	if err != nil {
		return err
	}
	slab := &block{data: m.Data, mapping: m, only: p.only, writable: true}
	if err := p.registry.add(slab); err != nil {
		return err
	}
	buffers := make([]Buffer, p.perSlab)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slabs = append(p.slabs, slab)
	for i := p.perSlab - 1; i >= 0; i-- {
		buffers[i] = Buffer{Data: m.Data[(i+1)*stride-lines:][:p.size:p.size], block: slab, pool: p}
		p.free = append(p.free, &buffers[i])
	}
	return nil
}

// Trim takes out the slabs of which no buffer has been used since the last call, and returns what
// frees them, or nil. It leaves keep slabs.
func (p *Pool) Trim(keep int) (free func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var idle []*block
	if p.unused >= p.perSlab && len(p.slabs) > keep {
		unused := make(map[*block]int)
		for _, b := range p.free[:p.unused] {
			if unused[b.block]++; unused[b.block] == p.perSlab && len(p.slabs)-len(idle) > keep {
				idle, unused[b.block] = append(idle, b.block), -1
			}
		}
		p.free = slices.DeleteFunc(p.free, func(b *Buffer) bool { return unused[b.block] < 0 })
		p.slabs = slices.DeleteFunc(p.slabs, func(slab *block) bool { return unused[slab] < 0 })
	}
	p.gather()
	if p.unused = len(p.free); len(idle) == 0 {
		return nil
	}
	return func() {
		for _, slab := range idle {
			slab.release()
		}
	}
}

// gather puts the oldest slabs' buffers on top. Otherwise the few that heartbeats
// keep using could each lie in a slab of its own, and keep that for good.
func (p *Pool) gather() {
	if len(p.slabs) < 2 {
		return
	}
	bySlab := make(map[*block][]*Buffer, len(p.slabs))
	for _, b := range p.free {
		bySlab[b.block] = append(bySlab[b.block], b)
	}
	p.free = p.free[:0]
	for _, slab := range slices.Backward(p.slabs) {
		p.free = append(p.free, bySlab[slab]...)
	}
}

// Close frees all the pool's memory.
func (p *Pool) Close() {
	p.mu.Lock()
	slabs := p.slabs
	p.slabs, p.free, p.unused = nil, nil, 0
	p.mu.Unlock()
	for _, slab := range slabs {
		slab.release()
	}
}
