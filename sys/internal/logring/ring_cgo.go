//go:build cgo && linux && (amd64 || arm64)

package logring

/*
#cgo noescape weft_log_take
#cgo nocallback weft_log_take
#include <poll.h>
#include "ring.h"

static int weft_log_waiting(int fd) {
	struct pollfd p = {.fd = fd, .events = POLLIN};
	return poll(&p, 1, 0) > 0;
}
*/
import "C"

import (
	"context"
	"os"
	"syscall"
	"time"
)

// Start allocates the ring, once, and returns the hook's two C functions. The hook finds a
// provider's name at nameOffset, and leaves out a provider whose flags have filteredFlag.
func Start(nameOffset uintptr, filteredFlag uint64) (enabled, log uintptr, err error) {
	if ok, errno := C.weft_log_start(Capacity, C.size_t(nameOffset), C.uint64_t(filteredFlag)); ok == 0 {
		return 0, 0, errno
	}
	return uintptr(C.weft_log_enabled), uintptr(C.weft_log_write), nil
}

// SetLevel sets the most verbose level that is kept.
func SetLevel(level int) { C.weft_log_set_level(C.int(level)) }

// Take removes the oldest record, if there is one.
func Take() (Record, bool) {
	var r C.struct_weft_log_record
	if C.weft_log_take(&r) == 0 {
		return Record{}, false
	}
	return Record{
		Time:  time.Unix(int64(r.seconds), int64(r.nanoseconds)),
		Level: int(r.level), Subsystem: int(r.subsystem), Line: int(r.line),
		Provider: C.GoString(&r.provider[0]), Function: C.GoString(&r.function[0]), Message: C.GoString(&r.message[0]),
	}, true
}

// Lost returns how many records were lost since it was last called.
func Lost() int { return int(C.weft_log_lost()) }

// Wait parks in the netpoller until the ring holds a record or ctx ends.
func Wait(ctx context.Context) error {
	shared, err := C.weft_log_fd()
	if shared < 0 {
		return os.NewSyscallError("eventfd", err)
	}
	// Each waiter has a descriptor of its own, so that its deadline ends no other's wait.
	fd, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(shared), syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		return os.NewSyscallError("fcntl", errno)
	}
	file := os.NewFile(fd, "libfabric log")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })()
	conn, err := file.SyscallConn()
	if err == nil {
		err = conn.Read(func(fd uintptr) bool { return C.weft_log_waiting(C.int(fd)) != 0 })
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
