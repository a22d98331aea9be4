//go:build linux && cgo

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

// model returns a folder with small files and a large one, and their size in all.
func model(t *testing.T, weights int) (string, int) {
	t.Helper()
	dir := smallFiles(t, 40, 1000)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "weights"), randomBytes(weights), 0o600))
	return dir, weights + 40*1000
}

func startServe(t *testing.T, env []string, args ...string) (*rig.Child, string) {
	t.Helper()
	serve := startWeft(t, env, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	return serve, serve.Expect("listening on")
}

// event is a line of --json, as docs/cli.md describes it.
type event struct {
	Event, Address, Peer, Error, CRC32C string
	Files, Bytes, Moved                 int
	Seconds                             float64
	Sources                             []event
}

func parseEvent(t *testing.T, line string) (e event) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&e), line)
	return e
}

func sendFolderToTwo(t *testing.T, env []string) {
	in, size := model(t, pastTheRing)
	fresh, existing := filepath.Join(t.TempDir(), "new")+"/", t.TempDir()
	a, toA := startRecv(t, env, fresh)
	b, toB := startRecv(t, env, existing)
	send := startWeft(t, env, "send", "--to", toA, "--to", toB, in)
	for word, sides := range map[string][]*rig.Child{"sent": {send, send}, "received": {a, b}} {
		for _, side := range sides {
			assert.Regexp(t, fmt.Sprintf("^41 files of %d bytes .* moved %[1]d bytes", size), side.Expect(word))
			require.NoError(t, side.Wait())
			assert.Empty(t, side.Stderr())
		}
	}
	diff.Require(t, describe(t, in), describe(t, filepath.Clean(fresh)))
	diff.Require(t, describe(t, in), describe(t, existing))
}

func TestAFolderArrivesAtEveryReceiver(t *testing.T) {
	onEachFabric(t, func(t *testing.T, f fabric) { sendFolderToTwo(t, f.env()) })
}

func TestAFolderArrivesOnEmulatedEFA(t *testing.T) {
	t.Parallel()
	network, env := efaemu.Start(t, efaemu.Options{})
	sendFolderToTwo(t, append(env, "WEFT_PROVIDERS=efa-direct"))
	total, err := network.Total()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, total.ReadBytes, uint64(2*(pastTheRing-1<<20)), "the large file moves by RMA")
	assert.Zero(t, total.Violations)
}

func TestAFileArrivesAtEveryReceiver(t *testing.T) {
	t.Parallel()
	data := randomBytes(pastTheRing)
	for _, in := range []string{fileWith(t, data), "-"} {
		outA, outB := fileWith(t, older), fileWith(t, older)
		a, toA := startRecv(t, nil, outA)
		b, toB := startRecv(t, nil, outB)
		send := weftCommand(t, nil, "send", "--to", toA, "--to", toB, "--to", toA, in)
		send.Stdin = bytes.NewReader(data)
		said, err := send.Output()
		require.NoError(t, err)
		assert.Regexp(t, "^sent .*, to "+toA+"\nsent .*, to "+toB+"\n$", string(said))
		require.NoError(t, a.Wait())
		require.NoError(t, b.Wait())
		holdsOnly(t, outA, data)
		holdsOnly(t, outB, data)
	}
}

func TestReceiversThatFailDoNotStopTheOthers(t *testing.T) {
	t.Parallel()
	data, out, absent := randomBytes(pastTheRing), fileWith(t, older), freeAddress(t)
	good := startWeft(t, nil, "recv", "--json", "--listen", "127.0.0.1:0", out)
	toGood := parseEvent(t, good.Line()).Address
	_, toFull := startRecv(t, nil, "/dev/full")
	send := startWeft(t, nil, "send", "--json", "--wait", "0", "--to", absent, "--to", toFull, "--to", toGood, fileWith(t, data))
	failsWith(t, send, toFull+": the other side failed")
	for _, failed := range [][2]string{{absent, "nothing listens"}, {toFull, "no space left"}} {
		got := parseEvent(t, send.Line())
		assert.Equal(t, event{Event: "failed", Peer: failed[0], Error: got.Error}, got)
		assert.Contains(t, got.Error, failed[1])
	}
	for word, side := range map[string]*rig.Child{"sent": send, "received": good} {
		got := parseEvent(t, side.Line())
		assert.Equal(t, event{Event: word, Peer: got.Peer, Files: 1, Bytes: len(data), Moved: len(data), Seconds: got.Seconds,
			CRC32C: fmt.Sprintf("%08x", uint32(sdk.Checksum(data)))}, got)
	}
	holdsOnly(t, out, data)
}

func TestTheWrongKindOfPeerOrOutputFailsAtOnce(t *testing.T) {
	t.Parallel()
	dir, file := t.TempDir(), fileWith(t, older)
	for _, c := range [][3]string{{file, dir, "is a directory"}, {dir, file, "not a directory"}, {dir, os.DevNull, "cannot hold one"}} {
		recv, address := startRecv(t, nil, c[1])
		failsWith(t, startWeft(t, nil, "send", "--to", address, c[0]), c[2])
		failsWith(t, recv, c[2])
	}
	holdsOnly(t, file, older)
	_, receiver := startRecv(t, nil, dir)
	failsWith(t, startWeft(t, nil, "pull", receiver, dir), `is "weft serve" or folder.Source there?`)
	_, source := startServe(t, nil, dir)
	failsWith(t, startWeft(t, nil, "send", "--to", source, file), `is "weft recv" there?`)
}

func TestHostsPullAtOnceAndServeWhatTheyPulled(t *testing.T) {
	t.Parallel()
	in, size := model(t, pastTheRing)
	secret := []string{"WEFT_SECRET=a secret that is long enough"}
	origin, address := startServe(t, secret, in)
	failsWith(t, startWeft(t, nil, "pull", address, t.TempDir()), "secret")
	outs, pulls := []string{t.TempDir(), t.TempDir(), t.TempDir()}, []*rig.Child{}
	for _, out := range outs {
		pulls = append(pulls, startWeft(t, secret, "pull", address, out))
	}
	for i, pull := range pulls {
		require.NoError(t, pull.Wait())
		assert.Contains(t, origin.Expect("served"), "41 files")
		diff.Require(t, describe(t, in), describe(t, outs[i]))
	}
	require.NoError(t, origin.Signal(syscall.SIGTERM))
	assert.Equal(t, -int(syscall.SIGTERM), exitCode(t, origin.Wait()))

	_, mirror := startServe(t, nil, outs[0])
	out := t.TempDir()
	got := parseEvent(t, runWeft(t, nil, "pull", "--json", "--wait", "0", freeAddress(t), mirror, out).stdout)
	require.Len(t, got.Sources, 2)
	assert.Contains(t, got.Sources[0].Error, `start "weft serve" there`)
	assert.Equal(t, event{Event: "pulled", Files: 41, Bytes: size, Moved: size, Seconds: got.Seconds,
		Sources: []event{got.Sources[0], {Peer: mirror, Moved: size}}}, got)
	diff.Require(t, describe(t, in), describe(t, out))
}

func TestAPullOutlivesAKilledSourceAndResumesAfterItsOwnKill(t *testing.T) {
	t.Parallel()
	data, out, puller := randomBytes(48<<20), t.TempDir(), rig.NewNamespace(t)
	in := filepath.Dir(fileWith(t, data))
	var (
		sources   []*rig.Child
		links     []rig.Interface
		addresses []string
	)
	for subnet := range uint8(3) {
		host := rig.NewNamespace(t)
		there, _ := rig.Connect(host, puller, subnet+1)
		there.Shape(40 * rig.Mbit) // The pull takes seconds, in which to kill.
		serve := rig.Start(t, "weft", rig.In(host), rig.Env("WEFT_PEER_TIMEOUT=30s"),
			rig.Args("serve", "--allow-anyone", "--listen", there.Addr.String()+":0", in))
		sources, links, addresses = append(sources, serve), append(links, there), append(addresses, serve.Expect("listening on"))
	}
	pull := func(from ...string) *rig.Child {
		return rig.Start(t, "weft", rig.In(puller), rig.Env("WEFT_PEER_TIMEOUT=30s"), rig.Args("pull", "--json"), rig.Args(from...), rig.Args(out))
	}
	first, draft := pull(addresses[0]), ""
	require.Eventually(t, func() bool {
		if drafts, _ := filepath.Glob(filepath.Join(out, ".*.part")); len(drafts) == 1 {
			draft = drafts[0]
		}
		got, _ := os.ReadFile(draft)
		return bytes.HasPrefix(got, data[:1<<20])
	}, time.Minute, 50*time.Millisecond)
	first.Kill()
	assert.NoFileExists(t, filepath.Join(out, "file"))

	links[0].Shape(2 * rig.Mbit)
	second := pull(addresses...)
	require.Eventually(t, func() bool {
		info, err := os.Stat(draft)
		return err == nil && info.Size() > 24<<20
	}, time.Minute, 10*time.Millisecond)
	sources[0].Kill()
	links[1].Shape(rig.Gbit)
	links[2].Shape(rig.Gbit)
	require.NoError(t, second.Wait())
	got := parseEvent(t, second.Line())
	assert.Less(t, got.Moved, len(data))
	assert.Contains(t, got.Sources[0].Error, "peer lost")
	assert.Positive(t, got.Sources[1].Moved)
	assert.Positive(t, got.Sources[2].Moved)
	holdsOnly(t, filepath.Join(out, "file"), data)
}

func TestAFullDiskFailsAPullAndKeepsTheOlderFile(t *testing.T) {
	t.Parallel()
	_, address := startServe(t, nil, filepath.Dir(fileWith(t, randomBytes(pastTheRing))))
	out := filepath.Join(smallDisk(t, 1<<20), "file")
	require.NoError(t, os.WriteFile(out, older, 0o644))
	got := runWeft(t, nil, "pull", address, filepath.Dir(out))
	assert.Equal(t, ran{exitFailure, "", fmt.Sprintf("weft pull: write %q: no space left on device\n", out)}, got)
	kept, err := os.ReadFile(out)
	require.NoError(t, err)
	diff.Require(t, older, kept)
}

func TestASnapshotIsSentWithItsLinksFollowed(t *testing.T) {
	t.Parallel()
	blob, snapshot, out := fileWith(t, older), t.TempDir(), t.TempDir()
	require.NoError(t, os.Symlink(blob, filepath.Join(snapshot, "model")))
	recv, address := startRecv(t, nil, out)
	failsWith(t, startWeft(t, nil, "send", "--to", address, snapshot), "--follow-links")
	require.NoError(t, startWeft(t, nil, "send", "--follow-links", "--to", address, snapshot).Wait())
	require.NoError(t, recv.Wait())
	require.NoError(t, os.Remove(blob))
	holdsOnly(t, filepath.Join(out, "model"), older)
}

func TestAHundredThousandFilesArrive(t *testing.T) {
	onlyInFull(t)
	in, out := smallFiles(t, 100_000, 100), t.TempDir()
	_, address := startServe(t, nil, in)
	for _, moved := range []int{100_000 * 100, 0} {
		got := parseEvent(t, runWeft(t, nil, "pull", "--json", address, out).stdout)
		t.Logf("%+v", got)
		assert.Equal(t, []int{100_000, moved}, []int{got.Files, got.Moved})
		diff.Require(t, describe(t, in), describe(t, out))
	}
}

func TestAUserPullsIntoFoldersThatTheyMayNotWrite(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		rig.Missing(t, "root, to serve what the puller may not read")
	}
	in, out := smallFiles(t, 2, 10), t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(in+"/0/file-0", 0), os.Chmod(in+"/0/file-1", 0o444), os.Chmod(in+"/0", 0o555),
		os.Chmod(filepath.Dir(out), 0o755), os.Chmod(out, 0o777)))
	_, address := startServe(t, nil, in)
	for range 2 {
		require.NoError(t, startWeft(t, []string{userID + "=65534"}, "pull", address, out).Wait())
		diff.Require(t, describe(t, in), describe(t, out))
		require.NoError(t, os.WriteFile(in+"/0/file-1", []byte("newer"), 0))
	}
}
