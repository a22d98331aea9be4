// Package gpu says what Weft needs of a GPU's driver; package cuda implements that.
// It knows nothing of fabrics. Every method may be called from any goroutine at any
// time, and may block: a driver keeps its per-thread state to itself.
package gpu

import (
	"errors"
	"fmt"
)

var (
	// ErrUnavailable is in the chain of the error for a driver or a GPU that is not there.
	ErrUnavailable = errors.New("no GPU is available")
	// ErrBadMemory is in the chain of the error for a range that is not a GPU's memory.
	ErrBadMemory = errors.New("not GPU memory")
)

// Pointer is an address that the driver knows: a GPU's, which the CPU must not touch, or that of pinned host memory.
type Pointer uintptr

// Add returns the address offset bytes on.
func (p Pointer) Add(offset int) Pointer { return p + Pointer(offset) }

func (p Pointer) String() string { return fmt.Sprintf("%#x", uintptr(p)) }

type (
	// Stream is the application's handle of a queue of work on a GPU.
	Stream uintptr
	// Event is the handle of a point in a Stream.
	Event uintptr
	// Handle lets another process of this host map an allocation.
	Handle [64]byte
	// UUID names a GPU to every process, whatever its ordinal there.
	UUID [16]byte
)

// Driver is a vendor's library, loaded.
type Driver interface {
	// GPUs describes those that the process may use, by ordinal.
	GPUs() []Info
	// Open readies a GPU, which may take a second the first time.
	Open(ordinal int) (GPU, error)
	// Locate returns the allocation that an address lies in.
	Locate(p Pointer) (Allocation, error)
}

// Info describes a GPU.
type Info struct {
	Ordinal int
	Name    string
	UUID    UUID
	// BusID is its PCI address as sysfs spells it, such as "0000:3b:00.0".
	BusID string
	// Dmabuf says that its memory can be exported as a dmabuf.
	Dmabuf bool
	// Ordering says when a kernel sees what a NIC wrote.
	Ordering Ordering
}

// Ordering is how a NIC's completed writes become visible to a GPU's kernels.
type Ordering uint8

// The orderings.
const (
	// Unordered has no way to be sure.
	Unordered Ordering = iota
	// Flushed needs [GPU.FlushWrites].
	Flushed
	// Native needs nothing.
	Native
)

// Allocation is what an allocator got from the driver in one piece.
type Allocation struct {
	Ordinal int
	Base    Pointer
	Size    int
	// Managed memory moves between host and GPU, so a NIC cannot be given it.
	Managed bool
	// Shareable memory has a Handle.
	Shareable bool
}

// Copy is a run of bytes to move. Host memory at either end must be pinned.
type Copy struct {
	To, From Pointer
	Len      int
}

// GPU is one open GPU.
type GPU interface {
	Info() Info

	// Alloc returns size zeroed bytes.
	Alloc(size int) (Pointer, error)
	Free(p Pointer) error
	// CheckMapped fails unless memory is behind every byte of a range within one allocation.
	CheckMapped(p Pointer, length int) error
	// SyncCopies has the application's synchronous copies to an allocation return only once their bytes are
	// there, as far as the driver can. Otherwise a NIC or a Copy that follows one may find the old bytes.
	SyncCopies(p Pointer)

	// Pin readies host memory outside the Go heap for Copy, on every GPU.
	Pin(host []byte) (Pointer, error)
	Unpin(p Pointer) error
	// Copy returns once a kernel, or the CPU, would see all the bytes. The copies have no
	// order among them, and wait for none of the application's work.
	Copy(copies []Copy) error

	// Record returns an event that follows all that a stream holds now. Forget frees it.
	Record(s Stream) (Event, error)
	Forget(e Event)
	// Reached reports whether the work before an event is done.
	Reached(e Event) (bool, error)

	// Export returns a dmabuf, to be closed, whose first byte is the start of p's host page.
	Export(p Pointer, length int) (fd int, err error)
	// FlushWrites makes a NIC's completed writes visible to kernels.
	FlushWrites() error
	// Enter runs f on a thread on which the GPU is current, for a library that calls the driver itself.
	Enter(f func()) error

	// Share returns the handle of the allocation at base. Map opens one of another process's.
	Share(base Pointer) (Handle, error)
	Map(h Handle) (Pointer, error)
	Unmap(base Pointer) error

	// Close undoes Open. Nothing may be under way.
	Close() error
}

// Append adds a copy to a list, as a part of the last one if it goes on where that ends.
func Append(copies []Copy, c Copy) []Copy {
	if c.Len == 0 {
		return copies
	}
	if n := len(copies); n > 0 {
		if last := &copies[n-1]; last.To.Add(last.Len) == c.To && last.From.Add(last.Len) == c.From {
			last.Len += c.Len
			return copies
		}
	}
	return append(copies, c)
}
