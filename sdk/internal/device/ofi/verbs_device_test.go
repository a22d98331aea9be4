//go:build verbsvm

package ofi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sys"
)

func openVerbs(t *testing.T) *Device {
	d, err := Open(config.Verbs, config.EndpointMsg, Source{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func TestTheFormOfOperandsIsFoundByTrial(t *testing.T) {
	d := openVerbs(t)
	require.NoError(t, d.Capabilities().AtomicsFault)
	assert.True(t, d.Capabilities().NativeAtomics[device.Atomic{Op: device.CompareAndSwap, Width: 8}])
	assert.True(t, d.Capabilities().AtomicsStall)
	library, err := sys.Library()
	require.NoError(t, err)
	assert.Equal(t, uint32(library.Version) < sys.FI_VERSION(2, 2), d.operands == byValue)
}

func TestEveryConnectionKeepsItsReceivesAndCompletes(t *testing.T) {
	// Each has two ends. 1,170 ends fill one completion queue with their receives.
	connections := 600
	if testing.Short() {
		connections = endpointsPerQueue/2 + 1
	}
	d, deadline := openVerbs(t), time.Now().Add(5*time.Minute)
	memory, err := unix.Mmap(-1, 0, 64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	r, err := d.Register(memory, device.Origin|device.Target)
	require.NoError(t, err)
	for range connections {
		_, err := d.connectToSelf(deadline)
		require.NoError(t, err)
	}
	assert.Len(t, d.queues, (2*connections-1)/endpointsPerQueue+1)

	var posts []device.Post
	for _, verb := range []device.Verb{device.Receive, device.Send} {
		for _, e := range d.endpoints {
			for range d.traits.Receives {
				posts = append(posts, device.Post{Verb: verb, Link: e, Local: memory, Desc: r.Desc, Context: device.Context{Slot: uint32(len(posts))}})
			}
		}
	}
	require.LessOrEqual(t, len(posts), d.Capabilities().Contexts)
	completed, total := make(map[device.Context]bool), len(posts)
	require.NoError(t, d.await(deadline, func() (bool, error) {
		batch := posts[:min(len(posts), device.MaxBatch)]
		posts = posts[len(batch):]
		for _, c := range d.Run(batch, false) {
			require.NoError(t, c.Err)
			completed[c.Context] = true
		}
		for _, p := range batch {
			require.NoError(t, p.Err, "post %d of %d", p.Context.Slot, total)
		}
		return len(completed) == total, nil
	}))
}
