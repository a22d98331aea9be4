package shm

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// lifeSize is a page, whatever their size is.
const lifeSize = 64 << 10

// life is a word that peers map, and that the kernel clears as the process ends: a robust futex, which
// a thread of the device's holds. A dead owner's memory stays mapped, and its socket takes a while to be
// looked at, so without this a write that began after its death could return nil.
type life struct {
	file       int
	page       []byte
	end, ended chan struct{}
	// head and entry are the kernel's robust_list_head and its one robust_list.
	head  struct{ next, futexOffset, pending uintptr }
	entry uintptr
}

func newLife() (*life, error) {
	l := &life{end: make(chan struct{}), ended: make(chan struct{})}
	var err error
	if l.file, err = memfd.Create("weft-life", lifeSize); err != nil {
		return nil, descriptor.Explain(err)
	}
	if _, err = unix.Pwrite(l.file, []byte{0}, 0); err == nil { // so that a shortage is no signal
		l.page, err = memfd.Map(l.file, lifeSize, true)
	}
	if err != nil {
		_ = unix.Close(l.file)
		return nil, fmt.Errorf("share a page: %w", err)
	}
	held := make(chan struct{})
	go l.hold(held)
	<-held
	return l, nil
}

func (l *life) hold(held chan<- struct{}) {
	defer close(l.ended)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	word, head, entry := unsafe.Pointer(&l.page[0]), uintptr(unsafe.Pointer(&l.head)), uintptr(unsafe.Pointer(&l.entry))
	l.head.next, l.head.futexOffset, l.entry = entry, uintptr(word)-entry, head
	(*atomic.Uint32)(word).Store(uint32(unix.Gettid()))

	// Where these calls are refused, the socket alone tells of the end.
	var libc, size uintptr
	if _, _, errno := unix.RawSyscall(unix.SYS_GET_ROBUST_LIST, 0, uintptr(unsafe.Pointer(&libc)), uintptr(unsafe.Pointer(&size))); errno == 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, head, size, 0)
		defer func() { _, _, _ = unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, libc, size, 0) }()
	}
	close(held)
	<-l.end
}

func (l *life) close() {
	close(l.end)
	<-l.ended
	memfd.Unmap(l.page)
	_ = unix.Close(l.file)
}
