package sdk

import (
	"context"

	"github.com/weft-fabric/weft/sdk/internal/engine"
)

// Pool lends registered buffers of one size, so that a busy path neither maps
// nor registers memory. Make one with [Node.NewPool].
type Pool struct {
	node *Node
	pool *engine.Pool
}

// NewPool allocates and registers count buffers of size bytes.
func (n *Node) NewPool(size, count int) (*Pool, error) {
	p, err := n.engine.NewPool(size, count)
	if err != nil {
		return nil, opError("new pool", "", err)
	}
	return &Pool{n, p}, nil
}

// Get waits for a free buffer and returns it as a region, whose Close gives it
// back. The buffer is zeroed, so it never shows one peer another's bytes.
func (p *Pool) Get(ctx context.Context) (*Region, error) {
	r, err := p.pool.Get(ctx)
	return p.node.newRegion("get buffer", r, err)
}

// Close ends the pool. Its memory is freed once the regions that it has lent
// are closed too. Close may be called more than once, and always returns nil.
func (p *Pool) Close() error {
	p.pool.Close()
	return nil
}
