package shm

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

func TestPacketsWaitForRoomAndArriveInOrder(t *testing.T) {
	a, b := newPair(t)
	packet := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, MaxMessage-i) }
	for i := range 40 {
		a.post(device.Post{Verb: device.Send, Local: packet(i)})
	}
	require.Less(t, len(a.ended), 40)
	for i := range 40 {
		into := make([]byte, MaxMessage)
		require.NoError(t, do(t, b, a, device.Post{Verb: device.Receive, Local: into}))
		require.Equal(t, packet(i), into[:b.ended[b.slot].Len])
	}
	require.Len(t, a.ended, 40)
}

func TestLastPacketsComeBeforeTheEndOfALink(t *testing.T) {
	a, b := newPair(t)
	a.post(device.Post{Verb: device.Send, Local: []byte("bye")})
	a.links[0].Close()
	for range 10 {
		b.step()
	}
	require.Empty(t, b.failures)
	require.NoError(t, do(t, b, a, device.Post{Verb: device.Receive, Local: make([]byte, 3)}))
	require.NoError(t, drive(func() bool { return len(b.failures) == 1 }, b))
}

func TestASleeperIsWokenForAPacketAndForRoom(t *testing.T) {
	a, b := newPair(t)
	b.post(device.Post{Verb: device.Receive, Local: make([]byte, MaxMessage)})
	require.True(t, b.CanSleep())
	require.False(t, b.Wait(time.Millisecond))
	for range 10 {
		a.post(device.Post{Verb: device.Send, Local: make([]byte, MaxMessage)})
	}
	require.True(t, b.Wait(patience))

	require.True(t, a.CanSleep())
	for range 4 {
		b.post(device.Post{Verb: device.Receive, Local: make([]byte, MaxMessage)})
	}
	require.True(t, a.Wait(patience))
}

func TestQuietLinksAreNotPolledAndStillHeard(t *testing.T) {
	const peers = 300
	a, b := newEnd(t), newEnd(t)
	for range peers {
		connect(t, a, b)
	}
	for range 2 * coolAfter {
		b.Run(nil, false)
	}
	require.LessOrEqual(t, len(b.polled), alwaysPolled)
	for _, l := range b.links {
		b.post(device.Post{Verb: device.Receive, Link: l, Local: make([]byte, 1)})
	}
	for _, l := range a.links {
		a.post(device.Post{Verb: device.Send, Link: l, Local: []byte{1}})
	}
	require.NoError(t, drive(func() bool { return len(b.ended) == peers }, b))
}

func TestARefusedCallerLearnsWhy(t *testing.T) {
	a, b := newEnd(t), newEnd(t)
	_, err := a.OpenLink(b.Name(), []byte("stranger"))
	require.NoError(t, err)
	require.NoError(t, drive(func() bool { return len(a.failures) == 1 }, a, b))
	require.ErrorContains(t, a.failures[0], "expects no such link")
	require.Empty(t, b.Device.links)
}

func TestOnlyADevicesNameIsAccepted(t *testing.T) {
	require.NoError(t, CheckName(freshName()))
	for _, name := range []string{"", "../run/other.sock", string(freshName()) + "\n", "x/" + string(freshName()), "fi_shm://weft-0123456789abcdef\x00"} {
		require.Error(t, CheckName(wire.Name(name)), "%q", name)
	}
}

func TestOpeningRemovesOnlyTheSocketsOfDeadDevices(t *testing.T) {
	living, dead, young := pathOf(newEnd(t).name), pathOf(freshName()), pathOf(freshName())
	others := dead + ".not-ours"
	for _, path := range []string{dead, young, others} {
		socket, err := listen(path)
		require.NoError(t, err)
		require.NoError(t, unix.Close(socket))
		t.Cleanup(func() { _ = os.Remove(path) })
	}
	for _, path := range []string{living, dead, others} {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	newEnd(t)
	require.NoFileExists(t, dead)
	for _, path := range []string{living, young, others} {
		require.FileExists(t, path)
	}
	info, err := os.Stat(living)
	require.NoError(t, err)
	require.Zero(t, info.Mode().Perm()&0o077)
}
