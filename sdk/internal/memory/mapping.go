// Package memory owns the memory that devices may touch: it maps it, pins it,
// registers it on every device that needs local descriptors, and frees it when
// its last user lets go. Its callers say when the fabric is done with memory; what that
// may never be done with, it keeps in quarantine.
//
// Registry, Pool and Quarantine each have a leaf lock. A region's leases are an atomic count.
package memory

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// hugePage is the size of a transparent huge page. A mapping that can fill one
// is aligned for them: they make registration, and the kernel's copies, much cheaper.
const hugePage = 2 << 20

// Mapping is memory outside the Go heap.
type Mapping struct {
	Data   []byte
	whole  []byte
	shared bool // files may lie over it
}

// Map returns size zeroed bytes, starting on a page boundary.
func Map(size int) (*Mapping, error) {
	if size == 0 {
		return &Mapping{}, nil
	}
	slack, extent := 0, size
	if size >= hugePage && size < 1<<60 {
		slack = hugePage
		// A NIC takes one page size for a registration, so a tail on small pages would have all of it count as small.
		if size >= 8*hugePage {
			extent = (size + hugePage - 1) &^ (hugePage - 1)
		}
	}
	whole, err := unix.Mmap(-1, 0, extent+slack, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", device.Size(size), explainShortage(err))
	}
	data := whole
	if slack > 0 {
		data = whole[-address(whole)&(hugePage-1):]
		preferHugePages(data[:extent&^(hugePage-1)])
	}
	return &Mapping{Data: data[:size:size], whole: whole}, nil
}

// explainShortage names the limit behind a mapping that failed for want of memory.
func explainShortage(err error) error {
	if !errors.Is(err, unix.ENOMEM) {
		return err
	}
	for _, limit := range []struct {
		resource   int
		name, flag string
	}{{unix.RLIMIT_AS, "address space", "-v"}, {unix.RLIMIT_DATA, "data", "-d"}} {
		var set unix.Rlimit
		if unix.Getrlimit(limit.resource, &set) == nil && set.Cur != unix.RLIM_INFINITY {
			return fmt.Errorf("%w: the limit on the process's %s is %s; raise it with `ulimit %s`", err, limit.name, device.Size(set.Cur), limit.flag)
		}
	}
	return fmt.Errorf("%w: the limit is the host's memory (vm.overcommit_memory), or the number of mappings (vm.max_map_count)", err)
}

// Discard gives the pages back and keeps the addresses.
func (m *Mapping) Discard() {
	if m.unshare(); m.whole != nil {
		_ = unix.Madvise(m.whole, unix.MADV_DONTNEED) // if not, they only stay a while longer
	}
}

// Close unmaps the memory.
func (m *Mapping) Close() {
	if m.unshare(); m.whole != nil {
		_ = unix.Munmap(m.whole) // it fails only for a range that is not a mapping
		m.whole = nil
	}
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && address(a) < address(b)+uintptr(len(b)) && address(b) < address(a)+uintptr(len(a))
}

func contains(outer, inner []byte) bool {
	return address(outer) <= address(inner) && address(inner)+uintptr(len(inner)) <= address(outer)+uintptr(len(outer))
}

// Skew returns the address of data modulo 8.
func Skew(data []byte) uint8 { return uint8(address(data) & 7) }

// Word returns the first 8 bytes of data, which must be aligned, as an atomic word.
func Word(data []byte) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&data[:8][0])) }
