package memory

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// Pinned is a bounce buffer for GPU memory: host memory that the driver can copy at full speed.
type Pinned struct {
	Segment
	class  *pinnedClass
	card   *card
	holder *Holder
	// forfeited says that it has left its class, and is unpinned or about to be. It is under the pool's lock.
	forfeited bool
	unpin     sync.Once
}

// Holder counts the buffers that one peer's transfers have. It is under the pool's lock.
type Holder struct{ held [pinnedClasses]int }

// The classes of pinned buffer. Each has its own part of the budget.
const (
	// large and small ones are registered on the devices, and are held while a peer is waited for.
	large = iota
	small
	// brief ones are held only for a copy, so a node can serve its peers whatever it waits for itself.
	brief
	// lent ones are a peer's to read and write, and are never waited for.
	lent
	pinnedClasses
)

type pinnedClass struct {
	pool        *pinnedPool
	index, size int
	unmade      int // how many more there may be
	idle        []*Pinned
}

// pinnedPool makes its buffers as they are first needed. Its lock is a leaf.
type pinnedPool struct {
	gpus    *GPUs
	changed sched.Event

	mu      sync.Mutex
	classes [pinnedClasses]pinnedClass
	closed  bool
}

// maxPinned keeps the driver's calls few, and a transfer's first bytes from waiting long.
const maxPinned = 2 << 20

func (p *pinnedPool) init(g *GPUs) {
	p.gpus = g
	eighth, size := g.BounceBytes/8, min(g.BounceBytes/32, maxPinned)
	for index, c := range [...]struct{ size, budget int }{
		large: {size, 3 * eighth}, small: {max(size/16, 4<<10), eighth}, brief: {size, eighth}, lent: {size, 3 * eighth},
	} {
		p.classes[index] = pinnedClass{pool: p, index: index, size: c.size, unmade: c.budget / c.size}
	}
}

// choose returns the class from which a holder may have a buffer, or nil. A holder gets at most half of
// what is left, so that stuck peers do not keep a healthy one waiting. It needs mu.
func (p *pinnedPool) choose(h *Holder, size int) *pinnedClass {
	if h == nil {
		return p.classes[brief].open(0)
	}
	if size <= p.classes[small].size {
		return p.classes[small].open(h.held[small])
	}
	if c := p.classes[large].open(h.held[large]); c != nil || h.held[large] > 0 {
		return c
	}
	return p.classes[small].open(h.held[small])
}

func (c *pinnedClass) open(held int) *pinnedClass {
	if held >= c.unmade+len(c.idle) {
		return nil
	}
	return c
}

// TakePinned returns a buffer for up to size bytes, perhaps a shorter one, or nil if AwaitPinned must
// come first. It may be called under a peer's lock.
func (o *OnGPU) TakePinned(h *Holder, size int) *Pinned {
	p := &o.GPUs.pinned
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.choose(h, size); c != nil && len(c.idle) > 0 {
		return c.take(h)
	}
	return nil
}

// take needs the pool's lock.
func (c *pinnedClass) take(h *Holder) *Pinned {
	b := c.idle[len(c.idle)-1]
	if c.idle, b.holder = c.idle[:len(c.idle)-1], h; h != nil {
		h.held[c.index]++
	}
	return b
}

// TakeToLend returns a buffer with nothing of another peer's in it. It may take a while, but waits for nobody.
func (o *OnGPU) TakeToLend(h *Holder) (*Pinned, error) {
	p := &o.GPUs.pinned
	for {
		p.mu.Lock()
		switch c := p.classes[lent].open(h.held[lent]); {
		case c == nil || p.closed:
			p.mu.Unlock()
			return nil, errors.New("no bounce buffer is free")
		case len(c.idle) > 0:
			b := c.take(h)
			p.mu.Unlock()
			clear(b.data)
			return b, nil
		default:
			c.unmade--
			p.mu.Unlock()
			if err := c.grow(o.Allocation.Ordinal); err != nil {
				return nil, err
			}
		}
	}
}

// AwaitPinned returns when TakePinned is worth another try: it has made a buffer, or one has come
// back. Its caller need hold no lease.
func (o *OnGPU) AwaitPinned(h *Holder, size int) error {
	p := &o.GPUs.pinned
	p.mu.Lock()
	changed, c, closed := p.changed.Next(), p.choose(h, size), p.closed
	grows := !closed && c != nil && len(c.idle) == 0
	if grows {
		c.unmade--
	}
	p.mu.Unlock()
	switch {
	case closed:
		return ErrGPUsClosed
	case grows:
		return c.grow(o.Allocation.Ordinal)
	case c == nil:
		o.GPUs.Scheduler.Park(context.Background(), changed, sched.Forever)
	}
	return nil
}

func (c *pinnedClass) grow(ordinal int) error {
	b, err := c.make(ordinal)
	if err == nil {
		b.Release()
		return nil
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.unmade++
	c.pool.changed.Fire()
	return fmt.Errorf("pin a bounce buffer of %s: %w", device.Size(c.size), err)
}

func (c *pinnedClass) make(ordinal int) (*Pinned, error) {
	g := c.pool.gpus
	m, err := Map(c.size)
	if err != nil {
		return nil, err
	}
	b := &block{data: m.Data, mapping: m, writable: true}
	if c.index >= brief {
		b.only = nowhere
	}
	if c.index == lent {
		m.share(c.size, g.Registry.Sharing)
	}
	if err := g.Registry.add(b); err != nil {
		return nil, err
	}
	card, err := g.open(ordinal)
	if err == nil {
		if _, err = card.Pin(m.Data); err != nil {
			card.release()
		}
	}
	if err != nil {
		b.release()
		return nil, err
	}
	return &Pinned{Segment: g.Quarantine.NewRegion(&Claim{Data: m.Data, block: b}).All(), class: c, card: card}, nil
}

// Release gives the buffer back, once neither a copy nor the fabric uses it. It may be called under a peer's lock.
func (b *Pinned) Release() {
	p := b.class.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.leaveHolder(); b.forfeited || p.closed {
		p.gpus.Scheduler.Go(b.free)
	} else {
		b.class.idle = append(b.class.idle, b)
	}
}

// Forfeit has the pool make up for a buffer that a lost peer's post may keep for good. No copy
// may use it any more. It may be called under a peer's lock.
func (b *Pinned) Forfeit() {
	p := b.class.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.forfeited {
		return
	}
	b.forfeited = true
	p.gpus.Scheduler.Go(func() {
		b.unpinOnce()
		p.mu.Lock()
		defer p.mu.Unlock()
		b.class.unmade++
		b.leaveHolder()
	})
}

// leaveHolder needs the pool's lock.
func (b *Pinned) leaveHolder() {
	if b.holder != nil {
		b.holder.held[b.class.index]--
		b.holder = nil
	}
	b.class.pool.changed.Fire()
}

func (b *Pinned) unpinOnce() {
	b.unpin.Do(func() {
		_ = b.card.Unpin(b.Pointer()) // only a context that is lost refuses, and that pins nothing
		b.card.release()
	})
}

// free leaves the memory to the quarantine if a fence still has a lease on it.
func (b *Pinned) free() {
	b.unpinOnce()
	b.region.BeginClose()
	b.region.Free(func([]byte) {})
}

func (p *pinnedPool) close() {
	p.mu.Lock()
	var idle []*Pinned
	for i := range p.classes {
		idle, p.classes[i].idle = append(idle, p.classes[i].idle...), nil
	}
	p.closed = true
	p.changed.Fire()
	p.mu.Unlock()
	for _, b := range idle {
		b.free()
	}
}
