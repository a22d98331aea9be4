package call

import (
	"fmt"
	"strings"
	"syscall"
	"unsafe"
)

// Padding is how many zero bytes follow a struct that a newer library may know to be longer.
const Padding = 256

// Padded returns a copy of *p with Padding behind it.
func Padded[T any](p *T) *T {
	if p == nil {
		return nil
	}
	padded := &struct {
		value T
		_     [Padding]byte
	}{value: *p}
	return &padded.value
}

// String returns s as a C string in Go's memory, for the length of one call.
func String(s string) *byte { return &append([]byte(s), 0)[0] }

// NullableString is String, but gives NULL for "".
func NullableString(s string) *byte {
	if s == "" {
		return nil
	}
	return String(s)
}

// CheckStrings refuses a string that C would cut short.
func CheckStrings(all ...string) error {
	for _, s := range all {
		if strings.Contains(s, "\x00") {
			return fmt.Errorf("%q holds a NUL byte: %w", s, syscall.EINVAL)
		}
	}
	return nil
}

// GoString copies a C string. NULL is "".
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}

// Pointer is C's cast of an integer to a pointer. The address must not be in Go's memory.
func Pointer(address uint64) unsafe.Pointer { return unsafe.Add(nil, address) }

// Int is C's value of a condition.
func Int(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}
