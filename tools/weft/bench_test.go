//go:build linux && cgo

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/bench/trial"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestBenchRunsWhatItsFlagsAskFor(t *testing.T) {
	for args, want := range map[string]string{
		"write --size 64KiB --crc":                 `{"benchmark":"write","provider":"tcp","endpoint":"msg","size":65536,"depth":32,"crc":true}`,
		"read --size 100 --depth 3 --endpoint rdm": `{"benchmark":"read","provider":"tcp","endpoint":"rdm","size":100,"depth":3}`,
		"pingpong --provider shm --busy 1":         `{"benchmark":"pingpong","provider":"shm","size":64,"depth":1,"busy":1}`,
		"rate --senders 4":                         `{"benchmark":"rate","size":64,"senders":4}`,
	} {
		t.Run(args, func(t *testing.T) {
			r := runWeft(t, nil, strings.Fields("bench --json "+args+" --seconds 0.02")...)
			require.Zero(t, r.code, r.stderr)
			var got, wanted map[string]any
			require.NoError(t, json.Unmarshal([]byte(r.stdout), &got))
			require.NoError(t, json.Unmarshal([]byte(want), &wanted))
			assert.Subset(t, got, wanted)
			for _, figure := range []string{"gb_per_s", "ops_per_s", "latency_us_p50", "latency_us_p99"} {
				assert.Positive(t, got[figure], figure)
			}
			assert.Contains(t, got, "allocs_per_op")
		})
	}
}

func TestBenchProfilesEitherSide(t *testing.T) {
	here, there := filepath.Join(t.TempDir(), "a.prof"), filepath.Join(t.TempDir(), "b.prof")
	r := runWeft(t, nil, "bench", "write", "--seconds", "0.02", "--cpuprofile", here, "--target-cpuprofile", there)
	require.Zero(t, r.code, r.stderr)
	for _, path := range []string{here, there} {
		profile, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(profile), "\x1f\x8b"), "a profile is gzip")
	}
}

func TestBenchRunsBetweenTwoHosts(t *testing.T) {
	a, b := rig.NewNamespace(t), rig.NewNamespace(t)
	inA, _ := rig.Connect(a, b, 1)
	start := func(ns *rig.Namespace, args ...string) *rig.Child {
		return rig.Start(t, "weft", rig.In(ns), rig.Env(testEnv...), rig.Env("WEFT_BIND="), rig.Args(args...))
	}
	target := start(a, "bench", "--listen", inA.Addr.String()+":0")
	initiator := start(b, "bench", "read", "--connect", target.Expect("listening on"), "--seconds", "0.02", "--json")
	var result trial.Result
	require.NoError(t, json.Unmarshal([]byte(initiator.Line()), &result))
	require.NoError(t, initiator.Wait())
	require.NoError(t, target.Wait())
	assert.Equal(t, trial.Read, result.Work)
	assert.Positive(t, result.Operations)
}

func TestBenchTellsBothSidesWhenTheyShareNoProvider(t *testing.T) {
	target := startWeft(t, nil, "bench", "--listen", "127.0.0.1:0", "--provider", "shm")
	r := runWeft(t, nil, "bench", "pingpong", "--connect", target.Expect("listening on"), "--provider", "tcp")
	assert.Equal(t, exitFailure, r.code)
	assert.Empty(t, r.stdout)
	assert.Contains(t, r.stderr, "shm")
	failsWith(t, target, "the initiator failed")
}

func TestBenchListenerStopsOnASignal(t *testing.T) {
	target := startWeft(t, nil, "bench", "--listen", "127.0.0.1:0")
	target.Expect("listening on")
	require.NoError(t, target.Signal(syscall.SIGTERM))
	assert.Equal(t, -int(syscall.SIGTERM), exitCode(t, target.Wait()))
}

func TestBenchRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"":                            "name a command",
		"wirte":                       "did you mean write",
		"write --size 7":              "--size is 7; give 8 to",
		"write --size 0":              "is not a size",
		"write --size 1GiB --depth 5": "over 4 GiB",
		"rate --depth -1":             "--depth is -1",
		"rate --seconds NaN":          "--seconds is NaN",
		"pingpong --crc":              "unknown flag: --crc",
		"pingpong --pause 1h":         "--pause is 1h",
		"read --endpoint dgram":       "--endpoint",
		"read --connect nowhere":      "is not HOST:PORT",
		"read --connect 127.0.0.1:1 --listen 127.0.0.1:0": "not both",
	} {
		r := runWeft(t, nil, strings.Fields("bench "+args)...)
		assert.Equal(t, exitUsage, r.code, args)
		assert.Contains(t, r.stderr, want, args)
		assert.Empty(t, r.stdout, args)
	}
}
