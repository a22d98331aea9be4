package shm

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

// maxGates is how many of one side's keys the other can use directly at once. Any more go through the rings.
const maxGates = 1 << 16

// layout is the memory of a link. Index 0 is what the caller writes or owns.
type layout struct {
	// Each side maps the other's life over these bytes.
	life  atomic.Uint32
	_     [lifeSize - 4]byte
	gates [2][maxGates]atomic.Uint64
	rings [2]ring
}

const segmentSize = int(unsafe.Sizeof(layout{}))

// segment is a link's memory in this process.
type segment struct {
	*layout
	data []byte
}

// createSegment allocates the rings now, so that a shortage is an error and no signal.
func createSegment() (*segment, int, error) {
	file, err := memfd.Create("weft-link", segmentSize)
	if err != nil {
		return nil, -1, err
	}
	var s *segment
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Fallocate(file, 0, int64(unsafe.Offsetof(layout{}.rings)), int64(unsafe.Sizeof(layout{}.rings)))
	}
	if err != nil {
		err = fmt.Errorf("the host has no memory for the rings: %w", err)
	} else {
		s, err = mapSegment(file)
	}
	if err != nil {
		_ = unix.Close(file)
	}
	return s, file, err
}

func mapSegment(file int) (*segment, error) {
	data, err := memfd.Map(file, segmentSize, true)
	if err != nil {
		return nil, err
	}
	return &segment{layout: (*layout)(unsafe.Pointer(&data[0])), data: data}, nil
}

// provide allocates the page of a gate that is about to be used for the first time, and reports whether it could.
func (s *segment) provide(gate *atomic.Uint64) bool {
	at := int(uintptr(unsafe.Pointer(gate)) - uintptr(unsafe.Pointer(s.layout)))
	if at%os.Getpagesize() != 0 {
		return true
	}
	err := unix.Madvise(s.data[at:at+8], unix.MADV_POPULATE_WRITE)
	return err == nil || errors.Is(err, unix.EINVAL) // Linux has that from 5.14 on
}

// release gives the memory up. A goroutine that holds a view may try its gate at any later
// time, so then the addresses stay, blank, for as long as there is a view.
func (s *segment) release(viewed bool) {
	if !viewed {
		memfd.Unmap(s.data)
		return
	}
	memfd.Blank(s.data) // if not, the pages go with the addresses
	runtime.AddCleanup(s, memfd.Unmap, s.data)
}
