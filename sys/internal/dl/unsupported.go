//go:build !(cgo && linux && (amd64 || arm64))

package dl

import "unsafe"

// Supported reports whether this build can load libraries.
const Supported = false

func open(string, bool) (*Library, string) { return nil, ErrUnsupported.Error() }

// Lookup finds nothing.
func (l *Library) Lookup(string, string) uintptr { return uintptr(l.handle) }

// Providing finds nothing.
func Providing(string) *Library { return nil }

// KeepSignalHandlers runs f.
func KeepSignalHandlers(f func()) { f() }

// Calloc takes from Go's heap, as there is no other.
func Calloc(size uintptr) unsafe.Pointer { return unsafe.Pointer(&make([]uint64, size/8+1)[0]) }

// Free leaves the memory to the collector.
func Free(unsafe.Pointer) {}
