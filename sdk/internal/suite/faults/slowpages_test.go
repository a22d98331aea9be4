//go:build linux

package faults

import (
	"fmt"
	"os"
	"reflect"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
)

// exposeSlow returns the token of a window whose pages each take delay when they are
// first touched, by the kernel too, as those of a file on a slow disk do.
func exposeSlow(node *sdk.Node, size int, delay time.Duration) (token sdk.Token, err error) {
	const api, register, zeroPage, missing = 0xc018aa3f, 0xc020aa00, 0xc020aa04, 1 // of linux/userfaultfd.h
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return token, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	control := func(request uintptr, args [4]uint64) {
		if errno == 0 {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&args)))
		}
	}
	control(api, [4]uint64{0xaa})
	control(register, [4]uint64{uint64(reflect.ValueOf(memory).Pointer()), uint64(size), missing})
	if errno != 0 {
		return token, fmt.Errorf("userfaultfd: %w", errno)
	}
	go func() {
		var fault [4]uint64
		for page := uint64(os.Getpagesize()); ; errno = 0 {
			if _, _, failed := unix.Syscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&fault)), unsafe.Sizeof(fault)); failed == 0 {
				time.Sleep(delay)
				control(zeroPage, [4]uint64{fault[2] &^ (page - 1), page})
			}
		}
	}()
	region, err := node.Register(memory)
	if err != nil {
		return token, err
	}
	window, err := region.Expose(0, size, sdk.ReadWrite)
	if err != nil {
		return token, err
	}
	return window.Token(), nil
}
