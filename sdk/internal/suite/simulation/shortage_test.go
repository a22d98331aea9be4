package simulation

import (
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
)

// pinning is a device that needs local memory registered, and whose registrations a test can hold up or refuse.
type pinning struct {
	*sim.VoidDevice
	before atomic.Pointer[func() error]
}

func (d *pinning) Register(data []byte, access device.Access) (device.Registration, error) {
	if before := d.before.Load(); before != nil {
		if err := (*before)(); err != nil {
			return device.Registration{}, err
		}
	}
	return d.VoidDevice.Register(data, access)
}

// plainSize needs a bounce buffer of a size that nothing has used yet.
const plainSize = 128 << 10

// overPinning returns a node on such a device, and a window of its peer's.
func overPinning(t *testing.T) (*pinning, *sdk.Node, *sdk.Remote) {
	var void sim.Void
	d := &pinning{VoidDevice: void.NewDevice()}
	d.Capabilities().Pins = true
	node, err := sdk.Open(t.Context(), config.Config{}, onDevices(nil, d))
	require.NoError(t, err)
	owner := inVoid(t, &void, "")
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	region, err := owner.Alloc(plainSize)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, region.Close()) })
	window, err := region.Expose(0, plainSize, sdk.ReadWrite)
	require.NoError(t, err)
	address, err := owner.Address()
	require.NoError(t, err)
	peer, err := node.AddPeer(t.Context(), address)
	require.NoError(t, err)
	remote, err := peer.Attach(t.Context(), window.Token())
	require.NoError(t, err)
	return d, node, remote
}

func TestAShortageOfBuffersFailsOneOperationAndLosesNoPeer(t *testing.T) {
	d, _, remote := overPinning(t)
	d.before.Store(new(func() error { return syscall.ENOMEM }))
	plain := sdk.Bytes(make([]byte, plainSize))
	err := remote.Write(t.Context(), plain, 0)
	require.ErrorIs(t, err, syscall.ENOMEM)
	require.NotErrorIs(t, err, sdk.ErrPeerLost)
	require.NotErrorIs(t, err, sdk.ErrOutcomeUnknown)

	d.before.Store(nil)
	require.NoError(t, remote.Write(t.Context(), plain, 0))
}

func TestAPoolThatIsSlowToGrowHoldsUpNeitherTheNodeNorThePeer(t *testing.T) {
	d, node, remote := overPinning(t)
	entered, resume, written := make(chan struct{}), make(chan struct{}), make(chan error)
	d.before.Store(new(func() error {
		d.before.Store(nil)
		close(entered)
		<-resume
		return nil
	}))
	go func() { written <- remote.Write(t.Context(), sdk.Bytes(make([]byte, plainSize)), 0) }()
	<-entered
	require.Equal(t, 1, node.Stats().Operations)
	require.NoError(t, remote.Peer().Send(t.Context(), 1, nil))
	close(resume)
	require.NoError(t, <-written)
}
