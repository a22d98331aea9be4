//go:build cgo

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

func TestEveryContenderRunsForReal(t *testing.T) {
	if _, err := exec.LookPath("ucx_perftest"); err != nil {
		rig.Missing(t, "ucx_perftest is not installed; run `make bench-deps`")
	}
	out := t.TempDir()
	log, err := exec.CommandContext(t.Context(), "go", "build", "-o", out, "../../weft", ".").CombinedOutput()
	require.NoError(t, err, "%s", log)

	driver := rig.Exec(t, filepath.Join(out, "compare"), rig.Args("--weft", filepath.Join(out, "weft"), "--baseline", rig.Baseline(t),
		"--out", out, "--rounds", "1", "--seconds", "0.01", "sweep", "rate", "4KiB", "tcp"))
	require.NoError(t, driver.Wait())

	data, err := os.ReadFile(filepath.Join(out, "bench-partial.json"))
	require.NoError(t, err)
	var found struct {
		Cases []struct {
			Contender contender
			Tunings   []struct {
				Runs []struct{ Size, Operations int }
			}
		}
	}
	require.NoError(t, json.Unmarshal(data, &found))
	var ran []contender
	for _, c := range found.Cases {
		ran = append(ran, c.Contender)
		require.NotEmpty(t, c.Tunings)
		for _, each := range c.Tunings {
			require.Len(t, each.Runs, 1)
			assert.Equal(t, 4*kib, each.Runs[0].Size)
			assert.Positive(t, each.Runs[0].Operations)
		}
	}
	assert.ElementsMatch(t, []contender{weft, plainC, ucx, tcpConn, buffered, gRPC}, ran)
	assert.FileExists(t, filepath.Join(out, "bench-partial.md"))
	assert.NoFileExists(t, filepath.Join(out, "bench.md"))
}
