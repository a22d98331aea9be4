//go:build cgo && linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/examples/internal/demotest"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestOneProcessReadsTheOther(t *testing.T) {
	demotest.NeedLibfabric(t)
	env := rig.Env("WEFT_SECRET=0123456789abcdef", "WEFT_PROVIDERS=tcp", "WEFT_BIND=127.0.0.1", "WEFT_PEER_TIMEOUT=30s")
	owner := rig.Start(t, "main", env, rig.Args("own", "127.0.0.1:0"))
	reader := rig.Start(t, "main", env, rig.Args("read", owner.Line()))
	assert.Equal(t, "hello, fabric", reader.Line())
	require.NoError(t, reader.Wait())
	require.NoError(t, owner.Wait())
}
