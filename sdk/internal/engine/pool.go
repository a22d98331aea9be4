package engine

import (
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// Pool lends registered buffers of one size, so that a busy path neither maps
// nor registers memory.
type Pool struct {
	node   *Node
	size   int
	free   chan []byte
	closed chan struct{}

	mu    sync.Mutex
	slabs []*memory.Claim // nil once closed
}

// poolAlignment keeps buffers off each other's cache lines.
const poolAlignment = 64

// NewPool allocates and registers count buffers of size bytes.
func (n *Node) NewPool(size, count int) (*Pool, error) {
	if size <= 0 || count <= 0 || size > math.MaxInt/count/2 {
		return nil, op.Invalid(fmt.Sprintf("%d buffers of %d bytes", count, size))
	}
	if n.Closing() {
		return nil, op.ErrClosed
	}
	stride := n.registry.Stride((size + poolAlignment - 1) &^ (poolAlignment - 1))
	slab, err := n.registry.AllocSlab(stride*count, stride)
	if err != nil {
		return nil, err
	}
	p := &Pool{node: n, size: size, free: make(chan []byte, count), closed: make(chan struct{}), slabs: []*memory.Claim{slab}}
	for i := range count {
		p.free <- slab.Data[i*stride:][:size:size]
	}
	n.regions.Add(1)
	return p, nil
}

// Get waits for a free buffer and returns it as a region, whose Close gives it
// back. The buffer is zeroed, so it never shows one peer another's bytes.
func (p *Pool) Get(ctx context.Context) (*Region, error) {
	var data []byte
	select {
	case data = <-p.free:
	case <-p.closed:
	case <-p.node.Life.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if data == nil || p.slabs == nil {
		return nil, op.ErrClosed
	}
	r, err := p.node.Register(data)
	if err != nil {
		p.free <- data
		return nil, err
	}
	r.pool = p
	return r, nil
}

// put takes back the memory of a region. A nil pool has lent none.
func (p *Pool) put(data []byte) {
	if p != nil {
		clear(data)
		p.free <- data
	}
}

// replace makes up for a buffer that is quarantined.
func (p *Pool) replace() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slabs == nil {
		return
	}
	slab, err := p.node.registry.Alloc(p.size)
	if err != nil {
		p.node.Scheduler.Go(func() { p.node.Log.Warn("a pool has lost a buffer", "reason", err) })
		return
	}
	p.slabs = append(p.slabs, slab)
	p.free <- slab.Data
}

// Close ends the pool. Its memory is freed once the regions that it has lent
// are closed too.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slabs == nil {
		return
	}
	close(p.closed)
	for _, slab := range p.slabs {
		slab.Unlist()
		slab.Release()
	}
	p.slabs = nil
	p.node.regions.Add(-1)
}
