// Package clib compiles the C libraries that stand in for hardware in tests, and keeps them in the download cache.
package clib

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// ErrNoCompiler is in the chain of the error on a machine that cannot compile C.
var ErrNoCompiler = errors.New("there is no C compiler")

var compilerFlags = []string{
	"-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-Wextra", "-Wno-unused-parameter",
	"-fPIC", "-shared", "-fvisibility=hidden", "-pthread",
}

// Cache returns the folder that tools/setup downloads into.
func Cache() (string, error) {
	if dir := os.Getenv("WEFT_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set WEFT_CACHE", err)
	}
	return filepath.Join(dir, "weft"), nil
}

// Build compiles the one folder of source into a library with the given name, in a folder
// of its own under dir, unless that was done before from the same source with the same
// command. It returns the library's path.
func Build(source fs.FS, dir, name string, flags ...string) (string, error) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "gcc"))
	command := slices.Concat(compiler, compilerFlags, flags, []string{"-o", name})
	files, err := fs.Glob(source, "*/*")
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	fmt.Fprintln(digest, runtime.GOARCH, command)
	for _, file := range files {
		text, err := fs.ReadFile(source, file)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(digest, "%s %d\n%s", file, len(text), text)
		if strings.HasSuffix(file, ".c") {
			command = append(command, file)
		}
	}
	library := filepath.Join(dir, fmt.Sprintf("%x", digest.Sum(nil)[:8]), name)
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return "", fmt.Errorf("%w: %w; install gcc, or name one in CC", ErrNoCompiler, err)
	}
	if err := compile(source, command, library); err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return library, nil
}

// compile works in a folder of its own, since several test binaries may build at once.
func compile(source fs.FS, command []string, library string) (err error) {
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
	return os.Rename(filepath.Join(work, filepath.Base(library)), library)
}
