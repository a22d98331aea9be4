//go:build linux && cgo

package efaemu_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

const targetSize = 16 << 20

// silent is for tests that wait for a peer to time out, and must never see a held read end.
var silent = efaemu.Options{Devices: 2, PeerTimeout: time.Millisecond, ReadHold: time.Hour}

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"target": runTarget})
	m.Run()
}

// runTarget exposes memory on the last of three devices, and never polls. It answers each line with the memory's digest.
func runTarget(parent *rig.Parent) error {
	n, err := openNode(setup{device: 2})
	if err != nil {
		return err
	}
	initiator, err := hex.DecodeString(parent.Args[0])
	if err != nil {
		return err
	}
	if err := n.insert(initiator); err != nil {
		return err
	}
	memory, err := mapMemory(targetSize)
	if err != nil {
		return err
	}
	r, err := n.tryRegister(memory, anyAccess)
	if err != nil {
		return err
	}
	parent.Send("%x %d %d", n.address, r.at(0).address, r.key)
	for _, err := parent.Line(); err == nil; _, err = parent.Line() {
		parent.Send("%x", sha256.Sum256(memory))
	}
	return nil
}

type target struct {
	*rig.Child
	address []byte
	memory  remote
}

// startTarget starts a host with more devices than ours, and makes it n's peer.
func startTarget(t testing.TB, n *node) target {
	t.Helper()
	env, err := efaemu.Current().Env(efaemu.Options{Devices: 3})
	require.NoError(t, err)
	p := target{Child: rig.Start(t, "target", rig.Env(env...), rig.Args(hex.EncodeToString(n.address)))}
	_, err = fmt.Sscanf(p.Line(), "%x %d %d", &p.address, &p.memory.address, &p.memory.key)
	require.NoError(t, err)
	require.NoError(t, n.insert(p.address))
	return p
}

func TestAnotherProcessServesRMAWithoutPolling(t *testing.T) {
	emulated(t, efaemu.Options{}, func(efaemu.Host) {
		a := open(t, setup{})
		p := startTarget(t, a)
		source, back := a.register(t, targetSize, anyAccess), a.register(t, targetSize, anyAccess)
		fill(source.bytes, 1)
		require.Equal(t, success, a.do(t, op{kind: write, local: source.whole(), remote: p.memory}))
		require.Equal(t, success, a.do(t, op{kind: read, local: back.whole(), remote: p.memory}))
		assert.True(t, bytes.Equal(source.bytes, back.bytes))
		p.Send("digest")
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(source.bytes)), p.Line())

		p.Kill()
		total, err := efaemu.Current().Total()
		require.NoError(t, err)
		assert.Equal(t, uint64(2*targetSize), total.ServedBytes, "counters outlive their process")
	})
}

func TestSuspendedPeerHoldsUpOnlyItsOwnTraffic(t *testing.T) {
	emulated(t, silent, func(efaemu.Host) {
		a := open(t, setup{})
		local := a.register(t, targetSize, anyAccess)
		stopped := startTarget(t, a)
		stopped.Suspend()
		a.mustPost(t, op{kind: write, id: 1, local: local.whole(), remote: stopped.memory})

		healthy := startTarget(t, a)
		assert.Equal(t, success, a.do(t, op{kind: write, id: 2, local: local.whole(), remote: healthy.memory}))
		a.requireQuiet(t)

		stopped.Resume()
		assert.Equal(t, completion{id: 1}, a.next(t))
	})
}

func TestKilledPeerFailsWritesAndHoldsReads(t *testing.T) {
	emulated(t, silent, func(host efaemu.Host) {
		a := open(t, setup{})
		local := a.register(t, targetSize, anyAccess)
		p := startTarget(t, a)
		probe := op{kind: read, local: local.span(0, 0), remote: p.memory}
		require.Equal(t, success, a.do(t, probe))

		p.Suspend()
		a.mustPost(t, op{kind: read, id: 1, local: local.whole(), remote: p.memory})
		for range 200 {
			a.mustPost(t, op{kind: write, id: 2, local: local.span(0, 100_000), remote: p.memory})
		}
		p.Kill()
		for range 200 {
			require.Equal(t, completion{id: 2, outcome: unresponsive}, a.next(t))
		}
		assert.Equal(t, unresponsive, a.do(t, probe))
		await(t, "the read is held", func() bool { return counters(t, host, 0).HeldReads == 1 })
		a.requireQuiet(t)
	})
}

func TestRestartedPeerReusesTheFirst18BytesOfItsAddress(t *testing.T) {
	emulated(t, silent, func(efaemu.Host) {
		a, b := open(t, setup{}), open(t, setup{})
		first := startTarget(t, a)
		first.Kill()
		o := op{kind: write, local: a.register(t, 8, anyAccess).whole(), remote: first.memory}
		assert.Equal(t, unreachable, a.do(t, o))

		second := startTarget(t, b)
		assert.Equal(t, first.address[:18], second.address[:18])
		assert.Equal(t, noSuchEndpoint, a.do(t, o))
	})
}

func TestPeerIsLostAndRestoredFromOutside(t *testing.T) {
	emulated(t, efaemu.Options{PeerTimeout: time.Millisecond, ReadHold: 20 * time.Millisecond}, func(efaemu.Host) {
		a := open(t, setup{})
		p := startTarget(t, a)
		o := op{kind: read, local: a.register(t, 8, anyAccess).whole(), remote: p.memory}
		require.Equal(t, success, a.do(t, o))
		peer := efaemu.Current().Host(p.PID())
		require.NoError(t, peer.Lose())
		assert.Equal(t, unresponsive, a.do(t, o))
		require.NoError(t, peer.RestoreDevice(2))
		assert.Equal(t, success, a.do(t, o))
	})
}

func TestReadsHeldForALostEndpointStallTheDevice(t *testing.T) {
	emulated(t, silent, func(host efaemu.Host) {
		a, lost := connect(t, setup{}, setup{device: 1})
		c, d := connect(t, setup{}, setup{device: 1})
		require.NoError(t, host.LoseEndpoint(lost.address))
		bystander := op{kind: write, local: c.register(t, 8, anyAccess).whole(), remote: d.register(t, 8, anyAccess).at(0)}
		require.Equal(t, success, c.do(t, bystander))

		o := op{kind: read, local: a.register(t, 1<<20, anyAccess).whole(), remote: lost.register(t, 1<<20, anyAccess).at(0)}
		for range 60 {
			a.mustPost(t, o)
		}
		await(t, "the reads are held", func() bool { return counters(t, host, 0).HeldReads == 60 })
		c.mustPost(t, bystander)
		await(t, "the stall", func() bool { return counters(t, host, 0).Violations == efaemu.Violations{Stalls: 1} })
		c.requireQuiet(t)

		require.NoError(t, a.closeEndpoint())
		assert.Equal(t, success, c.next(t).outcome)
		a.requireQuiet(t)
	})
}

func TestFailedDeviceLeavesTheOthersWorking(t *testing.T) {
	emulated(t, silent, func(host efaemu.Host) {
		broken, healthy := open(t, setup{}), open(t, setup{device: 1})
		local, spare := broken.register(t, targetSize, anyAccess), healthy.register(t, 8, anyAccess)
		p := startTarget(t, broken)
		o := op{kind: write, local: local.whole(), remote: p.memory}
		p.Suspend()
		broken.mustPost(t, o)
		require.NoError(t, host.FailDevice(0))
		p.Resume()
		assert.Equal(t, deviceFailed, broken.next(t).outcome, "posted before")
		assert.Equal(t, deviceFailed, broken.do(t, o), "posted after")
		_, err := broken.tryRegister(local.bytes, anyAccess)
		assert.ErrorIs(t, err, sys.FI_EIO)

		require.NoError(t, healthy.insert(broken.address))
		assert.Equal(t, unreachable, healthy.do(t, op{kind: write, local: spare.whole(), remote: local.at(0)}))
		other := startTarget(t, healthy)
		assert.Equal(t, success, healthy.do(t, op{kind: write, local: spare.whole(), remote: other.memory}))
	})
}

func TestDeviceThreadBlocksSignalsAndSleepsWhenIdle(t *testing.T) {
	emulated(t, efaemu.Options{}, func(efaemu.Host) {
		a := open(t, setup{})
		p := startTarget(t, a)
		require.Equal(t, success, a.do(t, op{kind: read, local: a.register(t, targetSize, anyAccess).whole(), remote: p.memory}))

		blocked, err := strconv.ParseUint(threadStatus(t, "SigBlk"), 16, 64)
		require.NoError(t, err)
		for sig := unix.SIGHUP; sig <= unix.SIGSYS; sig++ {
			assert.Equal(t, sig != unix.SIGKILL && sig != unix.SIGSTOP, blocked>>(sig-1)&1 == 1, sig)
		}
		await(t, "the thread stays asleep", func() bool {
			before := threadStatus(t, "voluntary_ctxt_switches")
			time.Sleep(200 * time.Millisecond)
			return threadStatus(t, "State") == "S" && threadStatus(t, "voluntary_ctxt_switches") == before
		})
	})
}

// threadStatus returns a field of the status of the device's thread.
func threadStatus(t *testing.T, field string) string {
	t.Helper()
	files, err := filepath.Glob("/proc/self/task/*/status")
	require.NoError(t, err)
	for _, file := range files {
		if status, _ := os.ReadFile(file); bytes.HasPrefix(status, []byte("Name:\tefaemu\n")) {
			return string(regexp.MustCompile(`(?m)^` + field + `:\s+(\w+)`).FindSubmatch(status)[1])
		}
	}
	require.FailNow(t, "the device has no thread")
	return ""
}
