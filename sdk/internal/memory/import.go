package memory

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// Share returns the handle by which another process maps the allocation of a segment of a GPU's,
// and the segment's offset in that. Its caller holds a lease.
func (s Segment) Share() (h gpu.Handle, offset int, err error) {
	on := s.GPU()
	if on == nil || !on.Allocation.Shareable {
		return h, 0, errors.New("the window is not in GPU memory from cuMemAlloc")
	}
	h, err = on.card.Share(on.Allocation.Base)
	return h, int(s.Pointer() - on.Allocation.Base), err
}

// Import is a window in another process's GPU memory. It is mapped for each of this node's GPUs that uses it.
type Import struct {
	handle  gpu.Handle
	offset  int
	mapping sync.Mutex
	views   atomic.Pointer[[]view] // replaced whole
}

type view struct {
	card *card
	base gpu.Pointer
}

// NewImport maps nothing yet.
func NewImport(h gpu.Handle, offset int) *Import {
	i := &Import{handle: h, offset: offset}
	i.views.Store(new([]view))
	return i
}

// Base returns the window's address for copies with a block, or zero before Map. It may be called under any lock.
func (i *Import) Base(on *OnGPU) gpu.Pointer { return i.baseFor(on.card) }

func (i *Import) baseFor(c *card) gpu.Pointer {
	for _, v := range *i.views.Load() {
		if v.card == c {
			return v.base.Add(i.offset)
		}
	}
	return 0
}

// Map maps it for a block's GPU, unless it is. Its caller holds a lease on the block.
func (i *Import) Map(on *OnGPU) error { return i.mapFor(on.GPUs, on.card) }

// MapForAll maps it for each GPU that a node has open, and fails if none can reach it.
func (i *Import) MapForAll(g *GPUs) (err error) {
	for _, c := range g.hold(func(*card) bool { return true }) {
		err = cmp.Or(i.mapFor(g, c), err)
		c.release()
	}
	if len(*i.views.Load()) > 0 {
		return nil
	}
	return err
}

func (i *Import) mapFor(g *GPUs, c *card) error {
	g.Scheduler.Lock(&i.mapping)
	defer i.mapping.Unlock()
	if i.baseFor(c) != 0 {
		return nil
	}
	base, err := c.Map(i.handle)
	if err != nil {
		return fmt.Errorf("the peer's GPU memory cannot be mapped: %w", err)
	}
	c.users.Add(1)
	i.views.Store(new(append([]view{{c, base}}, *i.views.Load()...)))
	return nil
}

// Close unmaps it, which must come before its owner frees it.
func (i *Import) Close() {
	for _, v := range *i.views.Load() {
		_ = v.card.Unmap(v.base) // only a context that is lost refuses, and that maps nothing
		v.card.release()
	}
}
