//go:build cgo && linux && (amd64 || arm64)

package dl

/*
#cgo CFLAGS: -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// dlerror's text belongs to the thread, and a goroutine may change threads between two calls.
static void *weft_open(const char *file, int flags, char *text, size_t size) {
	void *handle = dlopen(file, flags);
	struct link_map *map;
	if (handle == NULL) {
		const char *failure = dlerror();
		snprintf(text, size, "%s", failure ? failure : "not loaded");
	} else {
		snprintf(text, size, "%s", dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : file);
	}
	return handle;
}

static uintptr_t weft_lookup(void *handle, const char *name, const char *version) {
	return (uintptr_t)(*version ? dlvsym(handle, name, version) : dlsym(handle, name));
}

static const char *weft_provider(const char *name) {
	void *address = dlsym(RTLD_DEFAULT, name);
	Dl_info info;
	return address && dladdr(address, &info) ? info.dli_fname : NULL;
}
*/
import "C"

import (
	"path/filepath"
	"unsafe"
)

// Supported reports whether this build can load libraries.
const Supported = true

func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(&append([]byte(s), 0)[0])) }

// open returns the library, or dlerror's text.
func open(file string, onlyIfLoaded bool) (*Library, string) {
	flags := C.int(C.RTLD_NOW | C.RTLD_LOCAL)
	if onlyIfLoaded {
		flags |= C.RTLD_NOLOAD
	}
	var text [4096]C.char
	handle := C.weft_open(cString(file), flags, &text[0], C.size_t(len(text)))
	if handle == nil {
		return nil, C.GoString(&text[0])
	}
	return &Library{Path: filepath.Clean(C.GoString(&text[0])), Shared: onlyIfLoaded, handle: handle}, ""
}

// Lookup returns the address of a function, or zero. An empty version means the default one.
func (l *Library) Lookup(name, version string) uintptr {
	return uintptr(C.weft_lookup(l.handle, cString(name), cString(version)))
}

// Providing returns the shared library through which the process's own C code
// would reach the function, or nil.
func Providing(function string) *Library {
	if file := C.weft_provider(cString(function)); file != nil {
		return Loaded(C.GoString(file))
	}
	return nil
}

// Calloc returns size zeroed bytes of the C heap. Like Go's own allocator, it does not return without them.
func Calloc(size uintptr) unsafe.Pointer {
	p := C.calloc(1, C.size_t(max(size, 1)))
	if p == nil {
		panic("calloc: out of memory")
	}
	return p
}

// Free frees memory of the C heap.
func Free(p unsafe.Pointer) { C.free(p) }
