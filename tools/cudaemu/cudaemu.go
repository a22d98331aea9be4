// Package cudaemu is a strict stand-in for NVIDIA's driver, libcuda.so.1, for tests on
// machines that have no GPU. It is compiled against NVIDIA's cuda.h, and has two GPUs.
//
//   - The CPU faults at a device address.
//   - A call that needs a context fails without one, and a stream serves only its own.
//   - Work on a stream starts 100 µs after it was given (WEFT_CUDAEMU_DELAY_US).
//   - Only pinned host memory is copied, and to free or unpin memory under a copy aborts the process.
//   - A synchronous copy returns before its bytes have landed, unless SYNC_MEMOPS is set.
//   - While a graph is captured, a thread that waits or allocates spoils it, unless its mode is relaxed.
//   - What a NIC writes through a dmabuf is hidden from the GPU until it is flushed.
//
// That tests addresses, lifetimes and the order of calls. It says nothing of a real
// driver's errors or speed. It promises nothing to other programs.
//
// Its copies use the CPU, which a GPU's engines do not. For benchmarks, WEFT_CUDAEMU_MB_PER_S holds each
// GPU's copies to a rate in each direction, and with WEFT_CUDAEMU_DRY=1 they take that time but move no bytes.
package cudaemu

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/weft-fabric/weft/tools/internal/clib"
	"github.com/weft-fabric/weft/tools/rig"
)

// ErrUnavailable reports that this machine lacks something that the stand-in needs.
var ErrUnavailable = errors.New("cudaemu: unavailable")

//go:embed driver
var source embed.FS

// Library builds the stand-in if need be, and returns a value for WEFT_LIBCUDA. Its folder,
// in LD_LIBRARY_PATH, also serves a libfabric that loads the CUDA runtime.
func Library() (string, error) { return build() }

var build = sync.OnceValues(func() (string, error) {
	cache, err := clib.Cache()
	if err != nil {
		return "", err
	}
	include := filepath.Join(cache, "headers", "cuda-13.2", "include")
	if _, err := os.Stat(include); err != nil {
		return "", fmt.Errorf("%w: %w; run tools/setup/headers.sh cuda-13.2", ErrUnavailable, err)
	}
	library, err := clib.Build(source, filepath.Join(cache, "cudaemu"), "libcuda.so.1", "-isystem", include, "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic")
	if errors.Is(err, clib.ErrNoCompiler) {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	} else if err != nil {
		return "", err
	}
	if err := os.Symlink(filepath.Base(library), filepath.Join(filepath.Dir(library), "libcudart.so")); !errors.Is(err, os.ErrExist) {
		return library, err
	}
	return library, nil
})

// Real reports whether the tests are to run on this machine's GPU: WEFT_TEST_GPU=real.
func Real() bool { return os.Getenv("WEFT_TEST_GPU") == "real" }

// Use has this process and its children load the stand-in, unless [Real]. It must come
// before the process first uses a GPU. The test is [rig.Missing] a stand-in that cannot be built.
func Use(t testing.TB) {
	t.Helper()
	if Real() {
		return
	}
	library, err := Library()
	if errors.Is(err, ErrUnavailable) {
		rig.Missing(t, err.Error())
	}
	// A driver is loaded once for a process, so the variable must outlast the test.
	if err == nil {
		err = os.Setenv("WEFT_LIBCUDA", library)
	}
	if err != nil {
		t.Fatal(err)
	}
}
