package sys

import (
	"fmt"
	"os"
	"sync"

	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Release is a version of libfabric or of its API, packed as [FI_VERSION] packs it.
type Release uint32

// Major returns the 2 of 2.1.
func (r Release) Major() int { return int(r >> 16) }

// Minor returns the 1 of 2.1.
func (r Release) Minor() int { return int(r & 0xffff) }

// AtLeast reports whether r is major.minor or later.
func (r Release) AtLeast(major, minor int) bool { return r >= Release(major<<16|minor) }

// String returns r as in "2.1".
func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major(), r.Minor()) }

// LibraryInfo describes the libfabric that was loaded.
type LibraryInfo struct {
	Path string
	// Version is the library's own.
	Version Release
	// API is the version to ask for: the older of Version and that of these bindings.
	// It decides which members and flags exist.
	API Release
	// SymbolVersion is that of fi_getinfo, fi_dupinfo and fi_freeinfo, as in "FABRIC_1.8".
	SymbolVersion string
	// Shared is set when something else in the process had loaded the library first.
	Shared bool
}

var loaded struct {
	once    sync.Once
	library *dl.Library
	info    LibraryInfo
	err     error
}

// Load opens libfabric: the file that WEFT_LIBFABRIC names, or else libfabric.so.1
// from the process, the dynamic loader's path or /opt/amazon/efa. The process's
// signal handlers stay as they are. Only the first call does anything, and the
// functions that need the library call it themselves.
func Load() error {
	_, err := load()
	return err
}

// Library loads libfabric and describes it.
func Library() (LibraryInfo, error) {
	_, err := load()
	return loaded.info, err
}

// APIVersion loads libfabric and returns the version to pass to [Getinfo].
// It is zero if there is no library, which Getinfo then reports.
func APIVersion() uint32 {
	info, _ := Library()
	return uint32(info.API)
}

// KeepSignalHandlers runs f, then puts back each signal handler that a C library
// replaced meanwhile. Open and enable shm endpoints inside it: that provider takes
// SIGINT, SIGBUS, SIGSEGV and SIGTERM. Calls may nest and overlap, and what
// os/signal changes meanwhile stays changed. A signal that arrives before f
// returns may still reach the library's handler.
func KeepSignalHandlers(f func() error) (err error) {
	dl.KeepSignalHandlers(func() { err = f() })
	return err
}

func find(c *call.Frame, s *call.Symbol) call.Func { return c.Find(s, load) }

func load() (*dl.Library, error) {
	loaded.once.Do(func() {
		if loaded.library, loaded.err = openLibrary(); loaded.err == nil {
			loaded.info, loaded.err = bindLibrary(loaded.library)
		}
	})
	return loaded.library, loaded.err
}

func openLibrary() (*dl.Library, error) {
	if !dl.Supported {
		return nil, ErrUnsupported
	}
	// Debian's 1.17 links a PSM library that otherwise installs crash handlers as it loads.
	if err := os.Setenv("IPATH_NO_BACKTRACE", "1"); err != nil {
		return nil, err
	}
	if file := os.Getenv("WEFT_LIBFABRIC"); file != "" {
		library, err := dl.Open(file)
		if err != nil {
			return nil, fmt.Errorf("WEFT_LIBFABRIC: %w", err)
		}
		return library, nil
	}
	library, err := dl.Search("libfabric.so.1")
	if err != nil {
		return nil, fmt.Errorf("%w; install libfabric (libfabric1 on Debian), or name its file in WEFT_LIBFABRIC", err)
	}
	return library, nil
}

// bindLibrary picks the API, and the newest version of infoSymbols that both the library and
// the generated layouts know. An older one would silently drop the newer members of hints.
func bindLibrary(library *dl.Library) (LibraryInfo, error) {
	var c call.Frame
	version := Release(c.Call_u_(c.FindIn(&sym_fi_version, library)))
	if c.Err != nil {
		return LibraryInfo{}, fmt.Errorf("%w %s: it has no fi_version, so it is not libfabric", ErrNoLibrary, library.Path)
	}
	if !version.AtLeast(1, 17) {
		return LibraryInfo{}, fmt.Errorf("%w %s: it is libfabric %v; install 1.17 or later", ErrNoLibrary, library.Path, version)
	}
	for _, symbolVersion := range infoVersions {
		complete := true
		for _, s := range infoSymbols {
			address := library.Lookup(s.Name, symbolVersion)
			s.Bind(address)
			complete = complete && address != 0
		}
		if complete {
			return LibraryInfo{library.Path, version, min(version, generatedAPI), symbolVersion, library.Shared}, nil
		}
	}
	return LibraryInfo{}, fmt.Errorf("%w %s: it has fi_getinfo at none of the symbol versions %v", ErrNoLibrary, library.Path, infoVersions)
}
