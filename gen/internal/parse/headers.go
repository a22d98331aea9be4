// Package parse reads a library's headers with modernc.org/cc/v4 and describes
// what they declare. Inline functions are translated to Go. Whatever it cannot
// translate is an error that gives the file, the line and the name.
package parse

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// macroWrapper starts the name of the inline function through which a macro is bound.
const macroWrapper = "weft_macro_"

// prelude removes a pragma that would hide a constant's value, and turns a test
// that C makes while compiling into one that Go makes while running.
const prelude = `
#define _Pragma(text)
#undef __builtin_constant_p
#define __builtin_constant_p(x) 1
`

// Headers is what one release of a library declares.
type Headers struct {
	Decls []*model.Decl
	// Files are the library's headers that were read, relative to their include folder.
	Files []string
}

// Find returns the first of folders that holds lib's headers, or "".
func Find(lib *table.Library, folders []string) string {
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(folder, lib.Roots[0])); err == nil {
			return folder
		}
	}
	return ""
}

// Library parses lib's headers in the first of folders that has them; they may include
// headers from the others. Imported holds the declarations of lib.Imports.
func Library(lib *table.Library, folders []string, imported []*model.Decl) (*Headers, error) {
	folder := Find(lib, folders)
	ast, err := translationUnit(lib, folder, folders)
	if err != nil {
		return nil, err
	}
	u := newUnit(lib, folder, ast, imported)
	u.bindTypes()
	u.bindFunctions()
	u.bindConstants()
	slices.Sort(u.files)
	for _, file := range u.files {
		u.checkPortable(file)
	}
	if len(u.failures) > 0 {
		return nil, errors.Join(u.failures...)
	}
	slices.SortFunc(u.decls, func(a, b *model.Decl) int { return strings.Compare(a.Name, b.Name) })
	return &Headers{Decls: u.decls, Files: u.files}, nil
}

// hostConfig asks the C compiler for its macros and folders, once.
var hostConfig = sync.OnceValues(func() (*cc.Config, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return nil, errors.New("the generator runs on Linux, on amd64 or arm64")
	}
	return cc.NewConfig(runtime.GOOS, runtime.GOARCH)
})

// Roots returns the headers in folder that lib's package is generated from.
func Roots(lib *table.Library, folder string) []string {
	var roots []string
	for _, pattern := range lib.Roots {
		for _, header := range glob(folder, pattern) {
			if table.SkipReason(lib.SkippedHeaders, header) == "" {
				roots = append(roots, header)
			}
		}
	}
	// Providers' headers rely on the others having been included.
	var optional []string
	roots = slices.DeleteFunc(roots, func(header string) bool {
		if lib.Optional.Match(header) {
			optional = append(optional, header)
		}
		return lib.Optional.Match(header)
	})
	return append(roots, optional...)
}

func translationUnit(lib *table.Library, folder string, others []string) (*cc.AST, error) {
	host, err := hostConfig()
	if err != nil {
		return nil, fmt.Errorf("configure the C parser: %w", err)
	}
	cfg := *host
	cfg.EvalAllMacros, cfg.ABILayout, cfg.UnsignedEnums = true, true, true
	cfg.IncludePaths = slices.Concat([]string{"", folder}, others, cfg.IncludePaths)
	cfg.SysIncludePaths = slices.Concat([]string{folder}, others, cfg.SysIncludePaths)

	var source strings.Builder
	source.WriteString(prelude + lib.Prelude)
	for _, header := range Roots(lib, folder) {
		fmt.Fprintf(&source, "#include <%s>\n", header)
	}
	for _, m := range lib.Macros {
		args := parameterName.FindAllString(m.Params, -1)
		fmt.Fprintf(&source, "#ifdef %s\nstatic inline %s %s%[1]s(%[4]s) { return %[1]s(%[5]s); }\n#endif\n",
			m.Name, m.Result, macroWrapper, m.Params, strings.Join(args, ""))
	}
	return cc.Translate(&cfg, []cc.Source{
		{Name: "<predefined>", Value: cfg.Predefined},
		{Name: "<builtin>", Value: cc.Builtin},
		{Name: "<" + lib.Name + ">", Value: source.String()},
	})
}

var (
	parameterName    = regexp.MustCompile(`\w+(,|$)`)
	architectureTest = regexp.MustCompile(`^\s*#\s*(?:if|elif).*\b(__x86_64__|__amd64__|__aarch64__)\b`)
)

// checkPortable refuses a header that differs between the supported
// architectures, because one parse stands for both.
func (u *unit) checkPortable(header string) {
	file := filepath.Join(u.folder, header)
	text, err := os.ReadFile(file)
	if err != nil {
		u.failures = append(u.failures, err)
	}
	for i, line := range strings.Split(string(text), "\n") {
		if m := architectureTest.FindStringSubmatch(line); m != nil {
			u.failures = append(u.failures, fmt.Errorf("%s:%d: %s: cannot translate a header that depends on the architecture", file, i+1, m[1]))
		}
	}
}
