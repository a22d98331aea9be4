package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// release is the commit whose nodes today's must work with.
const release = "85aa94c"

func run(t *testing.T, dir, name string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%v: %s", cmd, output)
}

// buildReleased returns the peer program on the release.
func buildReleased(t *testing.T) string {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	root, out := rig.Root(t), t.TempDir()
	if exec.Command("git", "-C", root, "cat-file", "-e", release+"^{commit}").Run() != nil {
		rig.Missing(t, "git, or commit "+release+"; run `git fetch --unshallow`")
	}
	archive, tree := filepath.Join(out, "release.tar"), filepath.Join(out, "release")
	run(t, root, "git", "archive", "--prefix=release/", "-o", archive, release, "go.mod", "go.sum", "config", "sys", "sdk")
	run(t, out, "tar", "-xf", archive)
	require.NoError(t, os.CopyFS(filepath.Join(tree, "peer"), os.DirFS("testdata/peer")))

	released := filepath.Join(out, "released")
	// Without -trimpath, the build cache would miss in each new folder.
	run(t, tree, "go", "build", "-trimpath", "-o", released, "./peer")
	return released
}

type peer struct {
	*rig.Child
	card string
}

func start(t *testing.T, program string, cfg config.Config) peer {
	child := rig.Exec(t, program, rig.Spec(cfg), rig.Args(filepath.Join(t.TempDir(), "window")))
	return peer{child, child.Line()}
}

func (p peer) do(verb, card string) {
	p.Send("%s %s", verb, card)
	p.Expect("ok")
}

func TestEveryOperationWorksWithAReleasedPeer(t *testing.T) {
	released, today := buildReleased(t), filepath.Join(t.TempDir(), "today")
	run(t, ".", "go", "build", "-buildvcs=false", "-o", today, "./testdata/peer")
	tcp, shmFirst := []config.Provider{config.TCP}, []config.Provider{config.SHM, config.TCP}
	for _, verb := range []string{"dial", "add"} {
		for _, programs := range [][2]string{{released, today}, {today, released}} {
			t.Run(fmt.Sprintf("shm alone says to upgrade/%s by %s", verb, filepath.Base(programs[0])), func(t *testing.T) {
				t.Parallel()
				cfg := config.Config{Providers: shmFirst[:1]}
				caller, called := start(t, programs[0], cfg), start(t, programs[1], cfg)
				caller.Send("%s %s", verb, called.card)
				require.Error(t, caller.Wait())
				require.Regexp(t, "no provider in common.*upgrade", caller.Stderr())
				require.NoError(t, called.Wait())
			})
		}
	}
	for _, way := range []struct {
		providers []config.Provider
		endpoint  config.Endpoint
		verb      string
	}{
		{tcp, config.EndpointAuto, "dial"}, {tcp, config.EndpointAuto, "add"},
		{tcp, config.EndpointRDM, "dial"}, {tcp, config.EndpointRDM, "add"},
		{shmFirst, config.EndpointAuto, "dial"}, {shmFirst, config.EndpointAuto, "add"},
	} {
		cfg := config.Config{Providers: way.providers, Endpoint: way.endpoint, Bind: "127.0.0.1"}
		for _, programs := range [][2]string{{released, today}, {today, released}} {
			t.Run(fmt.Sprintf("%v-%v/%s by %s", way.providers, way.endpoint, way.verb, filepath.Base(programs[0])), func(t *testing.T) {
				t.Parallel()
				caller, called := start(t, programs[0], cfg), start(t, programs[1], cfg)
				for _, sides := range [][2]peer{{caller, called}, {called, caller}} {
					caller.do(way.verb, called.card)
					caller.do("exercise", called.card)
					called.do("exercise", caller.card)
					leaves, stays := sides[0], sides[1]
					leaves.Send("shutdown")
					stays.do("left", "")
					leaves.Expect("ok")
				}
				require.NoError(t, caller.Wait())
				require.NoError(t, called.Wait())
			})
		}
	}
}
