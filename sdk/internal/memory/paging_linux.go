package memory

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

// goHeap is an area that is known to be of Go's heap, which is never unmapped.
var goHeap atomic.Pointer[area]

// pagedIn reports whether touching data, which is not empty, may wait for a file system or for
// a userfaultfd handler. Without /proc nothing tells, and it is taken for ordinary memory.
func pagedIn(data []byte) bool {
	first, last := address(data), address(data[len(data)-1:])
	if heap := goHeap.Load(); heap != nil && heap.start <= first && last < heap.end {
		return false
	}
	table := "/proc/self/maps"
	if hasUserfaultfd() {
		table = "/proc/self/smaps" // for which the kernel walks every page table
	}
	file, err := os.Open(table)
	if err != nil {
		return false
	}
	defer file.Close()
	for a := range areasIn(file, first, last) {
		if a.handled() || a.device != noDevice && !a.inMemoryFile() {
			return true
		}
		if kept := new(a); a.start <= uintptr(unsafe.Pointer(kept)) && uintptr(unsafe.Pointer(kept)) < a.end {
			goHeap.Store(kept)
		}
	}
	return false
}

func hasUserfaultfd() bool {
	descriptors, _ := os.ReadDir("/proc/self/fd")
	return slices.ContainsFunc(descriptors, func(d os.DirEntry) bool {
		target, _ := os.Readlink("/proc/self/fd/" + d.Name())
		return target == "anon_inode:[userfaultfd]"
	})
}

// copyPaged has the kernel copy, where that is allowed. A goroutine that waits for a page
// in its own code keeps its processor, and the next collection would stop all others until it is done.
func copyPaged(paged, heap []byte, stores bool) error {
	call, dst, src := unix.ProcessVMReadv, heap, paged
	if stores {
		call, dst, src = unix.ProcessVMWritev, paged, heap
	}
	local, remote := []unix.Iovec{{Base: unsafe.SliceData(heap)}}, []unix.RemoteIovec{{Base: address(paged), Len: len(heap)}}
	local[0].SetLen(len(heap))
	if n, err := call(os.Getpid(), local, remote, 0); err == nil && n == len(heap) || !faults(func() { copy(dst, src) }) {
		return nil
	}
	return device.ErrBadPage
}

// handled reports whether a userfaultfd gets its missing, write-protect or minor faults.
func (a *area) handled() bool {
	return slices.ContainsFunc(strings.Fields(a.flags), func(flag string) bool { return flag == "um" || flag == "uw" || flag == "ui" })
}

// inMemoryFile does not ask the file system, which may be the one that has stalled.
func (a *area) inMemoryFile() bool {
	for _, unmounted := range []string{"/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage", "[anon_shmem:"} {
		if strings.HasPrefix(a.path, unmounted) {
			return true
		}
	}
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return holdsMemory(string(mounts), a.device)
}

// holdsMemory looks a device, such as "00:1a", up in lines such as "31 25 0:26 / /dev/shm rw - tmpfs tmpfs rw".
func holdsMemory(mounts, hex string) bool {
	var major, minor uint32
	_, err := fmt.Sscanf(hex, "%x:%x", &major, &minor)
	number := fmt.Sprintf("%d:%d", major, minor)
	for line := range strings.Lines(mounts) {
		if fields := strings.SplitN(line, " ", 4); err == nil && len(fields) == 4 && fields[2] == number {
			return strings.Contains(line, " - tmpfs ") || strings.Contains(line, " - hugetlbfs ")
		}
	}
	return false
}
