package efaemu

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// ErrUnavailable reports that this machine lacks something that the emulation needs.
var ErrUnavailable = errors.New("efaemu: unavailable")

//go:embed device
var source embed.FS

var compilerFlags = []string{
	"-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-Wextra", "-Wno-unused-parameter",
	"-fPIC", "-shared", "-fvisibility=hidden", "-pthread",
}

// libraries are the two files that a process needs.
type libraries struct{ device, libfabric string }

var findLibraries = sync.OnceValues(func() (libraries, error) {
	if runtime.GOOS != "linux" {
		return libraries{}, fmt.Errorf("%w: it needs Linux", ErrUnavailable)
	}
	cache, err := cacheDir()
	if err != nil {
		return libraries{}, err
	}
	prefix := filepath.Join(cache, "libfabric-2.6")
	libfabric := filepath.Join(prefix, "lib", "libfabric.so.1")
	if _, err := os.Stat(libfabric); err != nil {
		return libraries{}, fmt.Errorf("%w: %w; run: micromamba create -p %s -c conda-forge libfabric1=2.6.0 rdma-core=65.0",
			ErrUnavailable, err, prefix)
	}
	device, err := build(filepath.Join(cache, "efaemu"), filepath.Join(prefix, "include"))
	return libraries{device: device, libfabric: libfabric}, err
})

func cacheDir() (string, error) {
	if dir := os.Getenv("WEFT_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: %w; set WEFT_CACHE", ErrUnavailable, err)
	}
	return filepath.Join(dir, "weft"), nil
}

// build compiles the device into dir, unless that was done before from the same
// source with the same command, and returns the library's path.
func build(dir, include string) (string, error) {
	if strings.ContainsAny(dir, " :") {
		return "", fmt.Errorf("%w: LD_PRELOAD cannot name a file in %q; set WEFT_CACHE to a path with no space or colon", ErrUnavailable, dir)
	}
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "gcc"))
	command := slices.Concat(compiler, compilerFlags, []string{"-isystem", include, "-o", "device.so"})
	files, err := fs.Glob(source, "device/*")
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	fmt.Fprintln(digest, runtime.GOARCH, command)
	for _, name := range files {
		text, err := source.ReadFile(name)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(digest, "%s %d\n%s", name, len(text), text)
		if strings.HasSuffix(name, ".c") {
			command = append(command, name)
		}
	}
	library := filepath.Join(dir, fmt.Sprintf("libefaemu-%x.so", digest.Sum(nil)[:8]))
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return "", fmt.Errorf("%w: %w; install gcc, or name a C compiler in CC", ErrUnavailable, err)
	}
	if err := compile(command, library); err != nil {
		return "", fmt.Errorf("efaemu: build the device: %w", err)
	}
	return library, nil
}

// compile works in a folder of its own, since several test binaries may build at once.
func compile(command []string, library string) (err error) {
	if err := os.MkdirAll(filepath.Dir(library), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(library), "build-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if err := os.CopyFS(work, source); err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = work
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Rename(filepath.Join(work, "device.so"), library)
}
