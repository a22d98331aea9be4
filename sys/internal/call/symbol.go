package call

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Symbol is a function that a shared library exports.
type Symbol struct {
	Name string
	// Version is the symbol version whose ABI the binding has; empty means the library's default.
	Version string
	// Since is the oldest supported release that has the function.
	Since   string
	address atomic.Uintptr
}

// Bind fixes the function's address.
func (s *Symbol) Bind(address uintptr) { s.address.Store(address) }

// Find returns the address of s in the library that load gives. If there is none it sets c.Err.
func (c *Frame) Find(s *Symbol, load func() (*dl.Library, error)) Func {
	library, err := load()
	if err != nil {
		c.Err = err
		return 0
	}
	return c.FindIn(s, library)
}

// FindIn is Find for a library that is at hand.
func (c *Frame) FindIn(s *Symbol, library *dl.Library) Func {
	address := s.address.Load()
	if address == 0 {
		address = library.Lookup(s.Name, s.Version)
	}
	if address == 0 {
		// A library may be built without symbol versions.
		address = library.Lookup(s.Name, "")
	}
	if address == 0 {
		c.Err = &MissingError{Function: s.Name, Library: library.Path, Needs: s.Since, SymbolVersion: s.Version}
	}
	s.Bind(address)
	return Func(address)
}

// MissingError reports a function that the loaded library is too old to have.
type MissingError struct {
	Function      string // the C name
	Library       string // the file that was loaded
	Needs         string // the first release that has it, as in "rdma-core 61"
	SymbolVersion string // as in "IBVERBS_1.15"; may be empty
}

func (e *MissingError) Error() string {
	needs := e.Needs + " or later"
	if e.SymbolVersion != "" {
		needs += " (" + e.SymbolVersion + ")"
	}
	return fmt.Sprintf("%s needs %s; %s does not have it", e.Function, needs, e.Library)
}

// Is matches errors.ErrUnsupported, and ENOSYS as a syscall.Errno or a sys.Errno.
func (e *MissingError) Is(target error) bool {
	return target == errors.ErrUnsupported || errors.Is(target, syscall.ENOSYS)
}
