package memory

import (
	"cmp"
	"errors"
	"runtime"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// ErrUnreadable is the error for memory that would crash whoever touched it.
var ErrUnreadable = errors.New("the CPU cannot read all of the memory: it is unmapped, PROT_NONE, past the end of its file, or a device's")

// protection is what the CPU may do with memory.
type protection uint8

const (
	inaccessible protection = iota
	readOnly
	readWrite
)

// Claim is a region's hold on a block, or on a part of one.
type Claim struct {
	Data      []byte
	block     *block
	places    [2]int // in the index; under Registry.mu
	listed    bool
	placement *Placement
}

// Alloc maps size zeroed bytes.
func (r *Registry) Alloc(size int) (*Claim, error) { return r.AllocSlab(size, wholePages(size)) }

// AllocSlab is Alloc for memory that holds a region in each stride bytes.
func (r *Registry) AllocSlab(size, stride int) (*Claim, error) {
	return r.alloc(size, stride, nil, -1)
}

// Register claims the caller's memory. Inside a listed claim, it shares that one's block.
func (r *Registry) Register(data []byte) (*Claim, error) { return r.RegisterOn(data, nil) }

// RegisterOn is Register for memory that is held to devices. With nil, it is placed as the claim that it shares with.
func (r *Registry) RegisterOn(data []byte, p *Placement) (*Claim, error) {
	if len(data) == 0 {
		return r.Alloc(0)
	}
	r.mu.Lock()
	if outer := r.index.find(data); outer != nil {
		defer r.mu.Unlock()
		c := &Claim{Data: data, block: outer.block, placement: cmp.Or(p, outer.placement)}
		c.block.claims++
		r.index.add(c)
		return c, nil
	}
	r.mu.Unlock()
	access := protectionOf(data)
	if access == inaccessible {
		return nil, ErrUnreadable
	}
	b := &block{data: data, writable: access == readWrite, pinner: new(runtime.Pinner), placement: p}
	b.paged = r.Sharing != memfd.Never && pagedIn(data)
	b.pinner.Pin(&data[0]) // does nothing to memory that is not Go's
	// A Pinner that is collected while it pins is a panic, and a region that is
	// never closed should only be a leak.
	pinned.Store(b.pinner, nil)
	return r.claim(b)
}

func (r *Registry) claim(b *block) (*Claim, error) {
	if err := r.add(b); err != nil {
		return nil, err
	}
	c := &Claim{Data: b.data, block: b, placement: b.placement}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.add(c)
	return c, nil
}

// Unlist stops later registrations from sharing the claim. Its owner may be about
// to unmap the memory, and other memory may then appear at the same address.
func (c *Claim) Unlist() {
	r := c.block.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.remove(c)
}

// Release ends a claim that is unlisted. The block goes with its last one.
func (c *Claim) Release() { c.block.release() }

// Discard gives the pages back, if they are the claim's alone and hold nothing to keep.
func (c *Claim) Discard() {
	b := c.block
	b.registry.mu.Lock()
	defer b.registry.mu.Unlock()
	if b.claims == 1 && b.mapping != nil && b.file == nil {
		b.mapping.Discard()
	}
}

// Shares reports whether two claims are under the same registrations.
func (c *Claim) Shares(other *Claim) bool { return c.block == other.block }

// Reregister gives the claim, and those that share with it, a new registration on
// a device. The caller must close the old one, which it returns.
func (c *Claim) Reregister(d *Domain) (old device.Registration, err error) {
	b := c.block
	b.registry.roster.Lock()
	defer b.registry.roster.Unlock()
	fresh, err := b.registerOn(d)
	if err != nil {
		return old, err
	}
	if all := *b.registrations.Load(); d.Index < len(all) {
		old = all[d.Index]
	}
	b.store(d, fresh)
	return old, nil
}

// Writable reports whether the memory can be stored to.
func (c *Claim) Writable() bool { return c.block.writable }
