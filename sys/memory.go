package sys

import (
	"unsafe"

	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Func is the address of a C function, as the tables of operations hold it. Zero is NULL.
type Func = call.Func

// Desc is the local descriptor of registered memory. C has it as a void *, but
// some providers store a small integer there. Zero is NULL.
type Desc uintptr

// Calloc returns size zeroed bytes of the C heap, which libfabric may keep or free.
// They must never hold a pointer to Go memory that is not pinned. Calloc panics if there is no memory.
func Calloc(size uintptr) unsafe.Pointer { return dl.Calloc(size) }

// New returns a zeroed T on the C heap, as [Calloc] does. More zeroes follow it,
// so a newer library that knows T to be longer reads defaults there.
func New[T any]() *T {
	var value *T
	return (*T)(Calloc(unsafe.Sizeof(*value) + call.Padding))
}

// Free frees memory of the C heap. It does nothing with nil.
func Free(p unsafe.Pointer) { dl.Free(p) }

// CString copies s to the C heap, with a NUL behind it. [Free] frees it, or
// [Freeinfo] once it is stored in an [Info].
func CString(s string) *byte {
	p := (*byte)(Calloc(uintptr(len(s)) + 1))
	copy(unsafe.Slice(p, len(s)), s)
	return p
}

// CBytes copies b to the C heap, as [CString] does.
func CBytes(b []byte) unsafe.Pointer {
	return unsafe.Pointer(CString(unsafe.String(unsafe.SliceData(b), len(b))))
}

// GoString copies the C string at p. It gives "" for nil.
func GoString(p *byte) string { return call.GoString(p) }
