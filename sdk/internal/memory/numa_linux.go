package memory

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxNUMANodes = 1024
	// mpolPreferred takes pages from other nodes once one is full, where MPOL_BIND would have the process killed.
	mpolPreferred = 1
	// mpolMove is for the pages that sharing the mapping has made already.
	mpolMove = 2
)

// preferNode has the pages of a fresh mapping come from a NUMA node.
func preferNode(data []byte, node int) error {
	var mask [maxNUMANodes / 64]uint64
	errno := unix.EINVAL
	if node >= 0 && node < maxNUMANodes {
		mask[node/64] = 1 << (node % 64)
		_, _, errno = unix.Syscall6(unix.SYS_MBIND, address(data), uintptr(len(data)), mpolPreferred, uintptr(unsafe.Pointer(&mask)), maxNUMANodes+1, mpolMove)
	}
	switch {
	case errno == 0, errors.Is(errno, unix.ENOSYS) && node == 0: // a kernel without NUMA has the one
		return nil
	case errors.Is(errno, unix.EPERM):
		return fmt.Errorf("place memory on NUMA node %d: %w; in a container, mbind needs CAP_SYS_NICE", node, errno)
	}
	return fmt.Errorf("place memory on NUMA node %d: %w; this process has no such node with memory (see `numactl --hardware`)", node, errno)
}
