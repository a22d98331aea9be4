package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// buildTag marks the tests that need the guest.
const buildTag = "-tags=verbsvm"

// goPackage is the part of `go list -json` that is used here.
type goPackage struct {
	ImportPath, Dir           string
	TestGoFiles, XTestGoFiles []string
	Module                    struct{ GoMod string }
}

// addJob writes /job, the shell script that the guest runs.
func (g *guest) addJob(ctx context.Context) error {
	env := quote(slices.Concat([]string{"env"}, g.env, g.request.env)...)
	if g.packages == nil {
		g.image.add("/job", node{text: fmt.Sprintf("cd /tmp\n%s %s\n", env, quote(g.command...))})
		return nil
	}
	packages, err := listTested(ctx, g.packages)
	if err != nil {
		return err
	}
	script := "status=0\n"
	for i, p := range packages {
		binary := fmt.Sprintf("%s-%d.test", path.Base(p.ImportPath), i)
		if err := g.addTest(ctx, p, binary); err != nil {
			return err
		}
		// A hung test times out before the guest does, so that it prints its stacks.
		script += fmt.Sprintf(`cd %s
left=$((%.0f - $(cut -d. -f1 /proc/uptime)))
if %s %s -test.timeout=$((left > 1 ? left : 1))s %s; then echo ok %[6]s; else echo FAIL %[6]s; status=1; fi
`, quote(p.Dir), g.timeout.Seconds()*0.9, env, quote(binary), quote(g.testFlags...), quote(p.ImportPath))
	}
	g.image.add("/job", node{text: script + "exit $status\n"})
	return nil
}

// listTested returns the packages that match the patterns and have tests.
func listTested(ctx context.Context, patterns []string) ([]goPackage, error) {
	listing, err := output(ctx, "go", append([]string{"list", "-json", buildTag}, patterns...)...)
	if err != nil {
		return nil, err
	}
	var packages []goPackage
	for decoder := json.NewDecoder(strings.NewReader(listing)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("read go list's output: %w", err)
		}
		if len(p.TestGoFiles)+len(p.XTestGoFiles) > 0 {
			packages = append(packages, p)
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("no tests in %s", strings.Join(patterns, " "))
	}
	return packages, nil
}

func (g *guest) addTest(ctx context.Context, p goPackage, binary string) error {
	binary = filepath.Join(g.work, binary)
	// Debugging data would double what the guest has to unpack.
	if _, err := output(ctx, "go", "test", "-c", buildTag, "-vet=off", "-ldflags=-w", "-o", binary, p.ImportPath); err != nil {
		return err
	}
	g.image.add(p.Dir, node{isDir: true})
	if err := g.image.mirror(filepath.Join(p.Dir, "testdata")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(g.image.mirror(p.Module.GoMod), g.addProgram(ctx, binary))
}

func (g *guest) buildProgram(ctx context.Context, pattern string) (string, error) {
	program := filepath.Join(g.work, path.Base(pattern))
	_, err := output(ctx, "go", "build", buildTag, "-ldflags=-w", "-o", program, pattern)
	return program, err
}

// quote makes words safe for the shell.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
