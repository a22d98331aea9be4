package memory

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/disk"
)

// ErrShort is the error for a file that is too short, and cannot be extended.
var ErrShort = errors.New("it is open only for reading")

// mappedFile is the file behind a block.
type mappedFile struct {
	name string
	size int64
	// handle can only be looked at, so closing it ends none of the application's locks on the file.
	handle *os.File
	damage atomic.Pointer[error] // once bytes of the mapping are known to be lost

	syncing sync.Mutex
	syncErr error
	durable string // the path that has been synced
}

// MapFile maps the first size bytes of a file, which it extends if need be.
func (r *Registry) MapFile(file *os.File, size int) (*Claim, error) {
	writable, err := prepare(file, int64(size))
	if err != nil {
		return nil, err
	}
	// Older kernels let a device read a read-only mapping only if it is private.
	protection, sharing := unix.PROT_READ, unix.MAP_PRIVATE
	if writable {
		protection, sharing = unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED
	}
	data, err := unix.Mmap(int(file.Fd()), 0, size, protection, sharing)
	if err != nil {
		return nil, fmt.Errorf("map %s, which must be open for reading: %w", file.Name(), explainShortage(err))
	}
	m, f := &Mapping{Data: data, whole: data}, &mappedFile{name: file.Name(), size: int64(size)}
	if f.handle, err = os.OpenFile(procPath(file), pathOnly, 0); err != nil {
		m.Close()
		return nil, fmt.Errorf("keep track of %s: %w", f.name, err)
	}
	return r.claim(&block{data: data, mapping: m, writable: writable, file: f})
}

// prepare sees to it that a file has size bytes, and reports whether they can be written.
func prepare(file *os.File, size int64) (writable bool, err error) {
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	switch writable = flags&unix.O_ACCMODE != unix.O_RDONLY; {
	case err != nil:
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", file.Name())
	case writable:
		// A store into a hole that the disk has no room for would be a SIGBUS.
		if err = reserve(file, size); err != nil {
			return false, fmt.Errorf("reserve %s in %s: %w", device.Size(size), file.Name(), err)
		}
		err = file.Sync()
	case info.Size() < size:
		err = fmt.Errorf("%s has %d bytes, not %d, and %w", file.Name(), info.Size(), size, ErrShort)
	}
	return writable, err
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

func (f *mappedFile) close() {
	_ = f.handle.Close() // nothing was written through it
}

// InFile reports whether the memory is a file's.
func (c *Claim) InFile() bool { return c.block.file != nil }

// Persistent reports whether Sync can make the memory durable.
func (c *Claim) Persistent() bool { return c.InFile() }

// Intact fails if the memory is a file's, and some of it has been lost. It then fails for good:
// a file that has grown again no longer has the bytes.
func (c *Claim) Intact() error {
	f := c.block.file
	if f == nil {
		return nil
	}
	if f.damage.Load() == nil {
		if size, known := sizeOf(f.handle); known && size < f.size {
			f.damaged(fmt.Sprintf("has shrunk to %d bytes", size))
		}
	}
	if err := f.damage.Load(); err != nil {
		return *err
	}
	return nil
}

const lostPage = "has shrunk, or its disk has failed"

func (f *mappedFile) damaged(how string) {
	err := fmt.Errorf("the file %q, of which %d bytes are mapped, %s", f.name, f.size, how)
	f.damage.CompareAndSwap(nil, &err)
}

// Touch runs Go code that uses a file's memory. A page that is missing is then an error, and no crash.
func (c *Claim) Touch(access func()) error {
	if faults(access) {
		c.block.file.damaged(lostPage)
	}
	return c.Intact()
}

// faults runs code, and reports whether a missing page cut it short.
func faults(access func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			faulted = true
		default:
			panic(fault)
		}
	}()
	access()
	return false
}

// Sync writes a part of the claim to its file, and the file's name to its folder. After one
// failure it always fails: the kernel reports that once, and may mark the lost pages clean.
func (c *Claim) Sync(data []byte) error {
	b, f := c.block, c.block.file
	if f == nil {
		return errors.New("the memory is not backed by a file")
	}
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.syncErr == nil && len(data) > 0 {
		start := int(address(data) - address(b.data))
		if err := unix.Msync(b.data[start&^(os.Getpagesize()-1):start+len(data)], unix.MS_SYNC); err != nil {
			f.syncErr = fmt.Errorf("sync the file: %w", err)
		}
	}
	if f.syncErr != nil {
		return f.syncErr
	}
	if err := f.syncName(); err != nil {
		return fmt.Errorf("sync the folder of %q: %w", f.name, err)
	}
	return c.Intact()
}

// syncName does nothing for a file that has no name, or the same as last time.
func (f *mappedFile) syncName() error {
	path, err := os.Readlink(procPath(f.handle))
	if err != nil || path == f.durable {
		return err
	}
	if _, err := os.Lstat(path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err = disk.SyncPath(filepath.Dir(path), procPath(f.handle)); err == nil {
		f.durable = path
	}
	return err
}
