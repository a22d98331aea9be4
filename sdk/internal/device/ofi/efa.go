package ofi

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

// The device does not report these limits. They are what AWS's developers and users have found.
const (
	efaWritablePages = 1 << 20
	efaDevicePages   = 24 << 20
)

func (d *Device) isEFA() bool { return d.provider == config.EFA || d.provider == config.EFADirect }

// findEmulation asks plain efa which kinds of RMA it would do in software. One that cannot say is taken to.
func (d *Device) findEmulation() {
	emulates := func(option int32) bool {
		emulated, size := true, uint64(1)
		return sys.Getopt(&d.shared.ep.Fid, sys.FI_OPT_ENDPOINT, option, unsafe.Pointer(&emulated), &size) != nil || emulated
	}
	if d.provider == config.EFA {
		d.traits = d.traits.Emulating(emulates(sys.FI_OPT_EFA_EMULATED_READ), emulates(sys.FI_OPT_EFA_EMULATED_WRITE))
	}
}

// explainRefusedAddress says why fi_av_insert, which gives no reason, may have inserted nothing.
func (d *Device) explainRefusedAddress() error {
	if !d.isEFA() {
		return errors.New("the provider refused the peer's address, or has room for no more peers")
	}
	const zone = "EFA refused the peer's address, as it does one in another Availability Zone or VPC; put both hosts in one zone, or use tcp between them"
	const many = 256
	if len(d.addresses) >= many {
		return fmt.Errorf("%s; or the device, which has %d addresses, has room for no more", zone, len(d.addresses))
	}
	return errors.New(zone)
}

// explainEFARegister names the cause of a failed registration if it is one of EFA's own, and otherwise returns nil.
func (d *Device) explainEFARegister(size int, access device.Access, err error) error {
	switch {
	case !d.isEFA():
	case errors.Is(err, sys.FI_EFAULT) && access&(device.Target|device.RemoteWrite) == 0 && d.widensRights():
		return fmt.Errorf("%w: %w; install libfabric 2.5 or later, or make the memory writable", err, device.ErrOnlyWritable)
	case errors.Is(err, sys.FI_ENOMEM):
		var locked unix.Rlimit
		_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked) // it fails only for a bad argument
		page := os.Getpagesize()
		if size <= efaWritablePages*page && locked.Cur != unix.RLIM_INFINITY {
			return fmt.Errorf("%w; if that is not the cause, the device is out of pages: it holds about %s in small ones",
				d.explainLimit(err), device.Size(efaDevicePages*page))
		}
		if locked.Cur < uint64(size) && os.Geteuid() != 0 {
			return nil
		}
		return fmt.Errorf("%w: EFA holds about a million pages in a registration that peers may write to, and 24 million on a device: "+
			"%s and %s, unless all of the memory is on huge pages; take it from Alloc with transparent huge pages enabled, "+
			"or from hugetlbfs, or expose smaller windows", err, device.Size(efaWritablePages*page), device.Size(efaDevicePages*page))
	}
	return nil
}

// widensRights reports whether the provider asks the kernel for write access to everything, as it does
// before libfabric 2.5. No kernel refuses a private read-only page otherwise.
func (d *Device) widensRights() bool {
	page, err := unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }()
	var mr *sys.FidMr
	if err = sys.MrReg(d.domain, unsafe.Pointer(&page[0]), 1, flagsOf(device.Origin), 0, 0, 0, &mr, nil); err == nil {
		_ = sys.Close(&mr.Fid) // only a device that has failed refuses
	}
	return errors.Is(err, sys.FI_EFAULT)
}
