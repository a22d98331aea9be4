package main

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/emit"
	"github.com/weft-fabric/weft/gen/internal/manifest"
	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/parse"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// generator is one run.
type generator struct {
	root     string
	folders  []string
	rdmaCore model.Release // zero unless the user named it
	report   io.Writer
}

func manifestFile(lib *table.Library) string { return "gen/manifest/" + lib.Name + ".jsonl" }

// generate returns every generated file, the manifests too. It writes none, so a failure changes nothing.
func (g *generator) generate() (emit.Files, error) {
	if !slices.ContainsFunc(table.Libraries, func(lib *table.Library) bool { return parse.Find(lib, g.folders) != "" }) {
		return nil, fmt.Errorf("neither rdma/fabric.h nor infiniband/verbs.h is in %s", strings.Join(g.folders, " or "))
	}
	files := emit.Files{}
	decls := map[*table.Library][]*model.Decl{}
	var all []*model.Decl
	for _, lib := range table.Libraries {
		m, err := manifest.Read(filepath.Join(g.root, manifestFile(lib)))
		if err != nil {
			return nil, err
		}
		if err := g.update(lib, m, decls[lib.Imports]); err != nil {
			return nil, err
		}
		taken, err := handWritten(filepath.Join(g.root, lib.Dir))
		if err != nil {
			return nil, err
		}
		source, err := emit.Package(lib, m, decls[lib.Imports], taken)
		if err != nil {
			return nil, err
		}
		maps.Copy(files, source)
		if files[manifestFile(lib)], err = m.Encode(); err != nil {
			return nil, err
		}
		decls[lib], all = m.Decls, append(all, m.Decls...)
	}
	source, err := emit.Trampolines(all)
	maps.Copy(files, source)
	return files, err
}

// update merges lib's headers into m, if a folder holds them, and reports the differences.
func (g *generator) update(lib *table.Library, m *manifest.Manifest, imported []*model.Decl) error {
	folder := parse.Find(lib, g.folders)
	if folder == "" {
		if len(m.Decls) == 0 {
			return fmt.Errorf("%s has no manifest, and no folder holds %s", lib.Dir, lib.Roots[0])
		}
		fmt.Fprintf(g.report, "%s: no folder holds %s; staying on %s %v\n", lib.Dir, lib.Roots[0], lib.Project, m.Release)
		return nil
	}
	headers, err := parse.Library(lib, g.folders, imported)
	if err != nil {
		return fmt.Errorf("%s:\n%w", lib.Dir, err)
	}
	headers.FindManuals(folder)

	var warnings []string
	release := headers.Release(lib, folder)
	if lib != table.Libfabric {
		if release = cmp.Or(g.rdmaCore, release); release == 0 {
			release = m.Guess(headers.Decls)
			warnings = append(warnings, fmt.Sprintf("nothing near %s shows its release; taking it for %v (set WEFT_RDMA_CORE to say otherwise)", folder, release))
		}
	}
	if release < lib.Oldest {
		return fmt.Errorf("%s holds %s %v, and the oldest supported release is %v", folder, lib.Project, release, lib.Oldest)
	}
	before := m.Release
	changes := m.Merge(release, headers.Decls, func(header string) bool {
		return lib.Optional.Match(header) && !slices.Contains(headers.Files, header)
	})

	counts := map[string]int{}
	for _, change := range changes {
		counts[change.Verb]++
	}
	fmt.Fprintf(g.report, "%s: %s %v -> %v: %d added, %d removed, %d changed\n", lib.Dir, lib.Project, before, release, counts["added"], counts["removed"], counts["changed"])
	for _, change := range changes {
		fmt.Fprintf(g.report, "  %v\n", change)
	}
	for _, warning := range append(warnings, emit.Warnings(lib, m)...) {
		fmt.Fprintf(g.report, "warning: %s\n", warning)
	}
	return nil
}

// handWritten returns the names that the files in dir declare, other than generated files and tests.
func handWritten(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, "z") || strings.HasSuffix(name, "_test.go") || !strings.HasSuffix(name, ".go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.FuncDecl:
				if n.Recv == nil {
					names = append(names, n.Name.Name)
				}
				return false
			case *ast.TypeSpec:
				names = append(names, n.Name.Name)
			case *ast.ValueSpec:
				for _, name := range n.Names {
					names = append(names, name.Name)
				}
			}
			return true
		})
	}
	return names, nil
}

// stale returns the files that differ from those on disk.
func (g *generator) stale(files emit.Files) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		text, err := os.ReadFile(filepath.Join(g.root, name))
		return err == nil && bytes.Equal(text, files[name])
	})
}

func (g *generator) write(files emit.Files) error {
	for _, name := range g.stale(files) {
		file := filepath.Join(g.root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, files[name], 0o644); err != nil {
			return err
		}
	}
	return nil
}
