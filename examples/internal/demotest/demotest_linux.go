// Package demotest runs an example as its reader would.
package demotest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// Main is the TestMain of an example with this main function.
func Main(m *testing.M, main func()) {
	rig.Play(rig.Roles{"main": func(*rig.Parent) error { main(); return nil }})
	m.Run()
}

// NeedLibfabric ends a test that cannot load it.
func NeedLibfabric(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
}

// Prints runs the example on each provider, and expects these lines and success.
func Prints(t *testing.T, providers []string, lines ...string) {
	NeedLibfabric(t)
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			child := rig.Start(t, "main", rig.Env("WEFT_PROVIDERS="+provider, "WEFT_PEER_TIMEOUT=30s", "WEFT_PROGRESS_DEADLINE=30s"))
			for _, line := range lines {
				assert.Equal(t, line, child.Line())
			}
			require.NoError(t, child.Wait())
		})
	}
}
