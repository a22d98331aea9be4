package multirail

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// registering returns how many registrations this process began during work, and how many of those beside another.
func (l *lab) registering(work func()) (all, overlapped int) {
	add := func(sign int) {
		for _, c := range l.counters(l.Self()) {
			all, overlapped = all+sign*int(c.Registrations), overlapped+sign*int(c.OverlappedRegistrations)
		}
	}
	add(-1)
	work()
	add(1)
	return all, overlapped
}

func TestThirtyTwoDevicesAreRegisteredOnSparingly(t *testing.T) {
	const devices = 32
	onEFA(t, config.EFADirect, efaemu.P5.Options(), func(t *testing.T, l *lab) {
		c := l.connect(l.host())
		echo := func(payload sdk.Span, into []byte) {
			require.NoError(t, c.peer.SendSpan(c.ctx, 7, payload))
			_, err := c.peer.Recv(c.ctx, 7, into)
			require.NoError(t, err)
		}

		plain, rounds := make([]byte, windowSize), 0
		c.until("plain slices need no registration", func() bool {
			rounds++
			all, _ := l.registering(func() {
				require.NoError(t, c.remote.Read(c.ctx, sdk.Bytes(plain), 0))
				require.NoError(t, c.remote.Write(c.ctx, sdk.Bytes(plain), 0))
				echo(sdk.Bytes(plain[:mib]), plain[mib:2*mib])
			})
			t.Logf("round %d: %d registrations", rounds, all)
			require.LessOrEqual(t, all, 8*devices)
			return all == 0
		})

		var region *sdk.Region
		all, overlapped := l.registering(func() { region = c.filled(5, windowSize) })
		assert.Equal(t, devices, all)
		assert.Positive(t, overlapped, "a region's devices are registered in parallel")
		all, overlapped = l.registering(func() {
			_, err := region.Expose(0, mib, sdk.ReadOnly)
			require.NoError(t, err)
		})
		assert.Equal(t, devices, all)
		assert.Positive(t, overlapped, "so are a window's")

		for size, links := range map[int]int{70_000: 1, 4 * mib: 4, windowSize: 16} {
			all, _ := l.registering(func() { require.NoError(t, c.peer.SendSpan(c.ctx, 7, region.Span(0, size))) })
			assert.Equal(t, links, all, "a message of %d bytes", size)
			_, err := c.peer.Recv(c.ctx, 7, plain)
			require.NoError(t, err)
			c.same(region.Bytes()[:size], plain[:size], "echo")
		}
	})
}

func TestALargeMessageOutlivesTheOnlyLinkThatItWasRegisteredOn(t *testing.T) {
	onEFA(t, config.EFADirect, efaemu.Options{Devices: 4}, func(t *testing.T, l *lab) {
		const size = 200_000
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, toA := sdktest.Connect(t, a.node, b.node)
		payload, into := a.filled(3, size), b.alloc(size)
		before := l.counters(l.Self())
		queue := a.submit(toB.SendOp(1, 7, payload.All()))
		require.NoError(t, toB.Send(a.ctx, 8, nil))
		_, err := toA.Recv(b.ctx, 8, nil) // the announcement came before it
		require.NoError(t, err)
		failed := 0
		for i, now := range l.counters(l.Self()) {
			if now.Registrations > before[i].Registrations {
				require.NoError(t, l.Self().FailDevice(i))
				failed++
			}
		}
		require.Equal(t, 1, failed)
		_, err = toA.RecvSpan(b.ctx, 7, into.All())
		require.NoError(t, err)
		b.same(payload.Bytes(), into.Bytes(), "message")
		require.NoError(t, a.collect(queue, 1)[1].Err)
	})
}

func TestALargeWindowWithATailFitsThePageLimit(t *testing.T) {
	if mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); len(mode) == 0 || strings.Contains(string(mode), "[never]") {
		rig.Missing(t, "transparent huge pages; set /sys/kernel/mm/transparent_hugepage/enabled to madvise")
	}
	devices, size := efaemu.Options{WritablePages: 4096}, 32*mib+4096
	if full() {
		devices, size = efaemu.Options{}, 4096*mib+4096
	}
	onEFA(t, config.EFADirect, devices, func(t *testing.T, l *lab) {
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, _ := sdktest.Connect(t, a.node, b.node)
		window, err := b.alloc(size).Expose(0, size, sdk.ReadWrite)
		require.NoError(t, err)
		a.attach(toB, window.Token())
		require.NoError(t, a.remote.Write(a.ctx, sdk.Bytes([]byte("tail")), int64(size-4)))
		assert.Equal(t, "tail", string(window.Bytes()[size-4:]))

		small, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		require.NoError(t, err)
		require.NoError(t, unix.Madvise(small, unix.MADV_NOHUGEPAGE))
		region, err := b.node.Register(small)
		require.NoError(t, err)
		if window, err = region.Expose(0, size, sdk.ReadWrite); err == nil {
			_, err = toB.Attach(a.ctx, window.Token())
		}
		require.ErrorContains(t, err, "pages")
		if full() {
			assert.ErrorContains(t, err, "a million pages")
			assert.NotContains(t, err.Error(), "ulimit")
		}
	})
}

func TestUnderALibfabricThatWidensRightsReadOnlyWindowsWork(t *testing.T) {
	onFabrics(t, efaemu.Options{WidensRights: true}, func(t *testing.T, l *lab) {
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, _ := sdktest.Connect(t, a.node, b.node)
		window, err := b.filled(3, mib).Expose(0, mib, sdk.ReadOnly)
		require.NoError(t, err)
		a.attach(toB, window.Token())
		into := a.alloc(mib)
		require.ErrorIs(t, a.remote.Write(a.ctx, into.All(), 0), sdk.ErrReadOnly)
		require.NoError(t, a.remote.Read(a.ctx, into.All(), 0))
		a.same(pattern(3, mib), into.Bytes(), "window")

		readOnly, err := unix.Mmap(-1, 0, mib, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
		require.NoError(t, err)
		_, err = b.node.Register(readOnly)
		require.ErrorContains(t, err, "libfabric 2.5")
		assert.NotContains(t, err.Error(), "MAP_PRIVATE")
	})
}
