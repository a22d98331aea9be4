package efaemu

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/weft-fabric/weft/tools/internal/clib"
)

// ErrUnavailable reports that this machine lacks something that the emulation needs.
var ErrUnavailable = errors.New("efaemu: unavailable")

//go:embed device
var source embed.FS

// libraries are the two files that a process needs.
type libraries struct{ device, libfabric string }

var findLibraries = sync.OnceValues(func() (libraries, error) {
	if runtime.GOOS != "linux" {
		return libraries{}, fmt.Errorf("%w: it needs Linux", ErrUnavailable)
	}
	cache, err := clib.Cache()
	if err != nil {
		return libraries{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if strings.ContainsAny(cache, " :") {
		return libraries{}, fmt.Errorf("%w: LD_PRELOAD cannot name a file in %q; set WEFT_CACHE to a path with no space or colon", ErrUnavailable, cache)
	}
	prefix := filepath.Join(cache, "libfabric-2.6")
	libfabric := filepath.Join(prefix, "lib", "libfabric.so.1")
	if _, err := os.Stat(libfabric); err != nil {
		return libraries{}, fmt.Errorf("%w: %w; run: micromamba create -p %s -c conda-forge libfabric1=2.6.0 rdma-core=65.0",
			ErrUnavailable, err, prefix)
	}
	device, err := clib.Build(source, filepath.Join(cache, "efaemu"), "libefaemu.so", "-isystem", filepath.Join(prefix, "include"))
	if errors.Is(err, clib.ErrNoCompiler) {
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return libraries{device: device, libfabric: libfabric}, err
})
