package shm

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"writer": playWriter, "owner": playOwner})
	os.Exit(m.Run())
}

const patience = 30 * time.Second

// end drives a device as an engine would, and keeps what it reports.
type end struct {
	*Device
	links    []*link
	ups      int
	failures []error
	ended    map[uint32]device.Completion
	slot     uint32
}

func openEnd() (*end, error) {
	d, err := Open()
	if err != nil {
		return nil, err
	}
	return &end{Device: d.(*Device), ended: make(map[uint32]device.Completion)}, nil
}

func newEnd(t testing.TB) *end {
	e, err := openEnd()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e
}

func (e *end) step(posts ...device.Post) {
	for _, c := range e.Run(posts, false) {
		e.ended[c.Context.Slot] = c
	}
	e.readable.Store(true)
	for event, ok := e.NextEvent(); ok; event, ok = e.NextEvent() {
		switch {
		case event.Request != nil && string(event.Request.Hello()) != "hello":
			event.Request.Reject()
		case event.Request != nil:
			if l, err := event.Request.Accept(); err == nil {
				e.links = append(e.links, l.(*link))
			}
		case event.Err != nil:
			e.failures = append(e.failures, event.Err)
		default:
			e.ups++
		}
	}
}

// post returns the slot of the post's completion.
func (e *end) post(p device.Post) uint32 {
	e.slot++
	if p.Context.Slot = e.slot; p.Link == nil {
		p.Link = e.links[0]
	}
	e.step(p)
	return e.slot
}

func (e *end) has(slot uint32) func() bool {
	return func() bool { _, ok := e.ended[slot]; return ok }
}

func drive(done func() bool, ends ...*end) error {
	for began := time.Now(); !done(); {
		if time.Since(began) > patience {
			return errors.New("it did not happen in time")
		}
		for _, e := range ends {
			e.step()
		}
	}
	return nil
}

func connect(t testing.TB, a, b *end) {
	l, err := a.OpenLink(b.Name(), []byte("hello"))
	require.NoError(t, err)
	a.links = append(a.links, l.(*link))
	require.NoError(t, drive(func() bool { return a.ups == len(a.links) }, a, b))
}

func newPair(t testing.TB) (a, b *end) {
	a, b = newEnd(t), newEnd(t)
	connect(t, a, b)
	return a, b
}

// do returns the outcome of a's post.
func do(t *testing.T, a, b *end, p device.Post) error {
	slot := a.post(p)
	require.NoError(t, drive(a.has(slot), a, b))
	return a.ended[slot].Err
}

func newMemory(t testing.TB, size int, policy memfd.Policy) []byte {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	memfd.Share(data, size, policy)
	t.Cleanup(func() {
		memfd.Release(data)
		require.NoError(t, unix.Munmap(data))
	})
	return data
}

const everything = device.RemoteRead | device.RemoteWrite | device.RemoteMap

func (e *end) expose(t testing.TB, data []byte, access device.Access) *device.Registration {
	r, err := e.Register(data, access)
	require.NoError(t, err)
	return &r
}
