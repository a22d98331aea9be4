package sys

import (
	"encoding/binary"
	"unsafe"
)

// Iovec mirrors struct iovec.
type Iovec struct {
	Base unsafe.Pointer
	Len  uint64
}

// Pollfd mirrors struct pollfd.
type Pollfd struct {
	Fd      int32
	Events  int16
	Revents int16
}

// Timespec mirrors struct timespec.
type Timespec struct{ Sec, Nsec int64 }

// Timeval mirrors struct timeval.
type Timeval struct{ Sec, Usec int64 }

// PthreadMutex takes the place of a pthread_mutex_t, which only C may use.
type PthreadMutex struct{ _ [pthreadMutexWords]uint64 }

// PthreadCond takes the place of a pthread_cond_t, which only C may use.
type PthreadCond struct{ _ [6]uint64 }

// Be16 is a 16-bit number in network byte order.
type Be16 uint16

// Be32 is a 32-bit number in network byte order.
type Be32 uint32

// Be64 is a 64-bit number in network byte order.
type Be64 uint64

// ToBe16 puts v in network byte order.
func ToBe16(v uint16) Be16 {
	var b [2]byte
	binary.BigEndian.PutUint16(b[:], v)
	return Be16(binary.NativeEndian.Uint16(b[:]))
}

// ToBe32 puts v in network byte order.
func ToBe32(v uint32) Be32 {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], v)
	return Be32(binary.NativeEndian.Uint32(b[:]))
}

// ToBe64 puts v in network byte order.
func ToBe64(v uint64) Be64 {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], v)
	return Be64(binary.NativeEndian.Uint64(b[:]))
}

// Host returns the number that v stands for.
func (v Be16) Host() uint16 { return uint16(ToBe16(uint16(v))) }

// Host returns the number that v stands for.
func (v Be32) Host() uint32 { return uint32(ToBe32(uint32(v))) }

// Host returns the number that v stands for.
func (v Be64) Host() uint64 { return uint64(ToBe64(uint64(v))) }
