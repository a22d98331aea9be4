//go:build cgo && linux && !verbsvm

package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/rig"
)

// These tests are about the path that GPU memory takes: its choice, its buffers, and what it refuses.

func TestGPUBounceBuffersAreBoundedAndShared(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size, each = 140_000, 24
		pinned := cudaapp.PinnedBytes.Value()
		d := c.duo()
		// Each node reads from the other's GPU, so each must serve while all its own reads wait.
		var queues []*sdk.Queue
		var landed []*sdk.Region
		for _, d := range []duo{d, {d.b, d.a, d.toA, d.toB}} {
			_, r := c.lend(d, c.holdingIn(d.b, onGPU, noise(7, size)))
			in, queue := c.blank(d.a, onGPU, each*size), c.queue(d.a, each)
			for id := range each {
				c.submit(queue, r.ReadOp(sdk.OpID(id), in.Span(id*size, size), 0))
			}
			queues, landed = append(queues, queue), append(landed, in)
		}
		for i, queue := range queues {
			c.succeed(queue, each)
			c.same(bytes.Repeat(noise(7, size), each), c.contents(landed[i]))
		}
		if !wantsDirect() {
			require.LessOrEqual(c, cudaapp.PinnedBytes.Value()-pinned, 2*c.gpuConfig().GPUBounceMiB<<20)
		}
	})
}

func TestGPURefusesWhatCannotWork(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		d := c.duo()
		region := c.keepRegion(d.b.AllocGPU(0, 4096))
		window, r := c.lend(d, region)
		c.same(make([]byte, 4096), c.contents(region))
		assert.Nil(c, region.Bytes())
		assert.Nil(c, region.Span(1, 2).Bytes())
		assert.Nil(c, window.Bytes())
		assert.ErrorIs(c, r.Flush(c.ctx, 0, 8), errors.ErrUnsupported)
		assert.ErrorIs(c, errorOf(r.Word64(0).Add(c.ctx, 1)), errors.ErrUnsupported)
		assert.ErrorIs(c, errorOf(r.Word32(4).Load(c.ctx)), errors.ErrUnsupported)
		if _, done, err := window.Export(); err == nil {
			done()
			assert.True(c, wantsDirect(), "a window without keys was exported")
		} else {
			assert.ErrorIs(c, err, errors.ErrUnsupported)
		}
		c.exchange(d)

		freed, host := c.app.Alloc(4096), c.alloc(d.a, 4096)
		reserved, free := c.app.Reserve(2, 1)
		defer free()
		c.app.Free(freed)
		for _, bad := range []struct {
			pointer uintptr
			length  int
			cause   error
			why     string
		}{
			{0, 8, sdk.ErrInvalid, "not GPU memory"},
			{freed, 8, sdk.ErrInvalid, "was freed"},
			{uintptr(unsafe.Pointer(&host.Bytes()[0])), 8, sdk.ErrInvalid, "host memory"},
			{pointerOf(region), -1, sdk.ErrInvalid, "positive"},
			{pointerOf(region) + 1, 4096, sdk.ErrOutOfRange, "allocation of 4096"},
			{reserved, cudaapp.Granule + 1, sdk.ErrInvalid, "nothing is mapped"},
		} {
			err := errorOf(d.a.RegisterGPU(bad.pointer, bad.length))
			c.refused(err, bad.cause)
			assert.ErrorContains(c, err, bad.why)
		}
		c.refused(errorOf(d.a.AllocGPU(99, 8)), sdk.ErrNoGPU)
		c.refused(errorOf(d.a.AllocGPU(0, 0)), sdk.ErrInvalid)
		assert.ErrorContains(c, errorOf(d.a.AllocGPU(0, 1<<50)), "OUT_OF_MEMORY")
	})
}

func TestGPUBouncingIsLoggedAndCanBeForbidden(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		var log logBook
		p, free := c.app.Reserve(1, 1) // which has no handle either
		c.afterNodes = append(c.afterNodes, closerFunc(free))
		cfg := c.fabric.config()
		node := c.openWith(cfg, sdk.WithLogger(log.logger()))
		for range 2 {
			memory, ok := c.keepRegion(node.RegisterGPU(p, 8)).GPU()
			require.True(c, ok)
			require.Equal(c, sdk.GPUBounce, memory.Path)
			require.Contains(c, memory.Reason, "gpu_memory")
		}
		c.until("it is logged", func() bool { return strings.Contains(log.String(), "bounce buffers") })
		require.Equal(c, 1, strings.Count(log.String(), "bounce buffers"), log.String())
		_, ok := c.alloc(node, 8).GPU()
		require.False(c, ok)

		cfg.GPUBounce = new(false)
		err := errorOf(c.openWith(cfg).RegisterGPU(p, 8))
		c.refused(err, errors.ErrUnsupported)
		require.ErrorContains(c, err, "gpu_bounce")
	})
}

func init() { childRoles["gpu-absent"] = playGPUAbsent }

func playGPUAbsent(parent *rig.Parent) error {
	return withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		cfg := config.Config{Bind: "127.0.0.1", GPUMemory: config.CUDA}
		for _, err := range []error{errorOf(node.AllocGPU(0, 8)), errorOf(node.RegisterGPU(8, 8)), errorOf(sdk.Open(ctx, cfg))} {
			parent.Send("%t %v", errors.Is(err, sdk.ErrNoGPU), err)
		}
		return nil
	})
}

func TestGPUWithoutADriverSaysSo(t *testing.T) {
	child := newTrial(t, fabric{provider: config.SHM}).child("gpu-absent", rig.Env("WEFT_LIBCUDA=/absent/libcuda.so.1"))
	for range 3 {
		assert.Contains(t, child.Expect("true"), "install NVIDIA's driver")
	}
	require.NoError(t, child.Wait())
}

func TestGPUMemoryIsHeldToTheNearestNICs(t *testing.T) {
	if !wantsDirect() || cudaemu.Real() {
		t.Skip("it needs a libfabric for real GPUs, and the made-up host of `make test-gpu-direct`")
	}
	conformOnGPU(t, func(c *gpuTrial) {
		d := c.duo()
		var regions []*sdk.Region
		for ordinal, node := range []*sdk.Node{d.a, d.b} {
			regions = append(regions, c.keepRegion(node.AllocGPU(ordinal, 1<<20)))
			memory, _ := regions[ordinal].GPU()
			require.Equal(c, []string{node.Devices()[2*ordinal].Name, node.Devices()[2*ordinal+1].Name}, memory.Devices)
		}
		window, r := c.lend(d, regions[1])
		require.NoError(c, errorOf(regions[0].WriteAt(noise(1, 1<<20), 0)))
		copied := cudaapp.CopiedBytes.Value()
		require.NoError(c, r.Write(c.ctx, regions[0].All(), 0, sdk.Notify(1)))
		require.NoError(c, window.Wait(c.ctx, 1, 1))
		require.Equal(c, copied, cudaapp.CopiedBytes.Value(), "the driver copied on the direct path")
		c.same(noise(1, 1<<20), c.contents(regions[1]))
	})
}

// With 2 MiB, a node has 12 buffers to lend, and each peer gets at most half of what is left.
func TestGPUOwnerLendsWhatBuffersItHasAndServesTheRest(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const peers, size = 6, gpuRoom
		cfg := c.config()
		cfg.GPUBounceMiB = 2
		pinned, guest, node := cudaapp.PinnedBytes.Value(), c.open(), c.openWith(cfg)
		theirs := c.blank(node, onGPU, peers*size)
		window, data := c.expose(theirs, sdk.ReadWrite), noise(1, peers*size)
		var remotes []*sdk.Remote
		for range peers {
			remotes = append(remotes, c.attach(c.connect(guest, node).toB, window.Token()))
		}
		keys := node.Stats().Keys
		c.together(peers, func(i int) error {
			mine, got := data[i*size:][:size], make([]byte, size)
			return errors.Join(remotes[i].Write(c.ctx, sdk.Bytes(mine), int64(i*size), sdk.Notify(1)),
				remotes[i].Read(c.ctx, sdk.Bytes(got), int64(i*size)), difference(mine, got))
		})
		require.NoError(c, window.Wait(c.ctx, 1, peers))
		c.same(data, c.contents(theirs))
		if !wantsDirect() {
			require.LessOrEqual(c, cudaapp.PinnedBytes.Value()-pinned, cfg.GPUBounceMiB<<20)
			c.until("a buffer is lent", func() bool {
				return assert.NoError(c, remotes[0].Read(c.ctx, sdk.Bytes(data), 0)) && node.Stats().Keys > keys
			})
		}
		c.until("the idle buffers have come back", func() bool { return node.Stats().Keys == keys })
	})
}
