//go:build linux && !race

package main

import (
	"debug/elf"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/parse"
	"github.com/weft-fabric/weft/gen/internal/table"
	"github.com/weft-fabric/weft/tools/rig"
)

var (
	lineMarker = regexp.MustCompile(`^# \d+ "([^"]+)"`)
	define     = regexp.MustCompile(`^#define (\w+)(\(?)`)
	undef      = regexp.MustCompile(`^#undef (\w+)`)
	tag        = regexp.MustCompile(`\b(struct|union|enum)\s+(\w+)\s*[{;]`)
	typedef    = regexp.MustCompile(`\btypedef\b[^;{]*?(\w+)\s*;`)
	enumBody   = regexp.MustCompile(`\benum\b\s*\w*\s*\{([^}]*)\}`)
	enumerator = regexp.MustCompile(`(?:^|,)\s*([A-Za-z_]\w*)`)
	prototype  = regexp.MustCompile(`(?m)^/\* (.+?):\d+:\w+ \*/ .*?(\w+) \(`)
)

// declared asks gcc, and not the generator's parser, what lib's headers declare, and in which header.
func declared(c checkout, lib *table.Library, folder string) map[string]string {
	c.write("all.c", includeAll(lib, folder))
	names, code := map[string]string{}, map[string]string{}
	header := ""
	for line := range strings.Lines(c.run("gcc", "-E", "-dD", "-w", "-I", folder, "all.c")) {
		if m := lineMarker.FindStringSubmatch(line); m != nil {
			header = m[1]
		} else if m := define.FindStringSubmatch(line); m != nil && m[2] == "" {
			names[m[1]] = header
		} else if m != nil {
			names[model.MacroPrefix+m[1]] = header
		} else if m := undef.FindStringSubmatch(line); m != nil {
			delete(names, m[1])
		} else if !strings.HasPrefix(line, "#") {
			code[header] += line
		}
	}
	for header, text := range code {
		for _, m := range tag.FindAllStringSubmatch(text, -1) {
			names[m[1]+" "+m[2]] = header
		}
		for _, m := range typedef.FindAllStringSubmatch(text, -1) {
			names[m[1]] = header
		}
		for _, body := range enumBody.FindAllStringSubmatch(text, -1) {
			for _, m := range enumerator.FindAllStringSubmatch(body[1], -1) {
				names[m[1]] = header
			}
		}
	}
	c.run("gcc", "-fsyntax-only", "-w", "-aux-info", "functions.txt", "-I", folder, "all.c")
	for _, m := range prototype.FindAllStringSubmatch(c.read("functions.txt"), -1) {
		names[m[2]] = m[1]
	}

	maps.DeleteFunc(names, func(name, file string) bool {
		header, inside := strings.CutPrefix(file, folder+"/")
		another := lib.Imports != nil && !lib.Owns.Match(header)
		return !inside || another || table.SkipReason(lib.SkippedHeaders, header) != "" || strings.HasPrefix(name[strings.LastIndex(name, " ")+1:], "_")
	})
	return names
}

// docs returns the doc comment of each name that lib's generated files export.
func docs(c checkout, lib *table.Library) map[string]string {
	names, err := filepath.Glob(filepath.Join(c.root, lib.Dir, "z*.go"))
	require.NoError(c, err)
	comments := map[string]string{}
	add := func(name string, comment *ast.CommentGroup) {
		comments[name] = strings.Join(strings.Fields(comment.Text()), " ")
	}
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(c, err)
		require.True(c, ast.IsGenerated(file), name)
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				if decl.Recv == nil {
					add(decl.Name.Name, decl.Doc)
				}
			case *ast.GenDecl:
				for _, spec := range decl.Specs {
					switch spec := spec.(type) {
					case *ast.TypeSpec:
						add(spec.Name.Name, decl.Doc)
					case *ast.ValueSpec:
						add(spec.Names[0].Name, spec.Doc)
					}
				}
			}
		}
	}
	return comments
}

// unbound returns the public declarations that are neither in the Go source nor skipped for a reason.
func unbound(c checkout, lib *table.Library, folder string) (missing []string, total int) {
	inGo, covered := docs(c, lib), map[string]bool{}
	for _, d := range c.manifest(lib).Decls {
		if _, bound := inGo[d.Go]; bound || d.Reason != "" {
			covered[d.Name] = true
			// A macro may be a type's public name, or hide a function.
			_, bare, _ := strings.Cut(d.Name, " ")
			covered[bare] = covered[bare] || d.Kind == model.Func || strings.HasSuffix(d.Header, "verbs_api.h")
		}
	}
	names := declared(c, lib, folder)
	for name, header := range names {
		if !covered[name] {
			missing = append(missing, name+" in "+filepath.Base(header))
		}
	}
	slices.Sort(missing)
	return missing, len(names)
}

func verifyCoverage(c checkout, folders []string) {
	for _, lib := range table.Libraries {
		missing, total := unbound(c, lib, parse.Find(lib, folders))
		assert.Empty(c, missing, lib.Dir)
		assert.Greater(c, total, 10, lib.Dir)
		c.Logf("%s: %d public declarations", lib.Dir, total)
	}
}

func TestEveryPublicDeclarationIsBoundOrSkippedForAReason(t *testing.T) {
	verifyCoverage(newCheckout(t), pinnedFolders(t))
}

func TestTheCoverageCheckNoticesWhatIsUnbound(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("libfabric-2.1")
	c.write("include/rdma/fi_new.h", "#define FI_A 1\nenum fi_b { FI_C = 2, FI_D };\nstruct fi_e { int f; };\nint fi_g(void);\nstatic inline void fi_h(void) {}\n")
	missing, _ := unbound(c, table.Libfabric, folder)
	assert.Equal(t, "FI_A FI_C FI_D enum fi_b fi_g fi_h struct fi_e", strings.ReplaceAll(strings.Join(missing, " "), " in fi_new.h", ""))
}

func TestDocCommentsGiveTheCNameTheManualAndTheRelease(t *testing.T) {
	c := newCheckout(t)
	for _, lib := range table.Libraries {
		comments := docs(c, lib)
		for _, d := range c.manifest(lib).Decls {
			if d.Kind == model.Func && d.Go != "" {
				assert.Regexp(t, `^`+d.Go+` .* `+d.CName()+`\b.*(see \w+\([37]\)|no manual page)`, comments[d.Go])
			}
			if token.IsExported(d.Go) {
				assert.Equal(t, d.First > lib.Oldest, strings.Contains(comments[d.Go], "Added in "), d.Name)
			}
		}
	}
	comments := docs(c, table.Libfabric)
	assert.Equal(t, "MrKey calls fi_mr_key; see fi_mr(3). uint64_t fi_mr_key(struct fid_mr *mr) Parameters: - mr: the memory region.", comments["MrKey"])
	assert.Contains(t, comments["AvSetUserId"], "AvSetUserId calls fi_av_set_user_id; see fi_av(3). Added in libfabric 1.20. int ")
	for _, d := range c.manifest(table.Libfabric).Decls {
		for _, param := range d.Params {
			if d.Go != "" {
				assert.Contains(t, comments[d.Go], " - "+param.Go+": ", "describe it in gen/internal/table/parameters.go")
			}
		}
	}
	assert.Equal(t, "Added in libfabric 2.0.", comments["FI_EXACT_DIRECTED_RECV"])
	assert.Equal(t, "Up to libfabric 1.20, its value was 0x1000000000000.", comments["FI_VARIABLE_MSG"])
	assert.Equal(t, "Deprecated: libfabric 2.0 dropped it.", comments["FI_BUFFERED_RECV"])
	assert.Equal(t, "Deprecated: libfabric deprecates it.", comments["FI_MR_BASIC"])
}

func TestNoFunctionThatKeepsAPointerIsMarkedNoescape(t *testing.T) {
	c, borrowers := newCheckout(t), 0
	for _, lib := range table.Libraries {
		for _, d := range c.manifest(lib).Decls {
			if !slices.ContainsFunc(model.Trampolines(d.Body), func(t model.Trampoline) bool { return t.Borrows }) {
				continue
			}
			borrowers++
			assert.NotRegexp(t, "_reg|_open|create|msg$", d.Name)
			for _, p := range d.Params {
				assert.False(t, p.Go == "context" && p.Type == "unsafe.Pointer" || strings.HasSuffix(p.Type, "Desc"), "%s takes %s", d.Name, p.Go)
			}
		}
	}
	assert.Positive(t, borrowers)
}

func TestEveryEntryOfTheTableStillMatchesAName(t *testing.T) {
	c := newCheckout(t)
	for _, lib := range table.Libraries {
		patterns := slices.Concat(lib.Releasers, lib.Borrowers, lib.InfoSymbols)
		for _, names := range lib.Conventions {
			patterns = append(patterns, names...)
		}
		for _, skip := range lib.Skips {
			patterns = append(patterns, skip.Names...)
		}
		for _, typed := range lib.TypedConstants {
			patterns = append(patterns, typed.Names...)
		}
		for _, macro := range lib.Macros {
			patterns = append(patterns, macro.Name)
		}
		for _, version := range lib.SymbolVersions {
			patterns = append(patterns, version.Functions...)
		}
		decls := c.manifest(lib).Decls
		for _, pattern := range patterns {
			matches := func(d *model.Decl) bool { return table.Patterns{pattern}.Match(d.CName()) }
			assert.True(t, slices.ContainsFunc(decls, matches), "%s: %s", lib.Name, pattern)
		}
	}
}

func TestTheTableHasTheLibrariesOwnSymbolVersions(t *testing.T) {
	rdmaCore := filepath.Join(rig.Headers(t, "rdma-core-65"), "../lib")
	for lib, name := range map[*table.Library]string{
		table.Libfabric: rig.Libfabric26(t),
		table.Verbs:     filepath.Join(rdmaCore, "libibverbs.so.1"),
		table.RDMACM:    filepath.Join(rdmaCore, "librdmacm.so.1"),
		table.EFADV:     filepath.Join(rdmaCore, "libefa.so.1"),
	} {
		file, err := elf.Open(name)
		require.NoError(t, err)
		symbols, err := file.DynamicSymbols()
		require.NoError(t, err)
		require.NoError(t, file.Close())
		defaults, all := map[string]string{}, map[string]bool{}
		for _, s := range symbols {
			if all[s.Name+"@"+s.Version] = true; !s.VersionIndex.IsHidden() {
				defaults[s.Name] = s.Version
			}
		}
		for _, v := range lib.SymbolVersions {
			for _, function := range v.Functions {
				assert.True(t, v.Version == defaults[function] || v.Version == "" && strings.Contains(defaults[function], "PRIVATE"), "%s is at %q", function, defaults[function])
			}
		}
		for _, v := range lib.InfoVersions {
			for _, function := range lib.InfoSymbols {
				assert.True(t, all[function+"@"+v.Version], "%s@%s", function, v.Version)
			}
		}
	}
}

func TestTheCompilerAgreesWithEveryDocumentedPrototype(t *testing.T) {
	c := newCheckout(t)
	folders := pinnedFolders(t)
	for _, lib := range table.Libraries {
		source := "#include <stddef.h>\n" + lib.Prelude
		for _, header := range parse.Roots(lib, parse.Find(lib, folders)) {
			source += "#include <" + header + ">\n"
		}
		comments := docs(c, lib)
		for _, d := range c.manifest(lib).Decls {
			if d.Kind != model.Func || d.Go == "" {
				continue
			}
			require.Contains(t, d.Prototype, d.CName()+"(")
			assert.Contains(t, comments[d.Go], d.Prototype)
			if d.Name == d.CName() { // a macro has no declaration to conflict with
				source += d.Prototype + ";\n"
			}
		}
		c.write("prototypes.c", source)
		c.run("CPATH="+strings.Join(folders, ":"), "gcc", "-fsyntax-only", "prototypes.c")
	}
}
