// Gen writes package sys and its subpackages from the headers of libfabric and
// rdma-core, and prints what was added, removed or changed. `go generate ./sys` runs it.
//
// WEFT_HEADERS names the include folders, colon-separated. A library that none of
// them holds keeps its bindings. Unset, it means the pinned releases, which
// tools/setup/headers.sh fetches. WEFT_RDMA_CORE names the release of rdma-core's
// headers, where no lib/pkgconfig or CMakeLists.txt nearby shows it; failing that
// too, it is inferred from the names, with a warning.
//
// The work goes from internal/parse through internal/manifest to internal/emit.
// internal/table holds every exception.
//
// # What is translated
//
// The headers decide everything that they declare. Other names come from
// gen/manifest, which records each name's first and last release and its binding.
// A name that a newer release dropped stays, marked Deprecated, and a dropped
// function whose table entry is gone fails with ENOSYS. A dropped struct member
// cannot stay, and is reported as removed.
//
// Inline functions are translated to Go, so a new header, constant, member or call
// needs no edit. Anything else stops the generator with the file, line and name,
// before it writes a file: loops, switches, bit-fields, packed structs, variadic
// functions, structs passed by value, and headers that differ between amd64 and
// arm64. Skip such a name in internal/table, with a reason, or teach internal/parse.
//
// # A new release
//
//  1. Add it to tools/setup/headers.sh, and to pinned here and in tools/make/generate.mk.
//  2. Run make generate and read the report. A new function that returns int is taken
//     to return a status; if it returns a count, say so in the table. Describe its
//     parameters there too.
//  3. Answer each warning by adding the symbol version to the table. Until then the
//     bindings keep the last API and symbol version that the table knows.
//  4. Run make test-gen-full, and commit the bindings with the manifests.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// pinned are the releases that the committed bindings come from.
var pinned = []string{"libfabric-2.1", "rdma-core-65"}

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if a file would change")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "gen takes no arguments; WEFT_HEADERS names the include folders")
		os.Exit(2)
	}
	if err := run(*check); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func run(check bool) error {
	root, err := checkoutRoot()
	if err != nil {
		return err
	}
	g := generator{root: root, report: os.Stdout}
	if g.folders, err = includeFolders(root, os.Getenv("WEFT_HEADERS")); err != nil {
		return err
	}
	if release := os.Getenv("WEFT_RDMA_CORE"); release != "" {
		if g.rdmaCore, err = model.ParseRelease(release); err != nil {
			return fmt.Errorf("WEFT_RDMA_CORE: %w", err)
		}
	}
	files, err := g.generate()
	if err != nil {
		return err
	}
	if !check {
		return g.write(files)
	}
	if stale := g.stale(files); len(stale) > 0 {
		return fmt.Errorf("out of date: %s; run `make generate`", strings.Join(stale, ", "))
	}
	return nil
}

// checkoutRoot finds the checkout that holds the working directory.
func checkoutRoot() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "gen", "manifest")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("run it inside a checkout of Weft")
		}
	}
	return "", err
}

// includeFolders splits list, whose relative folders start at root, since go generate picks the working directory.
func includeFolders(root, list string) ([]string, error) {
	if list == "" {
		fetch := exec.Command("bash", append([]string{filepath.Join(root, "tools/setup/headers.sh")}, pinned...)...)
		fetch.Stderr = os.Stderr
		out, err := fetch.Output()
		if err != nil {
			return nil, fmt.Errorf("fetch the pinned headers: %w", err)
		}
		list = strings.TrimSpace(string(out))
	}
	var folders []string
	for _, folder := range filepath.SplitList(list) {
		if folder == "" {
			continue
		}
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(root, folder)
		}
		if info, err := os.Stat(folder); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("WEFT_HEADERS: %s is not a folder", folder)
		}
		folders = append(folders, filepath.Clean(folder))
	}
	return folders, nil
}
