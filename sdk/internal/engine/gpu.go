package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/gpu/cuda"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/topology"
)

// initGPUs loads nothing, unless the node is told that it will use one.
func (n *Node) initGPUs() (err error) {
	cfg := n.Config.WithDefaults()
	n.GPUs = memory.NewGPUs(memory.GPUSettings{
		Load: cuda.Load, Near: n.near, MayBounce: *cfg.GPUBounce, BounceBytes: cfg.GPUBounceMiB << 20,
		HostLocal: func() bool { return n.Provider() == config.SHM },
		Registry:  &n.registry, Quarantine: n.Quarantine, Scheduler: n.Scheduler, Log: n.Log,
	})
	if n.Transfers.GPUs = n.GPUs; cfg.GPUMemory == config.CUDA {
		if _, err = cuda.Load(); err != nil {
			err = fmt.Errorf(`gpu_memory is "cuda", but %w`, err)
		}
	}
	return err
}

// near returns the open devices that may reach a GPU's memory, and those of them that are to.
func (n *Node) near(info gpu.Info) (domains []*memory.Domain, nearest *memory.Placement, err error) {
	if n.Config.GPUMemory != config.CUDA {
		return nil, nil, errors.New(`the node was not opened with gpu_memory = "cuda"`)
	}
	err = fmt.Errorf("%v moves bytes with the CPU", n.Provider())
	for r := range n.Rails.Rails() {
		if d, ok := r.Device.(device.GPURegistrar); ok && r.Hardware {
			if err = d.ReachesGPUs(); err == nil {
				domains = append(domains, r.Domain)
			}
		}
	}
	if domains == nil {
		return nil, nil, err
	}
	if address, err := topology.ParsePCIAddress(info.BusID); err == nil {
		nearest = n.PlaceNear(topology.Local().Function(address))
	}
	if !slices.ContainsFunc(domains, nearest.Has) {
		nearest = nil
	}
	return domains, nearest, nil
}

// AllocGPU returns a region of size zeroed bytes on a GPU.
func (n *Node) AllocGPU(ordinal, size int) (*Region, error) {
	return n.newGPURegion(size, func() (*memory.Claim, error) { return n.GPUs.Alloc(ordinal, size) })
}

// RegisterGPU makes a region of the application's own memory on a GPU.
func (n *Node) RegisterGPU(p gpu.Pointer, length int) (*Region, error) {
	return n.newGPURegion(length, func() (*memory.Claim, error) { return n.GPUs.Register(p, length) })
}

func (n *Node) newGPURegion(size int, claim func() (*memory.Claim, error)) (*Region, error) {
	if size <= 0 {
		return nil, op.Invalid("the size must be positive")
	}
	r, err := n.newRegion(claim)
	return r, gpuError(err)
}

// gpuError gives an error of package memory's its public cause.
func gpuError(err error) error {
	switch {
	case errors.Is(err, gpu.ErrBadMemory):
		return fmt.Errorf("%w: %w", op.ErrInvalid, err)
	case errors.Is(err, memory.ErrBeyondAllocation):
		return fmt.Errorf("%w: %w", op.ErrOutOfRange, err)
	case errors.Is(err, memory.ErrGPUsClosed):
		return op.ErrClosed
	}
	return err
}

// DirectDevices names those that reach some GPU memory themselves.
func (n *Node) DirectDevices(s memory.Segment) (names []string) {
	for r := range n.Rails.Rails() {
		if s.Postable(r.Capabilities) && s.Placement().Has(r.Domain) {
			names = append(names, r.Info.Name)
		}
	}
	return names
}

// Copy moves data to or from the region at an offset, whatever its kind.
func (r *Region) Copy(data []byte, offset int64, stores bool) error {
	all := r.All()
	if err := op.CheckRange("region", offset, int64(len(data)), int64(all.Len())); err != nil {
		return err
	}
	if !r.Lease() {
		return op.ErrRegionClosed
	}
	defer r.EndLease()
	s := all.Slice(int(offset), len(data))
	if err := r.Node.CheckSpan(s, nil, stores); err != nil {
		return err
	}
	if stores {
		return gpuError(s.Store(data))
	}
	return gpuError(s.Load(data))
}

// Wait is work on a GPU that must be done before some of its memory is used.
type Wait struct {
	Local memory.Segment
	After memory.After
}

func (w Wait) barrier() (*memory.Barrier, error) {
	on := w.Local.GPU()
	if on == nil {
		return nil, op.Invalid("only a span of GPU memory can wait for a stream or an event")
	}
	if !w.Local.Region().Lease() {
		return nil, op.ErrRegionClosed
	}
	defer w.Local.Region().EndLease()
	return on.Barrier(w.After)
}

// beginAfter is begin for a checked operation that waits for work on a GPU. A transfer does so by
// itself. A message would lose its place among the others, so then the caller waits.
func (n *Node) beginAfter(ctx context.Context, h *hold, o *Op, parts *Parts, total int, caller *op.Caller) {
	h.post(n)
	plain, waits := *o, []Wait(nil)
	if plain.After = nil; parts != nil {
		waits, parts.Waits = parts.Waits, nil
	} else {
		waits = []Wait{{o.Local, *o.After}}
	}
	var err error
	for i := 0; i < len(waits) && err == nil; i++ {
		if plain.Barrier, err = waits[i].barrier(); err == nil && o.Remote == nil {
			err, plain.Barrier = n.awaitBarrier(ctx, plain.Barrier, waits[i].Local.Region()), nil
		}
	}
	switch {
	case err != nil:
		n.refuse(h, o, caller, err)
	case o.Remote != nil:
		h.take(&o.Peer.Owner)
		o.Peer.Remotes.Begin(&plain.Spec, total, caller)
	default:
		n.begin(ctx, h, &plain, parts, caller)
	}
}

func (n *Node) awaitBarrier(ctx context.Context, b *memory.Barrier, region *memory.Region) error {
	return b.Await(ctx, func() error {
		if n.Closing() {
			return op.ErrClosed
		} else if region.Closed() {
			return op.ErrRegionClosed
		}
		return nil
	})
}

// Publish comes before the application gets a result, which may tell it that a NIC has written to a GPU.
func (n *Node) Publish(r *op.Result) {
	if r.Kind != op.Recv && r.Kind != op.Read && r.Kind != op.Atomic {
		return
	}
	if err := n.GPUs.FlushWrites(); err != nil && r.Err == nil {
		r.Err = err
	}
}
