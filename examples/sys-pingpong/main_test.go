//go:build cgo && linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"sys-pingpong": func(p *rig.Parent) error { return run(p.Args) }})
	m.Run()
}

func needLibfabric(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
}

func TestTwoProcessesPlay(t *testing.T) {
	needLibfabric(t)
	server := rig.Start(t, "sys-pingpong")
	client := rig.Start(t, "sys-pingpong", rig.Args(server.Expect("address")))
	assert.Regexp(t, `^1000 round trips, .+ each$`, client.Line())
	require.NoError(t, client.Wait())
	require.NoError(t, server.Wait())
}

func TestAMalformedAddressIsRefused(t *testing.T) {
	needLibfabric(t)
	assert.ErrorContains(t, run([]string{"0200"}), "an address has 16 bytes, not 2")
	assert.ErrorContains(t, run([]string{"server"}), "the server's address")
}
