package ofi

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// askForGPUs returns what a provider offers with FI_HMEM, or nil. Only hardware is asked: a provider
// that moves bytes with the CPU would copy a GPU's one piece at a time, and slow host memory down too.
func askForGPUs(provider config.Provider, endpoint config.Endpoint, source Source) (list *sys.Info) {
	t := traits.Of(provider, endpoint)
	if !source.GPU || !t.Hardware {
		return nil
	}
	hmem := hint{apply: func(q *query) {
		q.hints.Caps |= sys.FI_HMEM
		q.hints.DomainAttr.MrMode |= sys.FI_MR_HMEM
	}}
	if t.Atomics {
		list, _ = ask(append(hintsFor(provider, endpoint, source, true), hmem))
	}
	if list == nil {
		list, _ = ask(append(hintsFor(provider, endpoint, source, false), hmem))
	}
	return list
}

// ReachesGPUs implements [device.GPURegistrar].
func (d *Device) ReachesGPUs() error {
	if library, _ := sys.Library(); d.info.Caps&sys.FI_HMEM == 0 {
		return fmt.Errorf("libfabric %v offers no FI_HMEM on %s; it must be built with CUDA support, for a NIC that has GPUDirect RDMA", library.Version, d.limits.Domain)
	}
	return nil
}

// RegisterGPU implements [device.GPURegistrar]. It gives a dmabuf where both sides know
// of those, and otherwise the address, which needs the kernel's peer-memory module.
func (d *Device) RegisterGPU(on gpu.GPU, p gpu.Pointer, length int, access device.Access) (r device.Registration, err error) {
	start := *(*unsafe.Pointer)(unsafe.Pointer(&p))
	attr := sys.MrAttr{IovCount: 1, Access: flagsOf(access), RequestedKey: wire.Random() & d.keyMask, Iface: sys.FI_HMEM_CUDA}
	*attr.Device.Cuda() = int32(on.Info().Ordinal)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	// libfabric calls the driver, and sets no context for that.
	register := func(flags uint64) (err error) {
		entered := on.Enter(func() {
			r, err = d.enrol(start, length, 0, access, func(mr **sys.FidMr) error { return sys.MrRegattr(d.domain, &attr, flags, mr) })
		})
		return errors.Join(entered, err)
	}
	if on.Info().Dmabuf && sys.APIVersion() >= sys.FI_VERSION(1, 20) {
		if fd, err := on.Export(p, length); err == nil {
			defer func() { _ = unix.Close(fd) }()
			skew := int(p) % os.Getpagesize()
			dmabuf := &sys.MrDmabuf{Fd: int32(fd), Offset: uint64(skew), Len: uint64(length), BaseAddr: unsafe.Add(start, -skew)}
			pinner.Pin(dmabuf)
			// The two share a union, which bindings made from headers before 1.20 do not show.
			if attr.MrIov = (*sys.Iovec)(unsafe.Pointer(dmabuf)); register(sys.FI_MR_DMABUF) == nil {
				return r, nil
			}
		}
	}
	attr.MrIov = &sys.Iovec{Base: start, Len: uint64(length)}
	pinner.Pin(attr.MrIov)
	if err = register(0); errors.Is(err, sys.FI_ENOSYS) {
		err = fmt.Errorf("%w; this libfabric was built without CUDA support, or could not load libcudart.so", err)
	}
	return r, err
}
