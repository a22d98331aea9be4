// Package diff compares structures in tests. A failure shows only the fields and
// entries that differ, by name, where testify prints both values whole.
package diff

import (
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Require ends the test unless got equals want, in unexported fields too.
func Require[T any](t testing.TB, want, got T, options ...cmp.Option) {
	t.Helper()
	everything := cmp.Exporter(func(reflect.Type) bool { return true })
	if differences := cmp.Diff(want, got, everything, cmp.Options(options)); differences != "" {
		t.Fatalf("the %T differs (-want +got):\n%s", got, differences)
	}
}
