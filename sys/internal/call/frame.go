// Package call is how the generated bindings enter C: one trampoline for each
// signature, and the state of one call. It keeps nothing between calls but the
// addresses of symbols.
package call

import (
	"syscall"

	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Supported reports whether this build can enter C.
const Supported = dl.Supported

// ErrUnsupported is what every function returns in a build that cannot.
var ErrUnsupported = dl.ErrUnsupported

// Linux's errno values, which the syscall package has only when built for Linux.
const (
	eio        = 5
	enosys     = 38
	eopnotsupp = 95
)

// NotImplemented is the result of a function that is not there: -ENOSYS.
const NotImplemented = -enosys

// Func is the address of a C function. Zero is NULL.
type Func uintptr

// Frame is the state of one call of an exported function, which may enter C several times.
type Frame struct {
	// Err is set when a library or a symbol is missing.
	Err error
	// Errno is C's errno after the last entry, or what a translated function stored there.
	Errno   int32
	refused bool
}

// Refuse records that a function's address was NULL.
func (c *Frame) Refuse() { c.refused, c.Errno = true, enosys }

// Must panics if the call was refused. It serves the functions that have no way
// to report it, where C would have jumped to address zero.
func (c *Frame) Must(function string) {
	if c.refused {
		panic(function + ": this object does not have the operation")
	}
}

// Status turns an int of rdma-core into an error. Its functions return an errno,
// a negated errno, or -1 with errno set.
func Status(c *Frame, r int64) error {
	switch {
	case c.Err != nil:
		return c.Err
	case r == 0:
		return nil
	case r == -1:
		return c.errno(eio)
	}
	return syscall.Errno(max(r, -r))
}

// Counted is Status for a function that returns a number.
func Counted(c *Frame, r int64) (int, error) {
	if r < 0 {
		return 0, Status(c, r)
	}
	return int(r), nil
}

// Coded is Status for a function whose result is a code of its own, with the cause in errno.
func Coded(c *Frame, r int64) error {
	if r == 0 {
		return nil
	}
	return Status(c, -1)
}

// NilError says why a function of rdma-core returned NULL. Those that convert a
// handle do so without setting errno, when the object is not of that kind.
func NilError(c *Frame) error {
	if c.Err != nil {
		return c.Err
	}
	return c.errno(eopnotsupp)
}

func (c *Frame) errno(otherwise syscall.Errno) error {
	if c.Errno == 0 {
		return otherwise
	}
	return syscall.Errno(c.Errno)
}
