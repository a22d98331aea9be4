//go:build linux && !race

package main

import (
	"fmt"
	"go/token"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/parse"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// target is how to run Go and compile C for one architecture.
type target struct {
	goRun    []string
	compiler string
}

var host = target{[]string{"CGO_ENABLED=0", "go", "run"}, "gcc"}

// layoutCheck has the Go compiler say what it made of the bindings, as C assertions, and gcc judge them.
type layoutCheck struct {
	target
	folders []string
	// older gives, by project, a release that is older than the bindings. Its structs may be shorter.
	older map[string]model.Release
}

// problems returns gcc's complaints, and how many assertions it was given.
func (l layoutCheck) problems(c checkout) (complaints string, assertions int) {
	c.Helper()
	var calls, includes strings.Builder
	flags := []string{l.compiler, "-fsyntax-only", "-w", "layout.c"}
	for _, lib := range table.Libraries {
		folder := parse.Find(lib, l.folders)
		require.NotEmpty(c, folder, lib.Name)
		flags = append(flags, "-I", folder)
		includes.WriteString(includeAll(lib, folder))
		roots := parse.Roots(lib, folder)
		for _, d := range c.manifest(lib).Decls {
			if installed := !lib.Optional.Match(d.Header) || slices.Contains(roots, d.Header); installed && token.IsExported(d.Go) {
				calls.WriteString(l.probe(lib, d))
			}
		}
	}
	c.write("probe/main.go", strings.Replace(read(c.T, "testdata/probe.go"), "// The test's calls go here.", calls.String(), 1))
	source := c.run(append(slices.Clone(l.goRun), "./probe")...)
	c.write("layout.c", includes.String()+"#include <sys/time.h>\n"+source)
	_, complaints, err := c.try(flags...)
	require.Equal(c, err == nil, complaints == "", "%s: %v", l.compiler, err)
	return complaints, strings.Count(source, "_Static_assert")
}

func includeAll(lib *table.Library, folder string) string {
	source := lib.Prelude
	for _, header := range parse.Roots(lib, folder) {
		source += "#include <" + header + ">\n"
	}
	return source
}

// probe returns the Go statements that describe d.
func (l layoutCheck) probe(lib *table.Library, d *model.Decl) string {
	older := l.older[lib.Project]
	switch {
	case older == 0 && d.Absent, older != 0 && (older < d.First || older > d.Last):
		return ""
	case older != 0 && (older <= d.Until || strings.HasSuffix(d.Name, "_VERSION")):
		return "" // the doc comment gives the older value
	case older != 0 && d.Header == "rdma/providers/fi_peer.h":
		return "" // between providers, and outside libfabric's promise of compatibility
	}
	goName, cType := lib.Package+"."+d.Go, d.Name
	if outer, path, nested := strings.Cut(d.Name, "."); nested {
		cType = fmt.Sprintf("__typeof__(((%s *)0)->%s)", outer, path)
	}
	switch d.Kind {
	case model.Const:
		if d.Type == "" && strings.HasPrefix(d.Value, "0x") {
			goName = "uint64(" + goName + ")"
		}
		return fmt.Sprintf("constant(%q, %s)\n", d.Name, goName)
	case model.Enum, model.Typedef:
		return fmt.Sprintf("scalar[%s](%q)\n", goName, cType)
	case model.Struct, model.Union:
		origin := ""
		if d.Name == "struct verbs_context" && older != 0 {
			origin = "context" // it grows at the front
		}
		calls := fmt.Sprintf("{\nr := record[%s](%q, %q, %t)\n", goName, cType, origin, older != 0)
		for _, member := range d.Members() {
			if older == 0 || d.Joined[member.C] <= older && member.C != "reserved" {
				calls += fmt.Sprintf("r.member(%q, %q)\n", member.C, member.Go)
			}
		}
		return calls + "_ = r\n}\n"
	}
	return ""
}

func (l layoutCheck) verify(c checkout) {
	c.Helper()
	complaints, assertions := l.problems(c)
	assert.Empty(c, complaints)
	assert.Greater(c, assertions, 3000)
	c.Logf("%s checked %d assertions", l.compiler, assertions)
}

func TestGCCAgreesWithEveryValueSizeAndOffset(t *testing.T) {
	layoutCheck{target: host, folders: pinnedFolders(t)}.verify(newCheckout(t))
}
