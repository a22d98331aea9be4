package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const library = `package lib

import "io"

const Limit, Name = 8, "lib"

var ErrEnd = io.EOF

type Option func(*options)
type options struct{ depth int }

type Token struct {
	Len    int
	secret [2]int
}

func (Token) String() string { return "" }

type Word[T uint32 | uint64] struct{}

func (Word[T]) Add(delta T) T { return delta }

type Source interface{ io.Reader }

func Open(r io.Reader, options ...Option) error { return nil }
`

func write(t *testing.T, m module, name, text string) {
	path := filepath.Join(m.root, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func recordedModule(t *testing.T) module {
	m := module{root: t.TempDir(), path: "example.com/m", baseline: "baseline", patterns: []string{"./..."}}
	write(t, m, "go.mod", "module example.com/m\n\ngo 1.24\n")
	write(t, m, "lib/lib.go", library)
	require.NoError(t, m.record())
	return m
}

func TestBreaksFailTheCheck(t *testing.T) {
	m := recordedModule(t)
	for _, c := range []struct{ from, to, message string }{
		{"func Open(", "func open(", "Open: removed"},
		{"r io.Reader,", "r io.ReadCloser,", "Open: changed"},
		{"= 8,", "= 9,", "Limit: value changed"},
		{"Len    int", "Len    int64", "Token.Len: changed"},
		{"[2]int", "[]int", "old is comparable, new is not"},
		{"(Token) String", "(*Token) String", "Token.String: removed"},
		{"Add(delta T) T", "Add(delta T, _ int) T", "Add: changed"},
		{"{ io.Reader }", "{ io.ReadCloser }", "Close: added"},
	} {
		t.Run(c.message, func(t *testing.T) {
			write(t, m, "lib/lib.go", strings.Replace(library, c.from, c.to, 1))
			_, err := m.check()
			assert.ErrorContains(t, err, "break programs")
			assert.ErrorContains(t, err, c.message)
		})
	}
}

func TestAdditionsAreOnlyListed(t *testing.T) {
	m := recordedModule(t)
	write(t, m, "lib/lib.go", library+"\nvar ErrNew error\n")
	additions, err := m.check()
	assert.NoError(t, err)
	assert.Equal(t, []string{"example.com/m/lib: ErrNew: added"}, additions)
}

func requireUnchanged(t *testing.T, m module) {
	additions, err := m.check()
	require.NoError(t, err)
	require.Empty(t, additions)
}

func TestWhatUsersCannotSeeMayChange(t *testing.T) {
	m := recordedModule(t)
	write(t, m, "lib/lib.go", strings.NewReplacer("depth int", "width string", "secret [2]int", "key string", "delta", "d").Replace(library))
	write(t, m, "lib/internal/part/part.go", "package part\n\nfunc New() {}\n")
	requireUnchanged(t, m)
}

func TestPackagesAreCheckedToo(t *testing.T) {
	m := recordedModule(t)
	require.NoError(t, os.Rename(filepath.Join(m.root, "lib"), filepath.Join(m.root, "moved")))
	additions, err := m.check()
	assert.ErrorContains(t, err, "lib.txt: package removed")
	assert.Equal(t, []string{"example.com/m/moved: package added"}, additions)
	require.NoError(t, m.record())
	requireUnchanged(t, m)
}
