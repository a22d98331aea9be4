package device

import (
	"errors"
	"fmt"
)

// Access is what a registration allows.
type Access uint8

// The kinds of access. Local operations read from an origin, and store into a target.
const (
	Origin Access = 1 << iota
	Target
	RemoteRead
	RemoteWrite
	// RemoteMap lets a peer that has the key map all of the region around the memory.
	RemoteMap
)

type (
	// Desc names a registration in a post's local memory. It is zero for none.
	Desc uintptr
	// Key opens a registration to a peer.
	Key uint64
	// Address is a place in a peer's memory, in its device's terms.
	Address uint64
	// Handle is a device's own name for a registration.
	Handle uintptr
)

// ErrFailed is in the chain of a registration's error if the fault is the device's, and not the memory's.
var ErrFailed = errors.New("the device has failed or is closed")

// ErrOnlyWritable is in the chain of a registration's error if the device takes no memory that is read-only.
var ErrOnlyWritable = errors.New("this libfabric makes all memory on EFA writable, and so takes none that is read-only")

// Registrar makes memory known to a device. Its methods may be called at any time.
type Registrar interface {
	// Register registers pinned memory that is not empty.
	Register(data []byte, access Access) (Registration, error)
	// Deregister does nothing once the device is closed.
	Deregister(Handle)
	// Registrations returns the number that are open, and how many of those allow remote access.
	Registrations() (all, remote int)
}

// Diverter is a device that can move a key to other memory.
type Diverter interface {
	// Divert closes a registration, and returns one with its key that lets peers read data.
	Divert(r *Registration, data []byte) (Registration, error)
}

// Registration is memory that a device knows. The zero value is none.
type Registration struct {
	Desc Desc
	Key  Key
	// Base is the remote address of the first byte.
	Base Address

	Registrar Registrar
	Handle    Handle
}

// Close ends the registration, if there is one.
func (r *Registration) Close() {
	if r.Registrar != nil {
		r.Registrar.Deregister(r.Handle)
		*r = Registration{}
	}
}

// Size is a number of bytes that prints in binary units.
type Size uint64

func (s Size) String() string {
	value, unit := float64(s), 0
	for ; value >= 1024 && unit < 4; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %s", value, [...]string{"bytes", "KiB", "MiB", "GiB", "TiB"}[unit])
}
