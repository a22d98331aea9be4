package memory

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sys"
)

// Registry keeps every block registered on every device that needs that, so that
// posting never has to ask. It is safe for concurrent use; the zero value is ready.
type Registry struct {
	// roster is held to read while a block is added or freed, and to write while a device
	// is, or a registration is replaced.
	roster  sync.RWMutex
	devices []*ofi.Worker

	mu     sync.Mutex
	blocks map[*block]struct{}
	index  index
	bytes  atomic.Int64
}

// block is memory with one local registration on each device.
type block struct {
	registry *Registry
	data     []byte
	mapping  *Mapping        // if it is ours to unmap
	pinner   *runtime.Pinner // if it is the caller's
	only     *ofi.Worker     // if no other device uses it
	writable bool
	file     *mappedFile // if it is one
	claims   int         // under Registry.mu

	// registrations is by the device's index, and replaced whole.
	registrations atomic.Pointer[[]ofi.Registration]
}

// pinned is the set of every block's pinner.
var pinned sync.Map

// Bytes returns the size of all blocks.
func (r *Registry) Bytes() int64 { return r.bytes.Load() }

// AddDevice registers every block on a device, if it needs that.
func (r *Registry) AddDevice(w *ofi.Worker) error {
	if !w.NeedsLocal() {
		return nil
	}
	r.roster.Lock()
	defer r.roster.Unlock()
	r.devices = append(r.devices, w)
	for b := range r.blocks {
		if err := b.register(w); err != nil {
			return err
		}
	}
	return nil
}

// RemoveDevice forgets a device, which closes its registrations itself.
func (r *Registry) RemoveDevice(w *ofi.Worker) {
	r.roster.Lock()
	defer r.roster.Unlock()
	r.devices = slices.DeleteFunc(r.devices, func(other *ofi.Worker) bool { return other == w })
	for b := range r.blocks {
		if w.Index() < len(*b.registrations.Load()) {
			b.store(w, ofi.Registration{})
		}
	}
}

// register leaves out a device that has failed: posts there fail, and go elsewhere.
func (b *block) register(w *ofi.Worker) error {
	if len(b.data) == 0 || b.only != nil && b.only != w {
		return nil
	}
	registration, err := w.Register(b.data, b.access())
	switch {
	case err == nil:
		b.store(w, registration)
	case errors.Is(err, ofi.ErrDeviceFailed):
		return nil
	case !b.writable && errors.Is(err, sys.FI_EFAULT):
		return fmt.Errorf("%w; older kernels let a device read a read-only mapping only if it is MAP_PRIVATE", err)
	case b.file != nil && errors.Is(err, sys.FI_EFAULT):
		return fmt.Errorf("%w; the kernel lets a device write only to files in memory, as on tmpfs", err)
	}
	return err
}

func (b *block) access() ofi.Access {
	if b.writable {
		return ofi.Origin | ofi.Target
	}
	return ofi.Origin
}

func (b *block) store(w *ofi.Worker, registration ofi.Registration) {
	old := *b.registrations.Load()
	all := make([]ofi.Registration, max(len(old), w.Index()+1))
	copy(all, old)
	all[w.Index()] = registration
	b.registrations.Store(&all)
}

var noRegistrations []ofi.Registration

// add takes over b, and frees it if it fails.
func (r *Registry) add(b *block) error {
	b.registry, b.claims = r, 1
	b.registrations.Store(&noRegistrations)
	r.roster.RLock()
	defer r.roster.RUnlock()
	for _, w := range r.devices {
		if err := b.register(w); err != nil {
			b.free()
			return err
		}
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
	if b.file != nil {
		b.file.close()
	}
	if b.mapping != nil {
		b.mapping.Close()
	}
}

func (b *block) local(w *ofi.Worker, data []byte) ofi.Local {
	var desc sys.Desc
	if all := *b.registrations.Load(); w.Index() < len(all) {
		desc = all[w.Index()].Desc
	}
	return ofi.NewLocal(data, desc)
}
