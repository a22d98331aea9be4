// Gen writes package sys and its subpackages from the headers of libfabric and
// rdma-core, and prints what was added, removed or changed. `go generate ./sys` runs it.
//
// WEFT_HEADERS names the include folders, colon-separated. A library that none of
// them holds keeps its bindings. Unset, it means the pinned releases, which
// tools/setup/headers.sh fetches. WEFT_RDMA_CORE names the release of rdma-core's
// headers, for a folder that does not show it.
//
// The work goes from internal/parse through internal/manifest to internal/emit.
// internal/table holds every exception.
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
