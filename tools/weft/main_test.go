//go:build linux && cgo

package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// The test binary plays the command itself, so the race detector sees its code.
// The role is inherited by the processes that the command starts.
func TestMain(m *testing.M) {
	roles := maps.Clone(rivalRoles)
	roles["weft"] = func(*rig.Parent) error {
		if err := applyLimits(); err != nil {
			return err
		}
		main()
		return nil
	}
	rig.Play(roles)
	m.Run()
}

// testEnv keeps traffic on loopback, and a loaded machine from passing for a silent peer.
var testEnv = []string{"WEFT_BIND=127.0.0.1", "WEFT_PEER_TIMEOUT=30s", "WEFT_PROGRESS_DEADLINE=30s"}

// startWeft runs the command with args, and with env added to its environment.
func startWeft(t testing.TB, env []string, args ...string) *rig.Child {
	t.Helper()
	return rig.Start(t, "weft", rig.Env(testEnv...), rig.Env(env...), rig.Args(args...))
}

// weftCommand is for a test that gives the command its own standard files.
func weftCommand(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	return rig.Command(boundedContext(t), t, "weft", slices.Concat(testEnv, env), args...)
}

// ran is what a command that has ended left.
type ran struct {
	code           int
	stdout, stderr string
}

func runWeft(t *testing.T, env []string, args ...string) ran {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := weftCommand(t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	return ran{exitCode(t, cmd.Run()), stdout.String(), stderr.String()}
}

// exitCode returns minus the signal's number for a process that died of one.
func exitCode(t *testing.T, err error) int {
	t.Helper()
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		require.NoError(t, err)
		return 0
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return -int(status.Signal())
	}
	return exit.ExitCode()
}

// startRecv returns a receiver that listens, and its address.
func startRecv(t *testing.T, env []string, args ...string) (*rig.Child, string) {
	t.Helper()
	recv := startWeft(t, env, append([]string{"recv", "--listen", "127.0.0.1:0"}, args...)...)
	return recv, recv.Expect("listening on")
}

// failsWith waits for child to exit with 1, having said why.
func failsWith(t *testing.T, child *rig.Child, why string) {
	t.Helper()
	assert.Equal(t, exitFailure, exitCode(t, child.Wait()))
	assert.Contains(t, child.Stderr(), why)
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// fileWith returns a new file, alone in its folder.
func fileWith(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

// holdsOnly checks that path has this content, and nothing beside it.
func holdsOnly(t testing.TB, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.True(t, string(got) == string(want), "%s holds %d bytes that are not the %d expected", path, len(got), len(want))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

// describe returns the mode and the hash of everything under top, by its path from there.
func describe(t testing.TB, top string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top && info.IsDir() {
			return err
		}
		var sum []byte
		if info.Mode().IsRegular() {
			sum, err = digest(path)
		}
		found[strings.TrimPrefix(path, top)] = fmt.Sprintf("%v %x", info.Mode(), sum)
		return err
	}))
	return found
}
