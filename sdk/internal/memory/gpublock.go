package memory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// ErrBeyondAllocation is in the chain of the error for a range that starts in a GPU's allocation, and leaves it.
var ErrBeyondAllocation = errors.New("the range leaves its allocation")

var errOnGPU = fmt.Errorf("%w: the CPU cannot touch a GPU's memory", errors.ErrUnsupported)

// OnGPU is what is known of a block in a GPU's memory. It never changes once its region exists.
// The block's data has the device address, and is never read or written.
type OnGPU struct {
	GPUs       *GPUs
	Allocation gpu.Allocation
	// Direct has the devices that may reach it themselves. If there are none, Reason says why.
	Direct []*Domain
	Reason string
	// Shared says that it goes by its handle instead, where a peer can use that.
	Shared bool

	card  *card
	owned bool // Weft allocated it
}

// Info describes its GPU.
func (o *OnGPU) Info() gpu.Info { return o.card.Info() }

// WhyBounced says why it goes through bounce buffers to a peer whose links do not reach it.
func (o *OnGPU) WhyBounced() string {
	return cmp.Or(o.Reason, "the peer's links are on devices that cannot reach the GPU")
}

// Alloc returns size zeroed bytes of a GPU's.
func (g *GPUs) Alloc(ordinal, size int) (*Claim, error) {
	c, err := g.open(ordinal)
	if err != nil {
		return nil, err
	}
	defer c.release()
	p, err := c.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("allocate %s on GPU %d: %w", device.Size(size), ordinal, err)
	}
	return g.claim(c, gpu.Allocation{Ordinal: ordinal, Base: p, Size: size, Shareable: true}, true, p, size)
}

// Register claims the application's memory on a GPU.
func (g *GPUs) Register(p gpu.Pointer, length int) (*Claim, error) {
	driver, err := g.Load()
	if err != nil {
		return nil, err
	}
	a, err := driver.Locate(p)
	if err != nil {
		return nil, err
	}
	if offset := int(p - a.Base); length > a.Size-offset {
		return nil, fmt.Errorf("%w: %d bytes at offset %d of an allocation of %d", ErrBeyondAllocation, length, offset, a.Size)
	}
	c, err := g.open(a.Ordinal)
	if err != nil {
		return nil, err
	}
	defer c.release()
	if err := c.CheckMapped(p, length); err != nil {
		return nil, err
	}
	return g.claim(c, a, false, p, length)
}

// claim takes the direct path if registering on it succeeds, since a provider may offer what its build lacks.
func (g *GPUs) claim(c *card, a gpu.Allocation, owned bool, p gpu.Pointer, length int) (*Claim, error) {
	data := unsafe.Slice(*(**byte)(unsafe.Pointer(&p)), length)
	on := &OnGPU{GPUs: g, Allocation: a, card: c}
	c.SyncCopies(p)
	var nearest *Placement
	add := func() (*block, error) {
		b := &block{data: data, writable: true, gpu: on, placement: nearest}
		c.users.Add(1)
		if on.Direct != nil {
			g.countDirect(c, 1)
		}
		return b, g.Registry.add(b)
	}
	var b *block
	var err error
	if on.Direct, nearest, err = g.near(c.Info(), a); err == nil {
		b, err = add()
	}
	if err != nil {
		on.Direct, nearest, on.Reason = nil, nil, err.Error()
		if on.Shared, err = a.Shareable && g.HostLocal(), nil; !on.Shared {
			err = g.Bouncing(on.Reason)
		}
		if err == nil {
			b, err = add()
		}
	}
	if err != nil {
		if owned {
			_ = c.Free(p) // the first failure is the one to report
		}
		return nil, err
	}
	on.owned = owned
	return &Claim{Data: data, block: b, placement: nearest}, nil
}

func (g *GPUs) near(info gpu.Info, a gpu.Allocation) ([]*Domain, *Placement, error) {
	switch domains, nearest, err := g.Near(info); {
	case err != nil:
		return nil, nil, err
	case a.Managed:
		return nil, nil, errors.New("managed memory cannot be given to a NIC")
	case info.Ordering == gpu.Unordered:
		return nil, nil, fmt.Errorf("GPU %d has no way to make a NIC's writes visible", info.Ordinal)
	default:
		return domains, nearest, nil
	}
}

// register opens a part of the block to a device.
func (o *OnGPU) register(on device.Registrar, data []byte, access device.Access) (device.Registration, error) {
	registrar, able := on.(device.GPURegistrar)
	if !able || !o.reachedBy(on) {
		return device.Registration{}, fmt.Errorf("%w: this needs the direct path to the GPU: %s", errors.ErrUnsupported, o.WhyBounced())
	}
	return registrar.RegisterGPU(o.card.GPU, gpu.Pointer(address(data)), len(data), access)
}

func (o *OnGPU) reachedBy(on device.Registrar) bool {
	return slices.ContainsFunc(o.Direct, func(d *Domain) bool { return d.Registrar == on })
}

func (o *OnGPU) postable(c *device.Capabilities) bool {
	return slices.ContainsFunc(o.Direct, func(d *Domain) bool { return d.Registrar.(device.Device).Capabilities() == c })
}

func (o *OnGPU) free() {
	if o.Direct != nil {
		o.GPUs.countDirect(o.card, -1)
	}
	if o.owned {
		_ = o.card.Free(o.Allocation.Base) // only a context that is lost refuses, and that has freed it
	}
	o.card.release()
}

// GPU returns what is known of a segment's GPU memory, or nil if it is the host's.
func (s Segment) GPU() *OnGPU {
	if s.Kind() != GPU {
		return nil
	}
	return s.region.block.gpu
}

// Pointer returns the device address of a segment of a GPU's.
func (s Segment) Pointer() gpu.Pointer { return gpu.Pointer(address(s.data)) }

// Copy runs copies between the block, pinned buffers and what is mapped. Its caller holds a lease.
func (o *OnGPU) Copy(copies []gpu.Copy) error {
	if err := o.card.Copy(copies); err != nil {
		return fmt.Errorf("copy on GPU %d: %w", o.Allocation.Ordinal, err)
	}
	return nil
}
