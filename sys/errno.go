package sys

import (
	"runtime"
	"strconv"
	"syscall"

	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Errno is one of libfabric's error codes, as a positive number. Those below
// FI_ERRNO_OFFSET are Linux's, and match their [syscall.Errno] under errors.Is.
type Errno int32

// MissingError reports a function that the loaded library is too old to have, and
// names the release that it needs. It matches errors.ErrUnsupported and ENOSYS.
type MissingError = call.MissingError

var (
	// ErrNoLibrary is wrapped by the error for a shared library that cannot be loaded.
	ErrNoLibrary = dl.ErrNoLibrary
	// ErrUnsupported is the error of a build without cgo, or for another system.
	ErrUnsupported = dl.ErrUnsupported
)

var errnoTexts = map[string]string{
	"FI_EOTHER":        "unspecified error",
	"FI_ETOOSMALL":     "the buffer is too small",
	"FI_EOPBADSTATE":   "not allowed in the object's present state",
	"FI_EAVAIL":        "an error entry is waiting",
	"FI_EBADFLAGS":     "unsupported flags",
	"FI_ENOEQ":         "no event queue",
	"FI_EDOMAIN":       "wrong resource domain",
	"FI_ENOCQ":         "no completion queue",
	"FI_ECRC":          "checksum mismatch",
	"FI_ETRUNC":        "truncated",
	"FI_ENOKEY":        "the key is not available",
	"FI_ENOAV":         "no address vector",
	"FI_EOVERRUN":      "the queue overflowed",
	"FI_ENORX":         "the receiver has no buffer posted",
	"FI_ENOMR":         "too many memory registrations",
	"FI_EFIREWALLADDR": "the address is behind a firewall",
}

// Error describes e and gives its C name. It needs no library.
func (e Errno) Error() string {
	name := e.name()
	text := errnoTexts[name]
	if system, ok := e.system(); ok {
		text = system.Error()
	}
	if text == "" {
		text = "libfabric error " + strconv.Itoa(int(e))
	}
	if name == "" {
		return text
	}
	return text + " (" + name + ")"
}

// Is matches the same syscall.Errno, and whatever that matches, such as os.ErrPermission.
func (e Errno) Is(target error) bool {
	system, ok := e.system()
	return ok && (target == system || system.Is(target))
}

func (e Errno) system() (syscall.Errno, bool) {
	return syscall.Errno(e), e > 0 && e < FI_ERRNO_OFFSET && runtime.GOOS == "linux"
}

// errnos holds the codes as interface values, so that returning one allocates nothing.
var errnos = func() (all [2 * FI_ERRNO_OFFSET]error) {
	for code := 1; code < len(all); code++ {
		all[code] = Errno(code)
	}
	return all
}()

// ErrnoOf returns the [Errno] for a code of either sign, as in a call's result or
// an error entry, and nil for zero. It does not allocate.
func ErrnoOf(code int) error {
	if code = max(code, -code); code >= 0 && code < len(errnos) {
		return errnos[code]
	}
	return Errno(code)
}

func status(c *call.Frame, r int64) error {
	switch {
	case c.Err != nil:
		return c.Err
	case r < 0:
		return ErrnoOf(int(r))
	}
	return nil
}

func counted(c *call.Frame, r int64) (int, error) { return int(max(r, 0)), status(c, r) }

// nilError says why a function returned NULL, which libfabric's do only for want of memory.
func nilError(c *call.Frame) error { return status(c, -int64(FI_ENOMEM)) }
