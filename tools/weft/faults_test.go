//go:build linux && cgo

package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

var older = []byte("the older file")

// newPipe returns a named pipe, and an end of it that both reads and writes.
func newPipe(t *testing.T) (string, *os.File) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	end, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = end.Close() })
	deadline, _ := boundedContext(t).Deadline()
	require.NoError(t, end.SetDeadline(deadline))
	return path, end
}

// midTransfer is a transfer that has stored some bytes, and whose sender waits for more input.
type midTransfer struct {
	send, recv   *rig.Child
	address, out string
	input        *os.File
	sent         []byte
}

func startMidTransfer(t *testing.T, env []string) *midTransfer {
	t.Helper()
	m := &midTransfer{out: fileWith(t, older), sent: randomBytes(pastTheRing)}
	var in string
	in, m.input = newPipe(t)
	m.recv, m.address = startRecv(t, env, m.out)
	m.send = startWeft(t, env, "send", "--to", m.address, in)
	// This is more than the pipe and the ring hold, so the receiver has written some.
	_, err := m.input.Write(m.sent)
	require.NoError(t, err)
	return m
}

func killEachSide(t *testing.T, env []string) {
	m := startMidTransfer(t, env)
	m.send.Kill()
	failsWith(t, m.recv, "peer lost")
	holdsOnly(t, m.out, older)

	m = startMidTransfer(t, env)
	m.recv.Kill()
	failsWith(t, m.send, "peer lost")
	holdsOnly(t, m.out, older)
}

func TestAKilledSideFailsTheOtherAndKeepsTheOlderFile(t *testing.T) {
	onEachFabric(t, func(t *testing.T, f fabric) { killEachSide(t, f.env()) })
}

func TestAKilledSideOnEmulatedEFA(t *testing.T) {
	t.Parallel()
	_, env := efaemu.Start(t, efaemu.Options{})
	killEachSide(t, append(env, "WEFT_PROVIDERS=efa-direct"))
}

func TestASuspendedSenderFailsTheReceiver(t *testing.T) {
	t.Parallel()
	m := startMidTransfer(t, []string{"WEFT_PEER_TIMEOUT=3s"})
	m.send.Suspend()
	failsWith(t, m.recv, "peer lost")
	holdsOnly(t, m.out, older)
	m.send.Resume()
	require.NoError(t, m.input.Close())
	assert.Equal(t, exitFailure, exitCode(t, m.send.Wait()))
}

func TestASignalStopsBothSidesAndKeepsTheOlderFile(t *testing.T) {
	t.Parallel()
	for _, stopSender := range []bool{true, false} {
		m := startMidTransfer(t, nil)
		stopped, other := m.recv, m.send
		if stopSender {
			stopped, other = other, stopped
		}
		require.NoError(t, stopped.Signal(syscall.SIGTERM))
		assert.Equal(t, -int(syscall.SIGTERM), exitCode(t, stopped.Wait()), "it dies of the signal")
		failsWith(t, other, `the other side failed: "stopped by a signal (terminated)"`)
		holdsOnly(t, m.out, older)
	}
}

func TestASignalStopsAReceiverThatWaits(t *testing.T) {
	t.Parallel()
	out := fileWith(t, older)
	recv, _ := startRecv(t, nil, out)
	require.NoError(t, recv.Signal(syscall.SIGTERM))
	assert.Equal(t, -int(syscall.SIGTERM), exitCode(t, recv.Wait()))
	holdsOnly(t, out, older)
}

func TestAFileThatShrinksMidwayFailsBothSides(t *testing.T) {
	t.Parallel()
	out, output := newPipe(t)
	in := fileWith(t, randomBytes(pastTheRing))
	recv, address := startRecv(t, nil, out)
	send := startWeft(t, nil, "send", "--to", address, in)
	// The unread pipe holds the sender back before the end of the file.
	_, err := output.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(in, 6<<20))
	go func() { _, _ = io.Copy(io.Discard, output) }()
	failsWith(t, send, "changed while it was being sent")
	failsWith(t, recv, "changed while it was being sent")
}

// smallDisk mounts a tmpfs that only this test's own thread and its children can see.
func smallDisk(t *testing.T, size int) string {
	t.Helper()
	dir := t.TempDir()
	runtime.LockOSThread() // For good: the thread ends with the test.
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	if err == nil {
		err = unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", size))
	}
	if err != nil {
		rig.Missing(t, "the right to mount a tmpfs in a namespace: "+err.Error())
	}
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestAFullDiskFailsBothSidesAndKeepsTheOlderFile(t *testing.T) {
	t.Parallel()
	out := filepath.Join(smallDisk(t, 1<<20), "out")
	require.NoError(t, os.WriteFile(out, older, 0o644))
	data := randomBytes(pastTheRing)
	// A file is refused before it starts; a stream fills the disk midway.
	for in, why := range map[string]string{fileWith(t, data): "reserve 9449529 bytes for " + out, "/dev/zero": "write " + out} {
		address := freeAddress(t)
		send := startWeft(t, nil, "send", "--wait", "1m", "--to", address, in)
		got := runWeft(t, nil, "recv", "--listen", address, out)
		assert.Equal(t, exitFailure, got.code)
		assert.Contains(t, got.stderr, why+": no space left on device")
		failsWith(t, send, why+": no space left on device")
		holdsOnly(t, out, older)
	}
}

func TestAFileSizeLimitFailsBothSidesAndKeepsTheOlderFile(t *testing.T) {
	t.Parallel()
	out := fileWith(t, older)
	recv, address := startRecv(t, []string{fileSizeLimit + "=1000000"}, out)
	failsWith(t, startWeft(t, nil, "send", "--to", address, fileWith(t, randomBytes(2<<20))), "file too large")
	failsWith(t, recv, "file too large")
	holdsOnly(t, out, older)
}

func TestStrangersNeitherEndNorHoldUpTheReceiver(t *testing.T) {
	t.Parallel()
	out := fileWith(t, older)
	recv, address := startRecv(t, nil, out)
	for _, opening := range []string{"", "GET / HTTP/1.1\r\n\r\n", "\x1b[2J"} {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, opening)
		require.NoError(t, err)
	}
	awaitStderr(t, recv, `x1b[2J`)

	// Another Weft program passes the handshake, and then has nothing to say.
	ctx := boundedContext(t)
	node, err := sdk.Open(ctx, config.Config{Bind: "127.0.0.1"})
	require.NoError(t, err)
	defer node.Close()
	_, err = node.Dial(ctx, address)
	require.NoError(t, err)

	in := fileWith(t, []byte("newer"))
	failsWith(t, startWeft(t, nil, "send", "--provider", "shm", "--to", address, in), "no provider in common")
	require.NoError(t, startWeft(t, nil, "send", "--to", address, in).Wait())
	require.NoError(t, recv.Wait())
	holdsOnly(t, out, []byte("newer"))
	assert.NotContains(t, recv.Stderr(), "\x1b")
}

func TestASecondSenderDoesNotDisturbTheFirst(t *testing.T) {
	t.Parallel()
	m := startMidTransfer(t, nil)
	failsWith(t, startWeft(t, nil, "send", "--wait", "0", "--to", m.address, fileWith(t, []byte("second"))), "nothing listens")
	require.NoError(t, m.input.Close())
	require.NoError(t, m.send.Wait())
	require.NoError(t, m.recv.Wait())
	holdsOnly(t, m.out, m.sent)
}
