package sockets

import (
	"reflect"

	"golang.org/x/sys/unix"
)

// allocate asks for huge pages, as Weft and the C program do. The mapping lasts as long as the process, which runs one trial.
func allocate(length int) ([]byte, error) {
	const hugePage = 2 << 20
	whole := (length + hugePage - 1) / hugePage * hugePage
	// One huge page of slack holds an aligned stretch, wherever the kernel puts the mapping.
	memory, err := unix.Mmap(-1, 0, whole+hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // A kernel may have none.
	return memory[-reflect.ValueOf(memory).Pointer()%hugePage:][:length], nil
}
