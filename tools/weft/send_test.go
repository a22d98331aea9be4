//go:build linux && cgo

package main

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// pastTheRing is a size that is over what the transfer's ring and a pipe hold, and ends in mid-chunk.
const pastTheRing = 9<<20 + 12345

type fabric struct{ provider, endpoint string }

var fabrics = []fabric{{"tcp", "msg"}, {"tcp", "rdm"}, {"shm", "rdm"}}

func (f fabric) String() string { return fmt.Sprintf("%s (%s)", f.provider, f.endpoint) }

func (f fabric) env() []string {
	return []string{"WEFT_PROVIDERS=" + f.provider, "WEFT_ENDPOINT=" + f.endpoint}
}

func onEachFabric(t *testing.T, test func(*testing.T, fabric)) {
	t.Parallel()
	for _, f := range fabrics {
		t.Run(f.provider+"-"+f.endpoint, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// moveBytes sends random bytes over an older file, and checks all that both sides say and leave.
func moveBytes(t *testing.T, f fabric, env []string, size int) {
	t.Helper()
	data, out := randomBytes(size), fileWith(t, []byte("older"))
	env = append(f.env(), env...)
	recv, address := startRecv(t, env, out)
	send := startWeft(t, env, "send", "--to", address, fileWith(t, data))
	for word, side := range map[string]*rig.Child{"sent": send, "received": recv} {
		require.NoError(t, side.Wait())
		line := side.Expect(word)
		assert.Regexp(t, fmt.Sprintf("^%d bytes .*CRC-32C %08x$", size, uint32(sdk.Checksum(data))), line)
		assert.Contains(t, line, "over "+f.String())
		assert.Empty(t, side.Stderr(), "neither a warning nor, off a terminal, a progress bar")
	}
	holdsOnly(t, out, data)
}

func TestAFileArrivesWhole(t *testing.T) {
	onEachFabric(t, func(t *testing.T, f fabric) {
		moveBytes(t, f, nil, 0)
		moveBytes(t, f, nil, pastTheRing)
	})
}

func TestAFileArrivesWholeOnEmulatedEFA(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		provider string
		device   efaemu.Options
	}{
		"efa-direct, two devices":            {"efa-direct", efaemu.Options{Devices: 2, MaxRMASize: 128 << 10}},
		"efa-direct, older device":           {"efa-direct", efaemu.Options{NeedsRxCQData: true, NoCompletionChannel: true}},
		"efa-direct, 8 MiB of locked memory": {"efa-direct", efaemu.Options{LimitLockedMemory: true}},
		"efa":                                {"efa", efaemu.Options{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network, env := efaemu.Start(t, c.device)
			if c.device.LimitLockedMemory {
				env = append(env, lockedMemoryLimit+"=8388608")
			}
			moveBytes(t, fabric{c.provider, "rdm"}, env, pastTheRing)
			total, err := network.Total()
			require.NoError(t, err)
			assert.GreaterOrEqual(t, total.ReadBytes, uint64(pastTheRing), "the file moves by RMA")
			if c.provider == "efa-direct" {
				assert.Zero(t, total.Violations)
			}
		})
	}
}

func onlyInFull(t *testing.T) {
	if os.Getenv("WEFT_TEST_FULL") == "" {
		t.Skip("make test-full runs this")
	}
}

func TestAGibibyteArrivesWholeInBoundedMemory(t *testing.T) {
	onlyInFull(t)
	const size = 1 << 30
	in := filepath.Join(t.TempDir(), "in")
	require.NoError(t, writeRandom(t.Context(), in, size))
	want, err := digest(in)
	require.NoError(t, err)
	for i, f := range slices.Concat(fabrics, fabrics) {
		in, out, kind := in, filepath.Join(t.TempDir(), "out"), "file"
		copied := out
		if i >= len(fabrics) {
			in, copied, kind = filepath.Dir(in), filepath.Join(out, "in"), "folder"
		}
		t.Run(f.provider+"-"+f.endpoint+"-"+kind, func(t *testing.T) {
			defer func() { assert.NoError(t, os.RemoveAll(out)) }()
			var said bytes.Buffer
			address := freeAddress(t)
			recv := weftCommand(t, f.env(), "recv", "--listen", address, out)
			send := weftCommand(t, f.env(), "send", "--wait", "1m", "--to", address, in)
			recv.Stderr, send.Stdout, send.Stderr = t.Output(), &said, t.Output()
			require.NoError(t, recv.Start())
			require.NoError(t, send.Run())
			require.NoError(t, recv.Wait())
			got, err := digest(copied)
			require.NoError(t, err)
			assert.Equal(t, want, got)

			sender, receiver := send.ProcessState.SysUsage().(*syscall.Rusage), recv.ProcessState.SysUsage().(*syscall.Rusage)
			t.Logf("%s; peak memory %d MiB and %d MiB", bytes.TrimSpace(said.Bytes()), sender.Maxrss>>10, receiver.Maxrss>>10)
			assert.Less(t, max(sender.Maxrss, receiver.Maxrss)<<10, int64(size/2), "neither side holds the file in memory")
		})
	}
}

// freeAddress returns a loopback address where nothing listens. It is not on
// 127.0.0.1, so that no other test is given the port meanwhile.
func freeAddress(t *testing.T) string {
	t.Helper()
	own := randomBytes(2)
	listener, err := net.Listen("tcp", fmt.Sprintf("127.77.%d.%d:0", own[0], own[1]|1))
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

// awaitStderr waits until child has said text.
func awaitStderr(t *testing.T, child *rig.Child, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(child.Stderr(), text) }, time.Minute, 5*time.Millisecond, "no %q", text)
}

func TestASenderWaitsForALateReceiver(t *testing.T) {
	t.Parallel()
	address, in, out := freeAddress(t), fileWith(t, []byte("first draft")), fileWith(t, nil)
	send := startWeft(t, nil, "send", "-v", "--wait", "1m", "--to", address, in)
	awaitStderr(t, send, "waiting for the receiver")
	require.NoError(t, os.WriteFile(in, []byte("what it holds when the transfer starts"), 0o644))
	require.NoError(t, startWeft(t, nil, "recv", "--listen", address, out).Wait())
	require.NoError(t, send.Wait())
	holdsOnly(t, out, []byte("what it holds when the transfer starts"))
}

func TestASenderGivesUpOnAnAbsentReceiver(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	failsWith(t, startWeft(t, nil, "send", "--wait", "150ms", "--to", address, fileWith(t, nil)), "nothing listens at "+address)
}

func TestStandardInputArrivesOnStandardOutput(t *testing.T) {
	t.Parallel()
	data, address := randomBytes(pastTheRing), freeAddress(t)
	var got, said bytes.Buffer
	recv := weftCommand(t, nil, "recv", "--listen", address, "-")
	send := weftCommand(t, nil, "send", "--wait", "1m", "--to", address, "-")
	send.Stdin, recv.Stdout, recv.Stderr = bytes.NewReader(data), &got, &said
	require.NoError(t, recv.Start())
	require.NoError(t, send.Run())
	require.NoError(t, recv.Wait())
	assert.True(t, bytes.Equal(data, got.Bytes()))
	assert.Contains(t, said.String(), fmt.Sprintf("received %d bytes", len(data)))
}

// onTerminal runs the command, and returns what it drew.
func onTerminal(t *testing.T, args ...string) string {
	t.Helper()
	screen, tty, err := pty.Open()
	if err != nil {
		rig.Missing(t, "a pseudo-terminal: "+err.Error())
	}
	defer screen.Close()
	require.NoError(t, pty.Setsize(screen, &pty.Winsize{Rows: 24, Cols: 80}))
	cmd := weftCommand(t, []string{"TERM=xterm"}, args...)
	cmd.Stdout, cmd.Stderr = tty, tty
	require.NoError(t, cmd.Start())
	require.NoError(t, tty.Close())
	drawn, _ := io.ReadAll(screen) // It ends in EIO.
	require.NoError(t, cmd.Wait())
	return string(drawn)
}

func TestATerminalGetsOneProgressBarForTheWholeJob(t *testing.T) {
	t.Parallel()
	in := fileWith(t, randomBytes(2<<20))
	_, a := startRecv(t, nil, fileWith(t, nil))
	_, b := startRecv(t, nil, fileWith(t, nil))
	drawn := onTerminal(t, "send", "--to", a, "--to", b, in)
	assert.Regexp(t, `^\r +0% \[.*\] 0 B / 4.00 MiB +\r`, drawn)
	assert.Regexp(t, `\r(sent 2097152 bytes [^\r]*\r\n){2}$`, drawn, "the results take the bar's place")

	require.NoError(t, os.WriteFile(in+"2", randomBytes(1<<20), 0o644))
	_, source := startServe(t, nil, filepath.Dir(in))
	assert.Regexp(t, `^\r +0% \[.*\] 0 B / 3.00 MiB +\r[^\n]*pulled 2 files [^\r]*\r\n$`, onTerminal(t, "pull", source, t.TempDir()))
}

func TestDemoReportsProviderRateAndCRC(t *testing.T) {
	onEachFabric(t, func(t *testing.T, f fabric) {
		scratch := t.TempDir()
		// Neither a bind with a port nor a secret of the user's may get in its way.
		env := append(f.env(), "TMPDIR="+scratch, "WEFT_BIND=127.0.0.1:7", "WEFT_SECRET=the user's own long secret")
		got := runWeft(t, env, "demo", "--size", "3MiB")
		require.Zero(t, got.code, got.stderr)
		assert.Regexp(t, `^moved 3145728 bytes .* [\d.]+ [kMG]B/s, CRC-32C [0-9a-f]{8}\n`, got.stdout)
		assert.Contains(t, got.stdout, f.String())
		left, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestTheDemosTrafficStaysOnLoopback(t *testing.T) {
	t.Parallel()
	outward := config.Config{Providers: []config.Provider{config.Verbs, config.TCP}, Bind: "192.0.2.1:7000", Interfaces: []string{"eth0"}}
	node, err := sdk.Open(t.Context(), confined(outward, config.TCP), sdk.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	defer node.Close()
	require.NotEmpty(t, node.Devices())
	for _, d := range node.Devices() {
		assert.True(t, d.Addr.IsLoopback(), "%+v", d)
	}
}
