// Package dl is the hand-written C under the bindings: dlopen, the process's
// signal handlers, and the C heap. It builds everywhere, and works on Linux with cgo.
package dl

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// ErrUnsupported is the error of a build that cannot load a library.
var ErrUnsupported = fmt.Errorf("libfabric and rdma-core need Linux on amd64 or arm64, built with CGO_ENABLED=1 and a C compiler; this build is for %s/%s%s: %w",
	runtime.GOOS, runtime.GOARCH, withoutCgo(), errors.ErrUnsupported)

func withoutCgo() string {
	if runtime.GOOS == "linux" && (runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64") {
		return " without cgo"
	}
	return ""
}

// ErrNoLibrary is wrapped by the error for a library that cannot be loaded.
var ErrNoLibrary = errors.New("cannot load")

// Library is a loaded shared library. It is never unloaded.
type Library struct {
	Path string
	// Shared is set when the process had already loaded it.
	Shared bool
	handle unsafe.Pointer
}

// Search loads the library of the given soname. One that the process has already
// comes first, then the dynamic loader's path, then the folders of AWS's EFA installer.
func Search(soname string) (*Library, error) {
	return Open(soname, "/opt/amazon/efa/lib64/"+soname, "/opt/amazon/efa/lib/"+soname)
}

// Open loads the first of files that it can, and keeps the process's signal
// handlers. Its error has the dynamic loader's text for each.
func Open(files ...string) (*Library, error) {
	if !Supported {
		return nil, ErrUnsupported
	}
	var failures []string
	for _, file := range files {
		library, failure := Loaded(file), ""
		if library == nil {
			KeepSignalHandlers(func() { library, failure = open(file, false) })
		}
		if library != nil {
			return library, nil
		}
		failures = append(failures, failure)
	}
	return nil, fmt.Errorf("%w %s: %s", ErrNoLibrary, files[0], strings.Join(failures, "; "))
}

// Loaded returns the library if the process has it already, or nil.
func Loaded(file string) *Library {
	library, _ := open(file, true)
	return library
}
