package shm

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
)

// sleeper parks one goroutine in Go's netpoller until one of the device's sockets is readable.
// Peers write to those only when asked to, so a device that is polled wakes no thread.
type sleeper struct {
	set  int // an epoll set
	file *os.File
	raw  syscall.RawConn
	// readable says that Wait has seen an event, which stays in the set for whoever polls next.
	readable    atomic.Bool
	interrupted atomic.Bool
	// onSockets says that the goroutine is in Wait, and not in Sleep.
	onSockets bool
	peeked    [1]unix.EpollEvent
	ready     func(uintptr) bool
}

func (s *sleeper) open() (err error) {
	if s.set, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return descriptor.Explain(err)
	}
	err = unix.SetNonblock(s.set, true)
	s.file = os.NewFile(uintptr(s.set), "weft-shm")
	s.ready = func(uintptr) bool { return s.onSockets && len(s.poll(s.peeked[:])) > 0 }
	if err == nil {
		s.raw, err = s.file.SyscallConn()
	}
	if err != nil {
		_ = s.file.Close()
	}
	return err
}

func (s *sleeper) watch(socket int) error {
	return unix.EpollCtl(s.set, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(socket)})
}

func (s *sleeper) unwatch(socket int) {
	_ = unix.EpollCtl(s.set, unix.EPOLL_CTL_DEL, socket, nil) // it may be out already
}

// poll returns the sockets that are readable.
func (s *sleeper) poll(events []unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(s.set), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return events[:n]
}

func (s *sleeper) Wakes() bool { return true }

func (s *sleeper) Disarm() {}

func (s *sleeper) Rest() { s.interrupted.Store(false) }

func (s *sleeper) Interrupt() {
	if !s.interrupted.Swap(true) {
		_ = s.file.SetReadDeadline(time.Unix(1, 0))
	}
}

func (s *sleeper) Sleep(limit time.Duration) { s.park(limit, false) }

func (s *sleeper) Wait(limit time.Duration) bool {
	woken := s.park(limit, true)
	if woken {
		s.readable.Store(true)
	}
	return woken
}

func (s *sleeper) park(limit time.Duration, onSockets bool) bool {
	s.onSockets = onSockets
	_ = s.file.SetReadDeadline(time.Now().Add(limit))
	return !s.interrupted.Load() && s.raw.Read(s.ready) == nil
}
