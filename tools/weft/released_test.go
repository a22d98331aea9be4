//go:build linux && cgo

package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// release is the commit whose command today's must work with.
const release = "85aa94c"

func buildReleased(t *testing.T) string {
	root, tree := rig.Root(t), t.TempDir()
	if exec.Command("git", "-C", root, "cat-file", "-e", release+"^{commit}").Run() != nil {
		rig.Missing(t, "git, or commit "+release+"; run `git fetch --unshallow`")
	}
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "-o", filepath.Join(tree, "release.tar"), release},
		{"tar", "-xf", "release.tar"},
		// Without -trimpath, the build cache would miss in each new folder.
		{"go", "build", "-trimpath", "-o", "weft", "./tools/weft"},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = tree
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%v: %s", cmd, output)
	}
	return filepath.Join(tree, "weft")
}

func TestAFileGoesToAndFromTheReleasedCommand(t *testing.T) {
	t.Parallel()
	program := buildReleased(t)
	released := func(args ...string) *rig.Child { return rig.Exec(t, program, rig.Env(testEnv...), rig.Args(args...)) }
	data := randomBytes(pastTheRing)
	in, out := fileWith(t, data), fileWith(t, older)

	recv := released("recv", "--listen", "127.0.0.1:0", out)
	address := recv.Expect("listening on")
	failsWith(t, startWeft(t, nil, "send", "--to", address, t.TempDir()), "upgrade the older weft")
	require.NoError(t, startWeft(t, nil, "send", "--to", address, in).Wait())
	require.NoError(t, recv.Wait())
	holdsOnly(t, out, data)

	out = fileWith(t, older)
	recv, address = startRecv(t, nil, out)
	require.NoError(t, released("send", "--to", address, in).Wait())
	require.NoError(t, recv.Wait())
	holdsOnly(t, out, data)
}
