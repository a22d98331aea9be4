package engine_test

import (
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers has the engine's packages, from the bottom up. Every other one in sdk/internal is a leaf, below them all.
var layers = []string{"memory", "op", "rail", "progress", "session", "rma", "window", "message", "peer", "connect", "engine"}

const (
	sdkPath      = "github.com/weft-fabric/weft/sdk"
	internalPath = sdkPath + "/internal/"
)

func TestNoPackageImportsUpward(t *testing.T) {
	entries, err := os.ReadDir("..")
	require.NoError(t, err)
	var seen []string
	for _, entry := range entries {
		name := entry.Name()
		if name == "suite" { // the tests that use the engine from outside
			continue
		}
		require.NoError(t, filepath.WalkDir(filepath.Join("..", name), func(folder string, d os.DirEntry, err error) error {
			if err != nil || !d.IsDir() {
				return err
			}
			p, _ := build.ImportDir(folder, 0) // a folder with no Go in it imports nothing
			for _, path := range p.Imports {
				seen = append(seen, name)
				assert.NotEqual(t, sdkPath, path, "%s imports the package that wraps it", folder)
				if below, ours := strings.CutPrefix(path, internalPath); ours {
					assert.LessOrEqual(t, slices.Index(layers, below), slices.Index(layers, name), "%s imports %s, which is above it", folder, below)
				}
			}
			return nil
		}))
	}
	assert.Subset(t, seen, layers)
}
