package ofi

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// registration is one that is open.
type registration struct {
	mr     *sys.FidMr
	access device.Access
	size   int
}

func flagsOf(access device.Access) (flags uint64) {
	for bit, allows := range [...]uint64{sys.FI_SEND | sys.FI_WRITE, sys.FI_RECV | sys.FI_READ, sys.FI_REMOTE_READ, sys.FI_REMOTE_WRITE} {
		if access&(1<<bit) != 0 {
			flags |= allows
		}
	}
	return flags
}

// Register registers pinned memory that is not empty. It may be called at any time.
func (d *Device) Register(data []byte, access device.Access) (r device.Registration, err error) {
	err = sys.FI_ENOKEY
	// The key is ours to choose on tcp, and a repeated one is refused.
	for tries := 0; errors.Is(err, sys.FI_ENOKEY) && tries < 8; tries++ {
		r, err = d.register(data, access, wire.Random()&d.keyMask)
	}
	return r, err
}

// RegistersSlowly implements [device.Slow].
func (d *Device) RegistersSlowly() bool { return d.traits.Hardware }

// Divert closes a registration, and returns one with its key that lets peers read other
// memory. It is for a provider that takes offsets and lets Weft choose keys, and must not run beside a poll.
func (d *Device) Divert(r *device.Registration, to []byte) (device.Registration, error) {
	key := uint64(r.Key)
	r.Close()
	return d.register(to, device.RemoteRead, key)
}

func (d *Device) register(data []byte, access device.Access, key uint64) (device.Registration, error) {
	start := unsafe.Pointer(&data[0])
	return d.enrol(start, len(data), len(data), access, func(mr **sys.FidMr) error {
		return sys.MrReg(d.domain, start, uint64(len(data)), flagsOf(access), 0, key, 0, mr, nil)
	})
}

// enrol keeps the registration that open makes. pinned is how much of its size is host memory.
func (d *Device) enrol(start unsafe.Pointer, size, pinned int, access device.Access, open func(**sys.FidMr) error) (device.Registration, error) {
	d.lifetime.RLock()
	defer d.lifetime.RUnlock()
	if d.closed {
		return device.Registration{}, device.ErrFailed
	}
	var mr *sys.FidMr
	if err := open(&mr); err != nil {
		return device.Registration{}, d.explainRegister(size, access, err)
	}
	r := device.Registration{Desc: device.Desc(sys.MrDesc(mr)), Key: device.Key(sys.MrKey(mr)), Registrar: d, Handle: device.Handle(addressOf(mr))}
	if d.info.DomainAttr.MrMode&sys.FI_MR_VIRT_ADDR != 0 {
		r.Base = device.Address(uintptr(start))
	}
	d.registryMu.Lock()
	defer d.registryMu.Unlock()
	d.registrations[r.Handle] = registration{mr, access, pinned}
	d.registered += int64(pinned)
	*d.tally(access)++
	return r, nil
}

func (d *Device) explainRegister(size int, access device.Access, err error) error {
	what := fmt.Sprintf("register %s on %s", device.Size(size), d.limits.Domain)
	if errors.Is(err, sys.FI_EIO) || errors.Is(err, sys.FI_ENODEV) {
		return fmt.Errorf("%s: %w: %w", what, device.ErrFailed, err)
	}
	if explained := d.explainEFARegister(size, access, err); explained != nil {
		return fmt.Errorf("%s: %w", what, explained)
	}
	return fmt.Errorf("%s: %w", what, d.explainLimit(err))
}

// explainLimit names the locked-memory limit if that may be the cause. Providers
// pin buffers of their own too, so opening an endpoint can fail for it.
func (d *Device) explainLimit(err error) error {
	var limit unix.Rlimit
	if d.traits.Hardware && (errors.Is(err, sys.FI_ENOMEM) || errors.Is(err, sys.FI_EPERM)) &&
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		return fmt.Errorf("%w: the locked-memory limit is %s, and each region and window counts once for each device; "+
			"raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity (systemd) or --ulimit memlock=-1 (Docker)", err, device.Size(limit.Cur))
	}
	return err
}

// Deregister implements [device.Registrar].
func (d *Device) Deregister(handle device.Handle) {
	d.lifetime.RLock()
	defer d.lifetime.RUnlock()
	if d.closed {
		return
	}
	d.registryMu.Lock()
	r := d.registrations[handle]
	*d.tally(r.access)--
	d.registered -= int64(r.size)
	delete(d.registrations, handle)
	d.registryMu.Unlock()
	_ = sys.Close(&r.mr.Fid) // only a device that has failed refuses, and that reaches no memory
}

// Registrations returns the number that are open, and how many of those allow
// remote access. It may be called at any time.
func (d *Device) Registrations() (all, remote int) {
	d.registryMu.Lock()
	defer d.registryMu.Unlock()
	return d.openLocal + d.openRemote, d.openRemote
}

// Pinned implements [device.Pinner].
func (d *Device) Pinned() int64 {
	if !d.traits.Hardware && !d.limits.Pins {
		return 0
	}
	d.registryMu.Lock()
	defer d.registryMu.Unlock()
	return d.registered
}

// tally returns the count that a registration belongs to. It needs registryMu.
func (d *Device) tally(access device.Access) *int {
	if access&(device.RemoteRead|device.RemoteWrite) != 0 {
		return &d.openRemote
	}
	return &d.openLocal
}
