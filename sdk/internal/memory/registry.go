package memory

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/sys"
)

// Registry keeps every block registered on every device that needs that, so that
// posting never has to ask. It is safe for concurrent use; the zero value is ready.
type Registry struct {
	// Sharing says which of the memory from Alloc peers can map. It is set before the first.
	Sharing memfd.Policy

	// roster is held to read while a block is added or freed, and to write while a device
	// is, or a registration is replaced.
	roster  sync.RWMutex
	devices []*Domain

	mu     sync.Mutex
	blocks map[*block]struct{}
	index  index
	bytes  atomic.Int64
}

// Domain is a device as its registrations know it.
type Domain struct {
	device.Registrar
	// Index numbers it among the node's.
	Index int
	// Name is what a Placement calls it.
	Name string
}

// block is memory with one local registration on each device.
type block struct {
	registry  *Registry
	data      []byte
	mapping   *Mapping        // if it is ours to unmap
	pinner    *runtime.Pinner // if it is the caller's
	only      *Domain         // if no other device uses it
	placement *Placement      // where it is registered from the start
	writable  bool
	paged     bool        // see Segment.Paged
	file      *mappedFile // if it is one
	gpu       *OnGPU      // if it is a GPU's
	unpinned  atomic.Bool // it is a file that a device could not register
	claims    int         // under Registry.mu

	// registrations is by the device's index, and replaced whole.
	registrations atomic.Pointer[[]device.Registration]
	storing       sync.Mutex
}

// pinned is the set of every block's pinner.
var pinned sync.Map

// Bytes returns the size of all blocks.
func (r *Registry) Bytes() int64 { return r.bytes.Load() }

// AddDevice registers every block on a device that needs that.
func (r *Registry) AddDevice(d *Domain) error {
	r.roster.Lock()
	defer r.roster.Unlock()
	r.devices = append(r.devices, d)
	for b := range r.blocks {
		if err := b.register(d); err != nil {
			return err
		}
	}
	return nil
}

// RemoveDevice forgets a device, which closes its registrations itself.
func (r *Registry) RemoveDevice(d *Domain) {
	r.roster.Lock()
	defer r.roster.Unlock()
	r.devices = slices.DeleteFunc(r.devices, func(other *Domain) bool { return other == d })
	for b := range r.blocks {
		if d.Index < len(*b.registrations.Load()) {
			b.store(d, device.Registration{})
		}
	}
}

func (b *block) registerOnAll(domains []*Domain) error {
	devices, faults := make([]device.Registrar, len(domains)), make([]error, len(domains))
	for i, d := range domains {
		if b.only == nil { // one registration is not worth a goroutine for each device
			devices[i] = d.Registrar
		}
	}
	device.RegisterOnEach(devices, func(i int) bool {
		faults[i] = b.register(domains[i])
		return faults[i] == nil
	})
	return cmp.Or(faults...)
}

// register leaves out a device that has failed: posts there fail, and go elsewhere.
func (b *block) register(d *Domain) error {
	if len(b.data) == 0 || b.only != nil && b.only != d || !b.placement.Has(d) || b.gpu != nil && !b.gpu.reachedBy(d.Registrar) {
		return nil
	}
	registration, err := b.registerOn(d)
	switch {
	case err == nil:
		b.store(d, registration)
	case b.gpu != nil: // a provider reports the GPU driver's faults as its device's
	case errors.Is(err, device.ErrFailed):
		return nil
	case b.file != nil: // as on a disk, where the kernel lets no device write
		b.unpinned.Store(true)
		return nil
	case errors.Is(err, device.ErrOnlyWritable):
	case !b.writable && errors.Is(err, sys.FI_EFAULT):
		return fmt.Errorf("%w; older kernels let a device read a read-only mapping only if it is MAP_PRIVATE", err)
	}
	return err
}

func (b *block) registerOn(d *Domain) (device.Registration, error) {
	if b.gpu != nil {
		return b.gpu.register(d.Registrar, b.data, b.access())
	}
	return d.Register(b.data, b.access())
}

func (b *block) access() device.Access {
	if b.writable {
		return device.Origin | device.Target
	}
	return device.Origin
}

func (b *block) store(d *Domain, registration device.Registration) {
	b.storing.Lock()
	defer b.storing.Unlock()
	old := *b.registrations.Load()
	all := make([]device.Registration, max(len(old), d.Index+1))
	copy(all, old)
	all[d.Index] = registration
	b.registrations.Store(&all)
}

var noRegistrations []device.Registration

// add takes over b, and frees it if it fails.
func (r *Registry) add(b *block) error {
	b.registry, b.claims = r, 1
	b.registrations.Store(&noRegistrations)
	r.roster.RLock()
	defer r.roster.RUnlock()
	if err := b.registerOnAll(r.devices); err != nil {
		b.free()
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.blocks == nil {
		r.blocks = make(map[*block]struct{})
	}
	r.blocks[b] = struct{}{}
	r.bytes.Add(int64(len(b.data)))
	return nil
}

func (b *block) release() {
	r := b.registry
	r.roster.RLock()
	defer r.roster.RUnlock()
	r.mu.Lock()
	b.claims--
	last := b.claims == 0
	if last {
		delete(r.blocks, b)
		r.bytes.Add(-int64(len(b.data)))
	}
	r.mu.Unlock()
	if last {
		b.free()
	}
}

func (b *block) free() {
	for _, registration := range *b.registrations.Load() {
		registration.Close()
	}
	if b.pinner != nil {
		b.pinner.Unpin()
		pinned.Delete(b.pinner)
	}
	if b.gpu != nil {
		b.gpu.free()
	}
	if b.file != nil {
		b.file.close()
	}
	if b.mapping != nil {
		b.mapping.Close()
	}
}

func (b *block) desc(d *Domain) device.Desc {
	if all := *b.registrations.Load(); d.Index < len(all) {
		return all[d.Index].Desc
	}
	return 0
}
