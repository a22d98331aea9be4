package ofi

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sys"
)

// sleeper parks one goroutine in Go's netpoller until the provider has work.
//
// The provider's descriptors are not given to the netpoller itself, which would
// wake a thread for every packet while others poll. They sit in an epoll set of
// our own, armed only for one event at a time.
type sleeper struct {
	wakes    atomic.Bool
	waitable []*sys.Fid

	set         int
	file        *os.File
	raw         syscall.RawConn
	watching    sync.Mutex // guards watched
	watched     []int
	armed       bool
	events      [4]unix.EpollEvent
	ready       func(uintptr) bool
	interrupted atomic.Bool
}

func (s *sleeper) open() (err error) {
	if s.set, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	err = unix.SetNonblock(s.set, true)
	s.file = os.NewFile(uintptr(s.set), "weft-device")
	s.ready = func(uintptr) bool {
		n, _ := unix.EpollWait(s.set, s.events[:], 0)
		return n > 0
	}
	if err == nil {
		s.raw, err = s.file.SyscallConn()
	}
	return err
}

func (s *sleeper) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}

func (s *sleeper) watch(fd int) error {
	s.watching.Lock()
	defer s.watching.Unlock()
	s.watched = append(s.watched, fd)
	return unix.EpollCtl(s.set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
}

// waits returns the descriptors that are watched.
func (s *sleeper) waits() (waits []descriptor.FD) {
	s.watching.Lock()
	defer s.watching.Unlock()
	for _, fd := range s.watched {
		waits = append(waits, descriptor.FD(fd))
	}
	return waits
}

// unwatch forgets the provider's objects and descriptors.
func (s *sleeper) unwatch() {
	s.watching.Lock()
	defer s.watching.Unlock()
	for _, fd := range s.watched {
		_ = unix.EpollCtl(s.set, unix.EPOLL_CTL_DEL, fd, nil)
	}
	s.wakes.Store(false)
	s.watched, s.waitable = nil, nil
}

// Wakes reports whether Wait can be relied on to return when there is work.
func (s *sleeper) Wakes() bool { return s.wakes.Load() }

// Rest forgets earlier interruptions. Call it before looking for reasons to stay awake.
// Rest, Sleep, Wait and Disarm belong to one goroutine, and need no lock.
func (s *sleeper) Rest() { s.interrupted.Store(false) }

// Interrupt ends Sleep or Wait, now or at their next call. It may be called at any time.
func (s *sleeper) Interrupt() {
	if !s.interrupted.Swap(true) {
		_ = s.file.SetReadDeadline(time.Unix(1, 0))
	}
}

// Sleep pauses for at most limit.
func (s *sleeper) Sleep(limit time.Duration) { s.sleep(limit) }

// sleep reports whether a descriptor ended the pause.
func (s *sleeper) sleep(limit time.Duration) bool {
	_ = s.file.SetReadDeadline(time.Now().Add(limit))
	return !s.interrupted.Load() && s.raw.Read(s.ready) == nil
}

// Wait is Sleep until the provider has work. Call CanSleep first.
func (s *sleeper) Wait(limit time.Duration) bool {
	s.arm(unix.EPOLLIN)
	return s.sleep(limit)
}

// Disarm undoes Wait. A descriptor that another goroutine drained before Wait saw
// it stays armed, and wakes a thread of the netpoller for every packet.
func (s *sleeper) Disarm() {
	if s.armed {
		s.arm(0)
	}
}

func (s *sleeper) arm(events uint32) {
	s.watching.Lock()
	defer s.watching.Unlock()
	s.armed = events != 0
	for _, fd := range s.watched {
		s.events[0] = unix.EpollEvent{Events: events | unix.EPOLLONESHOT}
		_ = unix.EpollCtl(s.set, unix.EPOLL_CTL_MOD, fd, &s.events[0]) // if not, the wait's limit ends it
	}
}
