package rig

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// WithFailingCall returns the result of f, run on a thread on which the kernel answers
// the system call of this number with EIO. The thread ends with f, and with it
// whatever else f has changed about it.
func WithFailingCall(t testing.TB, number uint32, f func() error) error {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number leads struct seccomp_data
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	var refused error
	result := make(chan error)
	go func() {
		defer close(result)
		runtime.LockOSThread()
		if refused = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); refused != nil {
			return
		}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
			refused = errno
			return
		}
		result <- f()
	}()
	err := <-result
	if refused != nil {
		Missing(t, "seccomp filters: "+refused.Error())
	}
	return err
}
