//go:build cgo && linux

package cudaapp

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

typedef int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// Every call that is made takes integers and pointers alone, and the ABI lets it ignore those beyond its own.
static int app_call(void *library, const char *name, uintptr_t context, uintptr_t *a) {
	function push = dlsym(library, "cuCtxPushCurrent_v2"), pop = dlsym(library, "cuCtxPopCurrent_v2"), f = dlsym(library, name);
	if (!f)
		return -1;
	if (context)
		push(context, 0, 0, 0, 0);
	int result = f(a[0], a[1], a[2], a[3], a[4]);
	if (context)
		pop((uintptr_t)&context, 0, 0, 0, 0);
	return result;
}

static int64_t app_counter(void *library, int which) {
	int64_t (*counter)(int) = dlsym(library, "cudaemuCounter");
	return counter ? counter(which) : -1;
}

static void app_block(void *fd) {
	char byte;
	while (read((intptr_t)fd, &byte, 1) < 0)
		;
	close((intptr_t)fd);
}

static uintptr_t app_blocker(void) { return (uintptr_t)app_block; }
*/
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"unsafe"
)

var library = sync.OnceValue(func() unsafe.Pointer {
	return C.dlopen(C.CString(cmp.Or(os.Getenv("WEFT_LIBCUDA"), "libcuda.so.1")), C.RTLD_NOW)
})

// call makes a driver call in a context, or in none if that is zero. An argument may be the address of a Go
// variable, converted in the call itself.
//
//go:uintptrescapes
func call(context uintptr, name string, arguments ...uintptr) error {
	if library() == nil {
		return fmt.Errorf("%s: the CUDA driver cannot be loaded", name)
	}
	var all [5]C.uintptr_t
	for i, argument := range arguments {
		all[i] = C.uintptr_t(argument)
	}
	symbol := C.CString(name)
	defer C.free(unsafe.Pointer(symbol))
	if result := C.app_call(library(), symbol, C.uintptr_t(context), &all[0]); result != 0 {
		return fmt.Errorf("%s: CUDA error %d", name, result)
	}
	return nil
}

// Counter is something that the stand-in counts for a process.
type Counter int

// The counters. The first five are of what exists now.
const (
	Allocations Counter = iota
	PinnedBytes
	Imports
	Streams
	Events
	CopyCalls
	CopiedBytes
	Flushes
)

// Value returns the count, or -1 on a real driver.
func (c Counter) Value() int { return int(C.app_counter(library(), C.int(c))) }

// blocker is a host function that returns once the other end of its pipe is closed.
func blocker() uintptr { return uintptr(C.app_blocker()) }
