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
func (w *Worker) Register(data []byte, access device.Access) (r device.Registration, err error) {
	err = sys.FI_ENOKEY
	// The key is ours to choose on tcp, and a repeated one is refused.
	for tries := 0; errors.Is(err, sys.FI_ENOKEY) && tries < 8; tries++ {
		r, err = w.register(data, access, wire.Random()&w.keyMask)
	}
	return r, err
}

// RegistersSlowly implements [device.Slow].
func (w *Worker) RegistersSlowly() bool { return w.traits.Hardware }

// Divert closes a registration, and returns one with its key that lets peers read other
// memory. It is for a provider that takes offsets and lets Weft choose keys, and must not run beside a poll.
func (w *Worker) Divert(r *device.Registration, to []byte) (device.Registration, error) {
	key := uint64(r.Key)
	r.Close()
	return w.register(to, device.RemoteRead, key)
}

func (w *Worker) register(data []byte, access device.Access, key uint64) (device.Registration, error) {
	start := unsafe.Pointer(&data[0])
	return w.enrol(start, len(data), len(data), access, func(mr **sys.FidMr) error {
		return sys.MrReg(w.domain, start, uint64(len(data)), flagsOf(access), 0, key, 0, mr, nil)
	})
}

// enrol keeps the registration that open makes. pinned is how much of its size is host memory.
func (w *Worker) enrol(start unsafe.Pointer, size, pinned int, access device.Access, open func(**sys.FidMr) error) (device.Registration, error) {
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	if w.closed {
		return device.Registration{}, device.ErrFailed
	}
	var mr *sys.FidMr
	if err := open(&mr); err != nil {
		return device.Registration{}, w.explainRegister(size, access, err)
	}
	r := device.Registration{Desc: device.Desc(sys.MrDesc(mr)), Key: device.Key(sys.MrKey(mr)), Registrar: w, Handle: device.Handle(addressOf(mr))}
	if w.info.DomainAttr.MrMode&sys.FI_MR_VIRT_ADDR != 0 {
		r.Base = device.Address(uintptr(start))
	}
	w.registryMu.Lock()
	defer w.registryMu.Unlock()
	w.registrations[r.Handle] = registration{mr, access, pinned}
	w.registered += int64(pinned)
	*w.tally(access)++
	return r, nil
}

func (w *Worker) explainRegister(size int, access device.Access, err error) error {
	what := fmt.Sprintf("register %s on %s", device.Size(size), w.limits.Domain)
	if errors.Is(err, sys.FI_EIO) || errors.Is(err, sys.FI_ENODEV) {
		return fmt.Errorf("%s: %w: %w", what, device.ErrFailed, err)
	}
	if explained := w.explainEFARegister(size, access, err); explained != nil {
		return fmt.Errorf("%s: %w", what, explained)
	}
	return fmt.Errorf("%s: %w", what, w.explainLimit(err))
}

// explainLimit names the locked-memory limit if that may be the cause. Providers
// pin buffers of their own too, so opening an endpoint can fail for it.
func (w *Worker) explainLimit(err error) error {
	var limit unix.Rlimit
	if w.traits.Hardware && (errors.Is(err, sys.FI_ENOMEM) || errors.Is(err, sys.FI_EPERM)) &&
		unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		return fmt.Errorf("%w: the locked-memory limit is %s, and each region and window counts once for each device; "+
			"raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity (systemd) or --ulimit memlock=-1 (Docker)", err, device.Size(limit.Cur))
	}
	return err
}

// Deregister implements [device.Registrar].
func (w *Worker) Deregister(handle device.Handle) {
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	if w.closed {
		return
	}
	w.registryMu.Lock()
	r := w.registrations[handle]
	*w.tally(r.access)--
	w.registered -= int64(r.size)
	delete(w.registrations, handle)
	w.registryMu.Unlock()
	_ = sys.Close(&r.mr.Fid) // only a device that has failed refuses, and that reaches no memory
}

// Registrations returns the number that are open, and how many of those allow
// remote access. It may be called at any time.
func (w *Worker) Registrations() (all, remote int) {
	w.registryMu.Lock()
	defer w.registryMu.Unlock()
	return w.openLocal + w.openRemote, w.openRemote
}

// Pinned implements [device.Pinner].
func (w *Worker) Pinned() int64 {
	if !w.traits.Hardware && !w.limits.Pins {
		return 0
	}
	w.registryMu.Lock()
	defer w.registryMu.Unlock()
	return w.registered
}

// tally returns the count that a registration belongs to. It needs registryMu.
func (w *Worker) tally(access device.Access) *int {
	if access&(device.RemoteRead|device.RemoteWrite) != 0 {
		return &w.openRemote
	}
	return &w.openLocal
}
