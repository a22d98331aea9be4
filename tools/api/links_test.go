package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// linked returns the modules that a program with these imports links.
func linked(t *testing.T, imports ...string) []string {
	roots, err := packages.Load(&packages.Config{Context: t.Context(), Mode: packages.NeedImports | packages.NeedDeps | packages.NeedModule}, imports...)
	require.NoError(t, err)
	modules := make(map[string]bool)
	for p := range packages.Postorder(roots) {
		require.Empty(t, p.Errors)
		if p.Module != nil {
			modules[p.Module.Path] = true
		}
	}
	return slices.Sorted(maps.Keys(modules))
}

// The list names all that is allowed, so no CLI, gRPC, etcd or telemetry library
// can slip in under a name that nobody thought of.
func TestTheCoreLinksLittle(t *testing.T) {
	allowed := []string{weft, "github.com/agnivade/levenshtein", "github.com/pelletier/go-toml/v2", "golang.org/x/sys", "golang.org/x/text"}
	assert.ElementsMatch(t, allowed, linked(t, weft+"/sdk", weft+"/config"))
	assert.ElementsMatch(t, allowed, linked(t, weft+"/sdk/fabnet", weft+"/sdk/sdktest", weft+"/sdk/rpc"))
	assert.Contains(t, linked(t, weft+"/sdk/cluster"), "google.golang.org/grpc", "an indirect import must show")
}
