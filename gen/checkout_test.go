//go:build linux && !race

package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/gen/internal/manifest"
	"github.com/weft-fabric/weft/gen/internal/table"
	"github.com/weft-fabric/weft/tools/rig"
)

// The generator has one goroutine, so these tests stay out of the race detector's slow runs.

// checkout is a copy of part of the module, in which a test may regenerate.
type checkout struct {
	*testing.T
	root string
}

// newCheckout copies the bindings, and any further folders.
func newCheckout(t *testing.T, folders ...string) checkout {
	c := checkout{t, t.TempDir()}
	for _, folder := range append(folders, "sys", "gen/manifest") {
		require.NoError(t, os.CopyFS(filepath.Join(c.root, folder), os.DirFS(filepath.Join(rig.Root(t), folder))))
	}
	for _, file := range []string{"go.mod", "go.sum"} {
		c.write(file, read(t, filepath.Join(rig.Root(t), file)))
	}
	return c
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func (c checkout) read(name string) string { return read(c.T, filepath.Join(c.root, name)) }

func (c checkout) write(name, text string) {
	c.Helper()
	file := filepath.Join(c.root, name)
	require.NoError(c, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(c, os.WriteFile(file, []byte(text), 0o644))
}

// edit replaces the one occurrence of old.
func (c checkout) edit(name, old, replacement string) {
	c.Helper()
	text := c.read(name)
	require.Equal(c, 1, strings.Count(text, old), "%q in %s", old, name)
	c.write(name, strings.Replace(text, old, replacement, 1))
}

// copyHeaders puts a release's headers into include/, to be edited, and returns that folder.
func (c checkout) copyHeaders(release string) string {
	folder := filepath.Join(c.root, "include")
	require.NoError(c, os.CopyFS(folder, os.DirFS(rig.Headers(c, release))))
	return folder
}

func (c checkout) tryGenerate(folders ...string) (report string, err error) {
	var out strings.Builder
	g := generator{root: c.root, folders: folders, report: &out}
	files, err := g.generate()
	if err == nil {
		err = g.write(files)
	}
	return out.String(), err
}

func (c checkout) generate(folders ...string) (report string) {
	c.Helper()
	report, err := c.tryGenerate(folders...)
	require.NoError(c, err)
	return report
}

func (c checkout) manifest(lib *table.Library) *manifest.Manifest {
	m, err := manifest.Read(filepath.Join(c.root, manifestFile(lib)))
	require.NoError(c, err)
	return m
}

// differences lists the files that are no longer as they are committed.
func (c checkout) differences() (names []string) {
	for _, folder := range []string{"sys", "gen/manifest"} {
		require.NoError(c, fs.WalkDir(os.DirFS(rig.Root(c)), folder, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && c.read(name) != read(c.T, filepath.Join(rig.Root(c), name)) {
				names = append(names, name)
			}
			return err
		}))
	}
	return names
}

// try runs a command line in the checkout; words before the program that hold "=" are its environment.
func (c checkout) try(words ...string) (stdout, stderr string, err error) {
	// Without its folder's name in it, a build is found in the cache from any checkout.
	cmd := exec.CommandContext(c.Context(), "env", append([]string{"GOFLAGS=-trimpath -buildvcs=false", "GOEXPERIMENT="}, words...)...)
	var out, failure bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.root, &out, &failure
	err = cmd.Run()
	return out.String(), failure.String(), err
}

func (c checkout) run(words ...string) string {
	c.Helper()
	stdout, stderr, err := c.try(words...)
	require.NoError(c, err, "%s\n%s%s", strings.Join(words, " "), stdout, stderr)
	return stdout
}

// goRun runs a Go program that imports the checkout's bindings.
func (c checkout) goRun(source string) string {
	c.Helper()
	c.write("program/main.go", source)
	return c.run("CGO_ENABLED=0", "go", "run", "./program")
}

func pinnedFolders(t *testing.T) (folders []string) {
	for _, release := range pinned {
		folders = append(folders, rig.Headers(t, release))
	}
	return folders
}
