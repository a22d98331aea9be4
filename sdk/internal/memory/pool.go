package memory

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
)

// Buffer is registered memory from a Pool.
type Buffer struct {
	Data  []byte
	block *block
}

// Local describes the buffer's first length bytes to a device.
func (b *Buffer) Local(w *ofi.Worker, length int) ofi.Local {
	return b.block.local(w, b.Data[:length])
}

// Pool is a stack of the SDK's own buffers, which grows a slab at a time. No
// peer is ever given a key to them. It does no locking.
type Pool struct {
	registry      *Registry
	size, perSlab int
	only          *ofi.Worker
	slabs         []*block
	free          []*Buffer
	unused        int // the fewest that were free since Trim
}

// NewPool returns an empty pool. If only is not nil, no other device can use its buffers.
func (r *Registry) NewPool(size, perSlab int, only *ofi.Worker) *Pool {
	return &Pool{registry: r, size: size, perSlab: perSlab, only: only}
}

// Get returns a buffer, which holds whatever it held before.
func (p *Pool) Get() (*Buffer, error) {
	if len(p.free) == 0 {
		if err := p.grow(); err != nil {
			return nil, err
		}
	}
	last := len(p.free) - 1
	b := p.free[last]
	p.free, p.unused = p.free[:last], min(p.unused, last)
	return b, nil
}

// Put takes a buffer back.
func (p *Pool) Put(b *Buffer) { p.free = append(p.free, b) }

func (p *Pool) grow() error {
	// The odd stride keeps the buffers' first lines from competing for one cache set.
	stride := (p.size+63)&^63 | 64
	m, err := Map(stride * p.perSlab)
	if err != nil {
		return err
	}
	slab := &block{data: m.Data, mapping: m, only: p.only, writable: true}
	if err := p.registry.add(slab); err != nil {
		return err
	}
	p.slabs = append(p.slabs, slab)
	buffers := make([]Buffer, p.perSlab)
	for i := p.perSlab - 1; i >= 0; i-- {
		buffers[i] = Buffer{Data: m.Data[i*stride:][:p.size:p.size], block: slab}
		p.Put(&buffers[i])
	}
	return nil
}

// Trim takes out the slabs of which no buffer has been used since the last call, and returns what
// frees them, or nil. It leaves keep slabs.
func (p *Pool) Trim(keep int) (free func()) {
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
	if p.unused = len(p.free); len(idle) == 0 {
		return nil
	}
	return func() {
		for _, slab := range idle {
			slab.release()
		}
	}
}

// Close frees all the pool's memory.
func (p *Pool) Close() {
	for _, slab := range p.slabs {
		slab.release()
	}
	p.slabs, p.free, p.unused = nil, nil, 0
}
