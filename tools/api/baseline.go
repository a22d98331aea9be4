package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// suffix keeps the go command from building the baseline.
const suffix = ".txt"

// module is some packages and their baseline, which has a file for each.
type module struct {
	root     string
	path     string // root's import path
	baseline string // relative to root
	patterns []string
}

// load returns the packages that match patterns, by import path.
func (m module) load(patterns ...string) (importer, error) {
	loaded, err := packages.Load(&packages.Config{Dir: m.root, Mode: packages.NeedName | packages.NeedTypes}, patterns...)
	all := make(importer)
	for _, p := range loaded {
		for _, fault := range p.Errors {
			err = errors.Join(err, fault)
		}
		all[p.PkgPath] = p
	}
	return all, err
}

// public returns those of the module's packages that users can import.
func (m module) public() (importer, error) {
	all, err := m.load(m.patterns...)
	maps.DeleteFunc(all, func(path string, p *packages.Package) bool {
		return p.Name == "main" || slices.Contains(strings.Split(path, "/"), "internal")
	})
	return all, err
}

func (m module) file(p *packages.Package) string {
	return filepath.Join(m.root, m.baseline, strings.TrimPrefix(p.PkgPath, m.path)+suffix)
}

func (m module) recorded() (files []string, err error) {
	err = filepath.WalkDir(filepath.Join(m.root, m.baseline), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			files = append(files, path)
		}
		return err
	})
	return files, err
}

func (m module) record() error {
	current, err := m.public()
	if err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(m.root, m.baseline)); err != nil {
		return err
	}
	for _, p := range current {
		source, err := outline(p.Types)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(m.file(p)), 0o755)
		}
		if err == nil {
			err = os.WriteFile(m.file(p), source, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.PkgPath, err)
		}
	}
	additions, err := m.check()
	if err = errors.Join(err, report("these were not recorded", additions)); err != nil {
		return fmt.Errorf("the API has something that outline.go cannot write down yet: %w", err)
	}
	return nil
}

// check fails if the API breaks the baseline, and returns what it adds.
func (m module) check() (additions []string, err error) {
	current, err := m.public()
	if err != nil {
		return nil, err
	}
	files, err := m.recorded()
	if err != nil {
		return nil, err
	}
	var breaks []string
	for _, path := range slices.Sorted(maps.Keys(current)) {
		p := current[path]
		i := slices.Index(files, m.file(p))
		if i < 0 {
			additions = append(additions, path+": package added")
			continue
		}
		files = slices.Delete(files, i, i+1)
		old, err := m.read(p)
		if err != nil {
			breaks = append(breaks, fmt.Sprintf("%s: its baseline no longer compiles: %v", path, err))
			continue
		}
		for _, change := range apidiff.Changes(old, p.Types).Changes {
			if line := path + ": " + change.Message; change.Compatible {
				additions = append(additions, line)
			} else {
				breaks = append(breaks, line)
			}
		}
	}
	for _, file := range files {
		breaks = append(breaks, file+": package removed")
	}
	return additions, report("these changes break programs that use the API; undo them", breaks)
}

func report(heading string, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s:\n  %s", heading, strings.Join(lines, "\n  "))
}

// read type-checks a package's baseline against what it imports as that is now.
func (m module) read(p *packages.Package) (*types.Package, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, m.file(p), nil, 0)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	var imported importer
	if len(paths) > 0 {
		if imported, err = m.load(paths...); err != nil {
			return nil, err
		}
	}
	return (&types.Config{Importer: imported}).Check(p.PkgPath, positions, []*ast.File{file}, nil)
}

type importer map[string]*packages.Package

func (i importer) Import(path string) (*types.Package, error) {
	if p := i[path]; p != nil {
		return p.Types, nil
	}
	return nil, errors.New("there is no such package")
}
