//go:build cgo && linux

package cuda_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

func TestDeclarationsAreThoseOfNVIDIAsHeader(t *testing.T) {
	layout := func(flags ...string) string {
		program := filepath.Join(t.TempDir(), "probe")
		output, err := exec.Command("gcc", append(flags, "-o", program, "testdata/probe.c")...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		output, err = exec.Command(program).Output()
		require.NoError(t, err)
		return string(output)
	}
	theirs := layout("-DREAL", "-isystem", rig.Headers(t, "cuda-13.2"))
	require.Contains(t, theirs, "CUipcMemHandle 64 1\n")
	require.Equal(t, theirs, layout())
}
