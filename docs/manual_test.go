// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	checkout = os.DirFS("..")

	goBlock    = regexp.MustCompile("(?s)```go\n(.*?)```")
	codeBlock  = regexp.MustCompile("(?s)```.*?```")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	testOrDemo = regexp.MustCompile(`(?ms)^func (Test|Example)\w*\([^\n]*\{$.*?^}`)
)

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(checkout, name)
	require.NoError(t, err)
	return string(text)
}

func pages(t *testing.T) []string {
	names, err := fs.Glob(checkout, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return append(names, "README.md", "CHANGELOG.md")
}

// goFiles returns the Go files under the top folders, by package.
func goFiles(t *testing.T, tops ...string) map[string][]string {
	files := map[string][]string{}
	for _, top := range tops {
		require.NoError(t, fs.WalkDir(checkout, top, func(name string, _ fs.DirEntry, err error) error {
			if path.Ext(name) == ".go" && !strings.Contains(name, "/testdata/") {
				files[path.Dir(name)] = append(files[path.Dir(name)], name)
			}
			return err
		}))
	}
	return files
}

func isTest(name string) bool { return strings.HasSuffix(name, "_test.go") }

func squeeze(code string) string { return " " + strings.Join(strings.Fields(code), " ") + " " }

// codeThatRuns returns the tests, the Examples that have an output, and the example programs that have a test.
func codeThatRuns(t *testing.T) (code []string) {
	for dir, files := range goFiles(t, "config", "docs", "examples", "sdk", "sys", "tools") {
		for _, name := range files {
			if isTest(name) {
				for _, match := range testOrDemo.FindAllStringSubmatch(read(t, name), -1) {
					if match[1] == "Test" || strings.Contains(match[0], "// Output:") {
						code = append(code, squeeze(match[0]))
					}
				}
			} else if strings.HasPrefix(dir, "examples/") && slices.ContainsFunc(files, isTest) {
				code = append(code, squeeze(read(t, name)))
			}
		}
	}
	return code
}

func TestEachGoBlockIsCodeThatATestRuns(t *testing.T) {
	code := codeThatRuns(t)
	for _, page := range pages(t) {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			found := slices.ContainsFunc(code, func(c string) bool { return strings.Contains(c, squeeze(block[1])) })
			assert.True(t, found, "%s: no test, Example with an output or example program has\n%s", page, block[1])
		}
	}
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(checkout, target); !assert.NoError(t, err, page) || anchor == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, anchor, "%s links to %s", page, target)
		}
	}
}

func TestEachExportedPackageHasAnExample(t *testing.T) {
	for dir, files := range goFiles(t, "config", "sdk", "sys") {
		found := strings.Contains(dir+"/", "/internal/") || slices.ContainsFunc(files, func(name string) bool {
			if !isTest(name) {
				return false
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ParseComments)
			require.NoError(t, err)
			return len(doc.Examples(file)) > 0
		})
		assert.True(t, found, "%s has no Example", dir)
	}
}
