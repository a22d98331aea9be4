package shm

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

const windowSize = 1 << 20

// eachWay runs a test with memory of b's that a reaches by mapping, by the kernel, and by the rings.
func eachWay(t *testing.T, test func(t *testing.T, a, b *end, memory []byte)) {
	for _, way := range []string{"mapping", "kernel", "rings"} {
		t.Run(way, func(t *testing.T) {
			a, b := newPair(t)
			require.NotZero(t, a.links[0].process.pid)
			policy := memfd.Never
			if way == "mapping" {
				policy = memfd.Always
			}
			if way != "kernel" {
				a.links[0].process.pid = 0
			}
			test(t, a, b, newMemory(t, windowSize, policy))
			require.Equal(t, way == "rings", !reflect.ValueOf(a.links[0].relayed).IsZero())
			require.Empty(t, append(a.failures, b.failures...))
		})
	}
}

func TestBytesMoveBothWays(t *testing.T) {
	eachWay(t, func(t *testing.T, a, b *end, memory []byte) {
		key := b.expose(t, memory[5:], everything).Key
		for _, size := range []int{0, 1, maxFragment, maxFragment + 1, windowSize - 8} {
			want, got := make([]byte, size), make([]byte, size)
			_, _ = rand.Read(want)
			require.NoError(t, do(t, a, b, device.Post{Verb: device.Write, Key: key, Address: 3, Local: want}))
			require.True(t, bytes.Equal(want, memory[8:][:size]))
			require.NoError(t, do(t, a, b, device.Post{Verb: device.Read, Key: key, Address: 3, Local: got}))
			require.True(t, bytes.Equal(want, got))
		}
	})
}

func TestARefusedAccessTouchesNothingAndSparesTheLink(t *testing.T) {
	eachWay(t, func(t *testing.T, a, b *end, memory []byte) {
		open, readOnly := b.expose(t, memory[:8], everything), b.expose(t, memory, everything&^device.RemoteWrite)
		barred, barredEarly, closed := b.expose(t, memory, everything), b.expose(t, memory, everything), b.expose(t, memory, everything)
		closedKey := closed.Key
		for _, key := range []device.Key{barred.Key, closedKey} {
			require.NoError(t, do(t, a, b, device.Post{Verb: device.Write, Key: key, Local: []byte{0}}))
		}
		require.Zero(t, b.links[0].Bar(barred.Key)+b.links[0].Bar(barredEarly.Key))
		closed.Close()
		for _, p := range []device.Post{
			{Key: closedKey}, {Key: barred.Key}, {Key: barredEarly.Key}, {Key: readOnly.Key}, {Key: open.Key + 1},
			{Key: open.Key, Address: 7}, {Key: open.Key, Address: ^device.Address(0)},
		} {
			p.Verb, p.Local = device.Write, []byte{1, 1}
			require.ErrorIs(t, do(t, a, b, p), device.ErrKeyClosed)
		}
		require.Equal(t, make([]byte, 16), memory[:16])
		require.NoError(t, do(t, a, b, device.Post{Verb: device.Write, Key: open.Key, Local: []byte{1}}))
	})
}

func TestAPageThatAFileHasLostFailsOnlyItsTransfer(t *testing.T) {
	eachWay(t, func(t *testing.T, a, b *end, memory []byte) {
		file, err := os.Create(filepath.Join(t.TempDir(), "empty"))
		require.NoError(t, err)
		defer file.Close()
		lost, err := unix.Mmap(int(file.Fd()), 0, windowSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)
		defer func() { require.NoError(t, unix.Munmap(lost)) }()
		key := b.expose(t, memory, everything).Key
		for _, verb := range []device.Verb{device.Read, device.Write} {
			require.ErrorIs(t, do(t, a, b, device.Post{Verb: verb, Key: key, Local: lost}), device.ErrBadPage)
			if _, mapped := memfd.Find(memory); !mapped {
				require.ErrorIs(t, do(t, a, b, device.Post{Verb: verb, Key: b.expose(t, lost, everything).Key, Local: memory}), device.ErrBadPage)
			}
			require.NoError(t, do(t, a, b, device.Post{Verb: verb, Key: key, Local: []byte{1}}))
		}
	})
}

func TestOnlyAWindowIsMappedAndOnlyUntilItsKeyCloses(t *testing.T) {
	a, b := newPair(t)
	memory := newMemory(t, windowSize, memfd.Always)
	message, window := b.expose(t, memory, device.RemoteRead), b.expose(t, memory[8:], device.RemoteRead|device.RemoteMap)
	view := a.links[0].Map(message.Key)
	require.NoError(t, do(t, a, b, device.Post{Verb: device.Read, Key: message.Key, Local: []byte{0}}))
	require.Nil(t, view.Load())
	require.Empty(t, a.links[0].files)

	view = a.links[0].Map(window.Key)
	require.NoError(t, drive(func() bool { return view.Load() != nil }, a, b))
	m := view.Load()
	require.True(t, m.Enter(device.Reader))
	require.Equal(t, badPage, guarded(func() { m.Data[0] = 1 }), "the mapping is read-only")
	memory[8] = 7
	window.Close()
	require.NoError(t, drive(func() bool { return view.Load() == nil }, a, b))
	require.EqualValues(t, 7, m.Data[0], "it stays mapped for whoever is inside")
	require.False(t, m.Leave(device.Reader))
	require.NoError(t, drive(func() bool { return mappings.Load() == 0 }))

	a.links[0].Close()
	require.False(t, m.Enter(device.Reader))
}

func TestAProcessThatTookOverThePeersIdIsNotWrittenTo(t *testing.T) {
	memory := make([]byte, 1)
	stranger := process{pid: os.Getpid(), beacon: 1 << 12}
	_, err := stranger.move(new(vectors), addressOf(memory), []device.Post{{Verb: device.Write, Local: []byte{1}}})
	require.ErrorIs(t, err, unix.EFAULT)
	require.Zero(t, memory[0])
}

// playWriter stays inside a gate until it is told to go on.
func playWriter(parent *rig.Parent) error {
	var key device.Key
	if _, err := fmt.Sscan(parent.Args[1], &key); err != nil {
		return err
	}
	e, err := openEnd()
	if err != nil {
		return err
	}
	defer e.Close()
	l, err := e.OpenLink(wire.Name(parent.Args[0]), []byte("hello"))
	if err != nil {
		return err
	}
	view := l.(device.Mapper).Map(key)
	if err := drive(func() bool { return view.Load() != nil }, e); err != nil {
		return err
	}
	m := view.Load()
	m.Enter(device.Writer)
	m.Data[0] = 1
	parent.Send("%s", e.name)
	_, _ = parent.Line()
	parent.Send("%v", m.Leave(device.Writer))
	return nil
}

func TestAWriterIsInsideUntilItLeavesOrDies(t *testing.T) {
	for _, killed := range []bool{false, true} {
		owner, memory := newEnd(t), newMemory(t, windowSize, memfd.Always)
		used, unused := owner.expose(t, memory, everything), owner.expose(t, memory, everything)
		writer := rig.Start(t, "writer", rig.Args(string(owner.name), fmt.Sprint(used.Key)))
		require.NoError(t, drive(func() bool { return memory[0] == 1 }, owner))
		path, l := pathOf(wire.Name(writer.Line())), owner.links[0]
		writer.Suspend()
		require.Zero(t, l.Bar(unused.Key))
		l.Close()
		require.True(t, l.Bar(used.Key).Writes())
		require.True(t, l.Writing())

		if killed {
			writer.Kill()
		} else {
			writer.Resume()
			writer.Send("go on")
			require.Equal(t, "false", writer.Line())
		}
		require.False(t, l.Writing())
		require.NoError(t, drive(func() bool { _, err := os.Stat(path); return err != nil }))
	}
}

// playOwner serves a window until it is killed.
func playOwner(parent *rig.Parent) error {
	e, err := openEnd()
	if err != nil {
		return err
	}
	memory, err := unix.Mmap(-1, 0, windowSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	memfd.Share(memory, windowSize, memfd.Always)
	r, err := e.Register(memory, everything)
	if err != nil {
		return err
	}
	parent.Send("%s %d", e.name, r.Key)
	return drive(func() bool { return false }, e)
}

func TestAGateIsShutFromTheMomentThatItsOwnerIsDead(t *testing.T) {
	e, owner := newEnd(t), rig.Start(t, "owner")
	var name []byte
	var key device.Key
	_, err := fmt.Sscan(owner.Line(), &name, &key)
	require.NoError(t, err)
	l, err := e.OpenLink(name, []byte("hello"))
	require.NoError(t, err)
	view := l.(device.Mapper).Map(key)
	require.NoError(t, drive(func() bool { return view.Load() != nil }, e))
	require.True(t, view.Load().Enter(device.Writer))
	view.Load().Leave(device.Writer)
	owner.Kill()
	require.False(t, view.Load().Enter(device.Writer))
}
