// Package rdmacore loads rdma-core's libraries, each once, so that they agree
// with each other, with libfabric, and with whatever the process already has.
package rdmacore

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Verbs loads libibverbs.
var Verbs = sync.OnceValues(func() (*dl.Library, error) {
	const soname = "libibverbs.so.1"
	if library := present(soname, "ibv_get_device_list"); library != nil {
		return library, nil
	}
	// A process has one libibverbs, and libfabric cannot load later on one that is too old
	// for it. It brings the right one. Without libfabric, any will do.
	_ = sys.Load()
	return search(soname, "libibverbs1")
})

// CM loads librdmacm.
var CM = companion("librdmacm.so.1", "rdma_create_id", "librdmacm1")

// EFA loads libefa.
var EFA = companion("libefa.so.1", "efadv_query_device", "ibverbs-providers")

// companion loads a library that depends on libibverbs, from the same folder if it is there.
func companion(soname, function, debianPackage string) func() (*dl.Library, error) {
	return sync.OnceValues(func() (*dl.Library, error) {
		verbs, err := Verbs()
		if err != nil {
			return nil, err
		}
		if library := present(soname, function); library != nil {
			return library, nil
		}
		if library, err := dl.Open(filepath.Join(filepath.Dir(verbs.Path), soname)); err == nil {
			return library, nil
		}
		return search(soname, debianPackage)
	})
}

// present returns the library that the process already uses for function, or nil.
func present(soname, function string) *dl.Library {
	if library := dl.Providing(function); library != nil {
		return library
	}
	return dl.Loaded(soname)
}

func search(soname, debianPackage string) (*dl.Library, error) {
	library, err := dl.Search(soname)
	if errors.Is(err, dl.ErrNoLibrary) {
		err = fmt.Errorf("%w; install rdma-core (%s on Debian)", err, debianPackage)
	}
	return library, err
}

// Path returns the file of a library that has loaded.
func Path(library *dl.Library, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return library.Path, nil
}
