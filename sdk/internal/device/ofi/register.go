package ofi

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/sys"
)

// Access is what a registration allows.
type Access uint64

// The kinds of access. Local operations read from an origin, and store into a target.
const (
	Origin      Access = sys.FI_SEND | sys.FI_WRITE
	Target      Access = sys.FI_RECV | sys.FI_READ
	RemoteRead  Access = sys.FI_REMOTE_READ
	RemoteWrite Access = sys.FI_REMOTE_WRITE
)

// ErrDeviceFailed is in the chain of a registration's error if the fault is the
// device's, and not the memory's.
var ErrDeviceFailed = errors.New("the device has failed or is closed")

// Registration is memory that a device knows.
type Registration struct {
	Desc sys.Desc
	Key  uint64
	// Base is the remote address of the first byte.
	Base uint64

	worker *Worker
	mr     *sys.FidMr
}

// NeedsLocal reports whether local memory must be registered too.
func (w *Worker) NeedsLocal() bool { return w.limits.Pins }

// FitsKey reports whether the provider would use all of a key, and not cut it short.
func (w *Worker) FitsKey(key uint64) bool { return key&^w.keyMask == 0 }

// Register registers pinned memory that is not empty. It may be called at any time.
func (w *Worker) Register(data []byte, access Access) (r Registration, err error) {
	err = sys.FI_ENOKEY
	// The key is ours to choose on tcp and shm, and a repeated one is refused.
	for tries := 0; errors.Is(err, sys.FI_ENOKEY) && tries < 8; tries++ {
		r, err = w.register(data, access, wire.Random()&w.keyMask)
	}
	return r, err
}

// Divert closes a registration, and returns one with its key that lets peers read other
// memory. It is for a provider that takes offsets and lets Weft choose keys, and must not run beside a poll.
func (r *Registration) Divert(to []byte) (Registration, error) {
	w, key := r.worker, r.Key
	r.Close()
	return w.register(to, RemoteRead, key)
}

func (w *Worker) register(data []byte, access Access, key uint64) (Registration, error) {
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	if w.closed {
		return Registration{}, ErrDeviceFailed
	}
	r := Registration{worker: w}
	start := unsafe.Pointer(&data[0])
	if err := sys.MrReg(w.domain, start, uint64(len(data)), uint64(access), 0, key, 0, &r.mr, nil); err != nil {
		return Registration{}, w.explainRegister(len(data), err)
	}
	r.Desc, r.Key = sys.MrDesc(r.mr), sys.MrKey(r.mr)
	if w.info.DomainAttr.MrMode&sys.FI_MR_VIRT_ADDR != 0 {
		r.Base = uint64(uintptr(start))
	}
	w.registryMu.Lock()
	defer w.registryMu.Unlock()
	w.registrations[r.mr] = access
	*w.tally(access)++
	return r, nil
}

func (w *Worker) explainRegister(size int, err error) error {
	what := fmt.Sprintf("register %s on %s", Size(size), w.limits.Domain)
	if errors.Is(err, sys.FI_EIO) || errors.Is(err, sys.FI_ENODEV) {
		return fmt.Errorf("%s: %w: %w", what, ErrDeviceFailed, err)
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
			"raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity (systemd) or --ulimit memlock=-1 (Docker)", err, Size(limit.Cur))
	}
	return err
}

// Size is a number of bytes that prints in binary units.
type Size uint64

func (s Size) String() string {
	value, unit := float64(s), 0
	for ; value >= 1024 && unit < 4; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %s", value, [...]string{"bytes", "KiB", "MiB", "GiB", "TiB"}[unit])
}

// Close ends the registration, if there is one. It may be called at any time.
func (r *Registration) Close() {
	w := r.worker
	if w == nil {
		return
	}
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	if !w.closed {
		w.registryMu.Lock()
		*w.tally(w.registrations[r.mr])--
		delete(w.registrations, r.mr)
		w.registryMu.Unlock()
		_ = sys.Close(&r.mr.Fid) // only a device that has failed refuses, and that reaches no memory
	}
	*r = Registration{}
}

// Registrations returns the number that are open, and how many of those allow
// remote access. It may be called at any time.
func (w *Worker) Registrations() (all, remote int) {
	w.registryMu.Lock()
	defer w.registryMu.Unlock()
	return w.openLocal + w.openRemote, w.openRemote
}

// tally returns the count that a registration belongs to. It needs registryMu.
func (w *Worker) tally(access Access) *int {
	if access&(RemoteRead|RemoteWrite) != 0 {
		return &w.openRemote
	}
	return &w.openLocal
}
