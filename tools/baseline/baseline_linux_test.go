// Package baseline_test runs the C programs of this folder against themselves.
package baseline_test

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// noLibrary ends the message of a program that could not load libfabric.
const noLibrary = "name its file in WEFT_LIBFABRIC"

// run returns the one line that a program prints, or else its complaint.
func run(t *testing.T, path, args string, env ...string) (string, error) {
	t.Helper()
	child := rig.Exec(t, path, rig.Args(strings.Fields(args)...), rig.Env(env...))
	if err := child.Wait(); err != nil {
		if len(env) == 0 && strings.Contains(child.Stderr(), noLibrary) {
			rig.Missing(t, child.Stderr())
		}
		return "", fmt.Errorf("%w: %s", err, child.Stderr())
	}
	return child.Line(), nil
}

func TestEachBenchmarkRunsAndItsFiguresAgree(t *testing.T) {
	program := rig.Baseline(t)
	// Each kind of work, and between them sizes above and below the providers' inject limits.
	works := []struct {
		name        string
		size, depth int
	}{{"write", 300_001, 3}, {"read", 4096, 8}, {"pingpong", 70_000, 1}, {"rate", 64, 5}}
	for _, link := range [][2]string{{"tcp", "msg"}, {"tcp", "rdm"}, {"shm", "rdm"}} {
		for _, work := range works {
			t.Run(work.name+" "+link[0]+" "+link[1], func(t *testing.T) {
				line, err := run(t, program, fmt.Sprintf("%s --provider %s --endpoint %s --size %d --depth %d --seconds 0.03 --json",
					work.name, link[0], link[1], work.size, work.depth))
				require.NoError(t, err)
				var got struct {
					Provider, Endpoint, Stack string
					Size, Operations          int
					Seconds                   float64
					GBPerS                    float64 `json:"gb_per_s"`
					OpsPerS                   float64 `json:"ops_per_s"`
					P50                       float64 `json:"latency_us_p50"`
					P99                       float64 `json:"latency_us_p99"`
				}
				require.NoError(t, json.Unmarshal([]byte(line), &got), line)
				require.Equal(t, link, [2]string{got.Provider, got.Endpoint})
				require.True(t, strings.HasPrefix(got.Stack, link[0]), got.Stack)
				require.Equal(t, work.size, got.Size)
				require.GreaterOrEqual(t, got.Operations, work.depth)
				require.GreaterOrEqual(t, got.Seconds, 0.03)
				require.InEpsilon(t, float64(got.Operations)/got.Seconds, got.OpsPerS, 1e-4)
				require.InEpsilon(t, got.OpsPerS*float64(work.size)/1e9, got.GBPerS, 1e-4)
				require.Positive(t, got.P50)
				require.GreaterOrEqual(t, got.P99, got.P50)
			})
		}
	}
}

func TestABenchmarkFailsOnAWrongByte(t *testing.T) {
	program := rig.Baseline(t)
	corrupt := filepath.Join(t.TempDir(), "corrupt.so")
	output, err := exec.Command("cc", "-shared", "-fPIC", "-o", corrupt, "testdata/corrupt.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	_, err = run(t, program, "write --size 30000 --depth 1 --seconds 0.01")
	require.NoError(t, err, "with nothing spoilt")
	for _, work := range []string{"write", "read", "pingpong", "rate"} {
		_, err := run(t, program, work+" --size 30000 --depth 1 --seconds 0.01", "LD_PRELOAD="+corrupt)
		require.ErrorContains(t, err, "exit status 1: weft-baseline: wrong data: byte", work)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	baseline, foreign := rig.Baseline(t), rig.Foreign(t)
	for _, c := range []struct{ program, args, want string }{
		{baseline, "", "usage"},
		{baseline, "copy", `unknown benchmark "copy"`},
		{baseline, "write --size 7", "from 8 to"},
		{baseline, "write --size 1M", "give a decimal number"},
		{baseline, "write --seconds nan", "above 0"},
		{baseline, "write --provider shm --endpoint msg", "shm has no msg endpoint"},
		{baseline, "pingpong --depth 2", "one message in flight"},
		{foreign, "target -1", "SIZE"},
		{foreign, "read 0200 1 0 8", "32 hex digits"},
		{foreign, "read " + strings.Repeat("0", 32) + " 1 0 8", "not an IPv4 loopback address"},
	} {
		_, err := run(t, c.program, c.args)
		require.ErrorContains(t, err, "exit status 2", c.args)
		require.ErrorContains(t, err, c.want)
	}
	_, err := run(t, baseline, "write", "WEFT_LIBFABRIC="+filepath.Join(t.TempDir(), "absent.so"))
	require.ErrorContains(t, err, "absent.so")
	require.ErrorContains(t, err, noLibrary)
}

func crc(data []byte) string {
	return fmt.Sprintf("%08x", crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func TestForeignPeersReadAndWriteEachOther(t *testing.T) {
	const size, offset, length = 3<<20 + 5, 1001, 1 << 20
	program := rig.Foreign(t)
	_, err := run(t, program, "target 1")
	require.NoError(t, err, "a target whose input ends at once")

	target := rig.Exec(t, program, rig.Args("target", strconv.Itoa(size)))
	var address string
	var key, base uint64
	_, err = fmt.Sscanf(target.Line(), "%s %d %d", &address, &key, &base)
	require.NoError(t, err)
	require.Regexp(t, "^0200[0-9a-f]{4}7f0000010{16}$", address)

	memory := rig.ForeignTargetBytes(size)
	got, err := run(t, program, fmt.Sprintln("read", address, key, base, size))
	require.NoError(t, err)
	require.Equal(t, crc(memory), got)

	_, err = run(t, program, fmt.Sprintln("write", address, key+1, base, length))
	require.ErrorContains(t, err, "an operation failed", "with a wrong key")

	written := rig.ForeignWriteBytes(length)
	got, err = run(t, program, fmt.Sprintln("write", address, key, base+offset, length))
	require.NoError(t, err)
	require.Equal(t, crc(written), got)
	copy(memory[offset:], written)
	target.Send("crc")
	require.Equal(t, crc(memory), target.Line())
	require.NoError(t, target.Wait())
}
