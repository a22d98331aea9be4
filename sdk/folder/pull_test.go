//go:build linux && cgo

package folder

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/disk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

// files is what a test puts in a folder: a path that ends in "/" is a folder, and content that starts with "-> " a link.
type files map[string]string

func (f files) writeTo(t *testing.T, top string) string {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(top, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			require.NoError(t, os.Symlink(target, path))
		} else if strings.HasSuffix(name, "/") {
			require.NoError(t, os.MkdirAll(path, 0o755))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return top
}

func (f files) write(t *testing.T) string { return f.writeTo(t, t.TempDir()) }

func random(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

// contents describes everything under top, hidden files too.
func contents(t *testing.T, top string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == top {
			return err
		}
		var data []byte
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		found[path[len(top)+1:]] = fmt.Sprintf("%v %x %s", info.Mode(), sha256.Sum256(data), target)
		return err
	}))
	return found
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// server is a folder that a node of its own serves until the test ends.
type server struct {
	node    *sdk.Node
	address string
}

func serve(t *testing.T, dir string, options ...Option) server {
	t.Helper()
	node := sdktest.Node(t)
	listener, err := node.Listen("127.0.0.1:0")
	require.NoError(t, err)
	source, err := Open(t.Context(), dir, options...)
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = source.Serve(t.Context(), node, listener, nil) })
	t.Cleanup(serving.Wait)
	return server{node, listener.Addr().String()}
}

func pullWith(ctx context.Context, t *testing.T, dir string, option Option, servers ...server) (Summary, error) {
	node := sdktest.Node(t)
	var sources []Dialer
	for _, s := range servers {
		sources = append(sources, At(node, s.address))
	}
	return Pull(ctx, node, dir, sources, option)
}

// mirror pulls into dir, which must then equal want, and returns how much moved.
func mirror(t *testing.T, want, dir string, servers ...server) int {
	t.Helper()
	got, err := pullWith(bounded(t), t, dir, nil, servers...)
	require.NoError(t, err)
	diff.Require(t, contents(t, want), contents(t, dir))
	return int(got.Moved)
}

// after calls do once, when a pull has this many bytes. The pull's lanes wait for it.
func after(bytes int64, do func()) Option {
	var once sync.Once
	return WithProgress(func(done, _ int64) {
		if done >= bytes {
			once.Do(do)
		}
	})
}

func TestEveryKindOfEntryArrives(t *testing.T) {
	t.Parallel()
	f := files{
		"模型/веса/😀.bin": random(3*minBlock + 17), "not UTF-8 \xff\n\x1b[2J": "x", "-rf": "y", `back\slash`: "z", strings.Repeat("n", 255): "long",
		"empty": "", "hollow/inner/": "", "run": "#!/bin/sh", "shut/private": "secret", "chunk": random(chunkSize), "block": random(minBlock),
		"shut/up": "-> ../run", "dangling": "-> absent",
	}
	for i := range 3 * maxRequest {
		f[fmt.Sprint("many/", i)] = random(i * 97)
	}
	in, out := f.write(t), filepath.Join(t.TempDir(), "new")
	for name, mode := range map[string]fs.FileMode{".": 0o700, "run": 0o775, "shut/private": 0o400, "shut": 0o550} {
		require.NoError(t, os.Chmod(filepath.Join(in, name), mode))
	}
	defer func() { assert.NoError(t, errors.Join(os.Chmod(in+"/shut", 0o700), os.Chmod(out+"/shut", 0o700))) }()
	s := serve(t, in)
	assert.Positive(t, mirror(t, in, out, s))
	assert.Zero(t, mirror(t, in, out, s))
	top, err := os.Stat(out)
	require.NoError(t, err)
	assert.Equal(t, fs.ModeDir|0o700, top.Mode(), "a private folder stays private")
	assert.Zero(t, mirror(t, t.TempDir(), t.TempDir(), serve(t, t.TempDir())))
}

// overwrite changes a byte, and leaves the size and the modification time as they were.
func overwrite(t *testing.T, path string, offset int) {
	info, err := os.Stat(path)
	assert.NoError(t, err)
	data, err := os.ReadFile(path)
	assert.NoError(t, err)
	data[offset]++
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	assert.NoError(t, err)
	_, err = file.WriteAt(data[offset:][:1], int64(offset))
	assert.NoError(t, errors.Join(err, file.Close(), os.Chtimes(path, time.Time{}, info.ModTime())))
}

func TestPullingAgainMovesOnlyWhatDiffersByHash(t *testing.T) {
	t.Parallel()
	in, out := files{"big": random(4 * minBlock), "small": "12345", "other": "123"}.write(t), t.TempDir()
	s := serve(t, in)
	assert.Equal(t, 4*minBlock+8, mirror(t, in, out, s))
	for _, side := range []string{out, in} {
		overwrite(t, side+"/big", 2*minBlock)
		overwrite(t, side+"/small", 0)
		assert.Equal(t, minBlock+5, mirror(t, in, out, s))
	}
	require.NoError(t, errors.Join(os.Truncate(in+"/big", 3*minBlock), os.Chmod(in+"/small", 0o600), os.Remove(out+"/other")))
	files{"new": "1234567", disk.DraftName("ignored"): "x"}.writeTo(t, in)
	files{"mine": "stays", disk.DraftName("gone"): "stale", disk.DraftName("new"): "longer than the file"}.writeTo(t, out)
	got, err := pullWith(bounded(t), t, out, nil, s)
	require.NoError(t, err)
	assert.EqualValues(t, 3+7, got.Moved)
	require.NoError(t, errors.Join(os.Remove(out+"/mine"), os.Remove(in+"/"+disk.DraftName("ignored"))))
	diff.Require(t, contents(t, in), contents(t, out))
}

func TestAnInterruptedPullKeepsTheOlderFileAndGoesOnInsideTheNewer(t *testing.T) {
	t.Parallel()
	const size, stored = 32 * minBlock, 12 * minBlock
	in, out := files{"big": random(size)}.write(t), files{"big": "older"}.write(t)
	s, older := serve(t, in), contents(t, out)
	ctx, interrupt := context.WithCancel(bounded(t))
	_, err := pullWith(ctx, t, out, after(stored, interrupt), s)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, older["big"], contents(t, out)["big"])

	part := serve(t, out)
	_, err = pullWith(bounded(t), t, t.TempDir(), nil, part)
	assert.ErrorContains(t, err, "has only a part of the folder")
	mirror(t, in, t.TempDir(), part, s)

	overwrite(t, filepath.Join(out, disk.DraftName("big")), 0)
	assert.LessOrEqual(t, mirror(t, in, out, s), size-stored+minBlock)
}

func TestAPullUsesAllSourcesAndSurvivesTheLossOfEither(t *testing.T) {
	t.Parallel()
	in, copied := files{"big": random(40 * minBlock)}.write(t), t.TempDir()
	mirror(t, in, copied, serve(t, in))
	for lost := range 2 {
		servers, out := []server{serve(t, in), serve(t, copied)}, t.TempDir()
		got, err := pullWith(bounded(t), t, out, after(1, func() { _ = servers[lost].node.Close() }), servers...)
		require.NoError(t, err)
		diff.Require(t, contents(t, in), contents(t, out))
		assert.Error(t, got.Sources[lost].Err)
		assert.NoError(t, got.Sources[1-lost].Err)
		assert.Equal(t, got.Bytes, got.Sources[0].Moved+got.Sources[1].Moved)
	}
}

func TestAStuckSourceDoesNotHoldUpAPull(t *testing.T) {
	t.Parallel()
	in, out := files{"big": random(40 * minBlock)}.write(t), t.TempDir()
	source, err := Open(t.Context(), in)
	require.NoError(t, err)
	ctx, stuck, pulled := bounded(t), make(chan struct{}), make(chan struct{})
	a, b := sdktest.Pair(t)
	var sending sync.WaitGroup
	sending.Go(func() {
		// Its node stays alive, as with a disk that hangs.
		_, err := source.Send(ctx, a.Node, a.Peer, after(1, func() {
			close(stuck)
			<-pulled
		}))
		assert.NoError(t, err)
	})
	healthy := At(b.Node, serve(t, in).address)
	got, err := Pull(ctx, b.Node, out, append(connected(b.Peer), func(ctx context.Context) (*sdk.Peer, error) {
		<-stuck
		return healthy(ctx)
	}))
	close(pulled)
	sending.Wait()
	require.NoError(t, err)
	assert.Equal(t, got.Bytes, got.Moved)
	diff.Require(t, contents(t, in), contents(t, out))
}

func TestSourcesThatDifferNeverMakeAMixture(t *testing.T) {
	t.Parallel()
	shared := random(8 * minBlock)
	newer, older := files{"big": shared + random(32*minBlock)}.write(t), files{"big": shared + random(32*minBlock), "gone": "x"}.write(t)
	first, second := serve(t, newer), serve(t, older)
	mirror(t, newer, t.TempDir(), first, second)

	out := t.TempDir()
	_, err := pullWith(bounded(t), t, out, after(1, func() { _ = first.node.Close() }), first, second)
	assert.ErrorContains(t, err, `no source is left that has "big"`)
	assert.NoFileExists(t, out+"/big")
}

func TestAFileThatChangesAfterItIsListedFailsBothSides(t *testing.T) {
	t.Parallel()
	for _, change := range []func(string){
		func(path string) { overwrite(t, path, minBlock) },
		func(path string) { require.NoError(t, os.Truncate(path, minBlock)) },
	} {
		in, out := files{"big": random(2 * minBlock)}.write(t), files{"big": "older"}.write(t)
		older := contents(t, out)
		source, err := Open(t.Context(), in)
		require.NoError(t, err)
		change(in + "/big")
		sendErr, pullErr := push(t, source, out)
		assert.ErrorContains(t, sendErr, "changed while it was being sent")
		assert.ErrorContains(t, pullErr, "changed while it was being sent")
		assert.Equal(t, older["big"], contents(t, out)["big"])
	}
}

func connected(peer *sdk.Peer) []Dialer {
	return []Dialer{func(context.Context) (*sdk.Peer, error) { return peer, nil }}
}

func push(t *testing.T, source *Source, dir string) (sendErr, pullErr error) {
	a, b := sdktest.Pair(t)
	ctx := bounded(t)
	var sending sync.WaitGroup
	sending.Go(func() { _, sendErr = source.Send(ctx, a.Node, a.Peer) })
	_, pullErr = Pull(ctx, b.Node, dir, connected(b.Peer))
	sending.Wait()
	return sendErr, pullErr
}

func TestLinksLeaveTheSourceOnlyWhenFollowed(t *testing.T) {
	t.Parallel()
	weights := random(minBlock + 1)
	cache := files{"blobs/1f": weights, "blobs/2e": "{}", "snapshots/main/model": "-> ../../blobs/1f",
		"snapshots/main/sub/config": "-> ../../../blobs/2e", "snapshots/main/all": "-> ../../blobs"}.write(t)
	snapshot := cache + "/snapshots/main"
	require.NoError(t, unix.Mkfifo(snapshot+"/pipe", 0o600))
	_, err := Open(t.Context(), snapshot)
	assert.ErrorIs(t, err, ErrLinkOutside)
	want := files{"model": weights, "sub/config": "{}", "all/1f": weights, "all/2e": "{}"}.write(t)
	mirror(t, want, t.TempDir(), serve(t, snapshot, WithLinksFollowed()))

	for target, why := range map[string]error{"..": unix.ELOOP, "absent": unix.ENOENT} {
		_, err = Open(t.Context(), files{"sub/link": "-> " + target}.write(t), WithLinksFollowed())
		assert.ErrorIs(t, err, why)
	}

	// A file that becomes a link after it is listed is not read through it.
	in := files{"config": "{}"}.write(t)
	source, err := Open(t.Context(), in)
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.Remove(in+"/config"), os.Symlink(cache+"/blobs/2e", in+"/config")))
	sendErr, _ := push(t, source, t.TempDir())
	assert.ErrorContains(t, sendErr, "escapes")
}

func TestLinksInTheTargetAreNeverWrittenThrough(t *testing.T) {
	t.Parallel()
	outside := files{"victim": "safe"}.write(t)
	before := contents(t, outside)
	in := files{"file": "new", "sub/victim": "new"}.write(t)
	s := serve(t, in)
	mirror(t, in, files{"file": "-> " + outside + "/victim", disk.DraftName("file"): "-> " + outside + "/victim"}.write(t), s)
	for _, inTheWay := range []files{{"sub": "-> " + outside}, {"sub": "a file"}, {"file/precious": "x"}} {
		out := inTheWay.write(t)
		untouched := contents(t, out)
		_, err := pullWith(bounded(t), t, out, nil, s)
		assert.ErrorContains(t, err, "is a folder on one side and not on the other")
		diff.Require(t, untouched, contents(t, out))
	}
	diff.Require(t, before, contents(t, outside))
}

func TestTwoPullsDoNotWriteOneFolder(t *testing.T) {
	t.Parallel()
	s, out := serve(t, files{"a": "1"}.write(t)), t.TempDir()
	var second error
	_, err := pullWith(bounded(t), t, out, after(1, func() { _, second = pullWith(bounded(t), t, out, nil, s) }), s)
	require.NoError(t, err)
	assert.ErrorContains(t, second, "another pull is writing")
}

func TestAPeerThatBreaksTheProtocolIsRefused(t *testing.T) {
	t.Parallel()
	ctx, out := bounded(t), filepath.Join(t.TempDir(), "out")
	a, b := sdktest.Pair(t)
	for _, m := range []control{{kind: kindWelcome}, {kind: kindListing, number: maxListing + 1}} {
		require.NoError(t, a.Peer.Send(ctx, controlTag, m.encode()))
	}
	_, err := Pull(ctx, b.Node, out, connected(b.Peer))
	assert.ErrorIs(t, err, ErrTooLarge)
	assert.NoDirExists(t, out)

	source, err := Open(ctx, files{"a": "1"}.write(t))
	require.NoError(t, err)
	a, b = sdktest.Pair(t)
	require.NoError(t, b.Peer.Send(ctx, controlTag, control{kind: kindHello}.encode()))
	require.NoError(t, b.Peer.Send(ctx, firstLane+1, []byte{1}))
	_, err = source.Send(ctx, a.Node, a.Peer)
	assert.ErrorContains(t, err, "a block that is not listed")
}
