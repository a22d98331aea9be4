//go:build cgo && linux && !verbsvm

package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// These tests share GPU memory with other processes, and lose those or their links.

func TestGPUOfAnotherProcess(t *testing.T) {
	for _, allocator := range []string{"cuMemAlloc", "cuMemCreate"} {
		t.Run(allocator, func(t *testing.T) {
			conformOnGPU(t, func(c *gpuTrial) {
				if allocator == "cuMemCreate" && c.provider != config.SHM && !wantsDirect() {
					c.Skip("bounce buffers do not care")
				}
				node := c.open()
				sinks := map[place]*sdk.Region{onGPU: c.blank(node, onGPU, gpuRoom), inHost: c.blank(node, inHost, gpuRoom)}
				o := c.startGPUOwner(node, gpuRoom, allocator)
				if mapped := c.provider == config.SHM && allocator == "cuMemAlloc"; !cudaemu.Real() {
					require.Equal(c, mapped, cudaapp.Imports.Value() == 1, "Attach maps it")
				}
				want := noise(ownerSeed, gpuRoom)
				for seed, local := range []place{onGPU, inHost} {
					in := sinks[local]
					require.NoError(c, o.remote.Read(c.ctx, in.All(), 0))
					c.same(want, c.contents(in))
					want = noise(seed, gpuRoom)
					require.NoError(c, o.remote.Write(c.ctx, c.holdingIn(node, local, want).All(), 0, sdk.Notify(1)))
					require.Equal(c, uint64(sdk.Checksum(want)), o.Ask("notice"))
				}
				require.Equal(c, uint64(sdk.Checksum(want)), o.Ask("revoke"))
				require.LessOrEqual(c, cudaapp.Imports.Value(), 0, "a mapping outlives its window")
				c.refused(o.remote.Write(c.ctx, c.blank(node, onGPU, 8).All(), 0), sdk.ErrRevoked)
			})
		})
	}
}

func TestGPUOutlivesAKilledPeer(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const ops = 16
		c.losesPeer = true
		d := c.duo()
		o := c.startGPUOwner(d.a, gpuRoom, "cuMemCreate")
		mine, queue := c.blank(d.a, onGPU, gpuRoom), c.queue(d.a, ops)
		require.NoError(c, o.remote.Read(c.ctx, mine.All(), 0))
		o.Suspend()
		for id := range sdk.OpID(ops / 2) {
			c.submit(queue, o.remote.ReadOp(2*id, mine.All(), 0), o.remote.WriteOp(2*id+1, mine.All(), 0))
		}
		_, healthy := c.lend(d, c.holdingIn(d.b, onGPU, noise(8, 1<<20)))
		readHealthy := func() {
			in := c.blank(d.a, onGPU, 1<<20)
			require.NoError(c, healthy.Read(c.ctx, in.All(), 0))
			c.same(noise(8, 1<<20), c.contents(in))
		}
		readHealthy() // though a stuck peer holds bounce buffers
		o.Kill()
		for _, done := range c.collect(queue, ops) {
			require.ErrorIs(c, done.Err, sdk.ErrPeerLost)
		}
		readHealthy()
	})
}

func TestGPUWindowOutlivesAFailedNIC(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size, reads = 4 * mib, 8
		c.losesPeer = true
		cfg := c.config()
		cfg.PeerTimeout = config.Duration(2 * time.Second)
		node := c.openWith(cfg)
		if efaemu.Current() == nil || len(node.Devices()) < 2 || wantsDirect() {
			c.Skip("it is for bounced memory on several emulated devices")
		}
		o, queue := c.startGPUOwner(node, size, "cuMemAlloc"), c.queue(node, reads)
		want, got := noise(ownerSeed, size), make([]byte, reads*size)
		for i := range reads {
			c.submit(queue, o.remote.ReadOp(sdk.OpID(i), sdk.Bytes(got[i*size:][:size]), 0))
		}
		c.succeed(queue, 1)
		require.NoError(c, efaemu.Current().Host(o.PID()).FailDevice(1))
		c.succeed(queue, reads-1)
		c.same(bytes.Repeat(want, reads), got)
		want = noise(1, size)
		require.NoError(c, o.remote.Write(c.ctx, c.holdingIn(node, onGPU, want).All(), 0, sdk.Notify(1)))
		require.Equal(c, uint64(sdk.Checksum(want)), o.Ask("notice"))
	})
}

func init() { childRoles["gpu-guest"] = playGPUGuest }

// playGPUGuest copies a window's pages to its GPU and back, each into the next one's place, with bouncing forbidden.
func playGPUGuest(parent *rig.Parent) error {
	ctx, cfg := context.Background(), fabric{provider: config.SHM}.gpuConfig()
	cfg.GPUBounce = new(false)
	node, err := sdk.Open(ctx, cfg)
	if err != nil {
		return err
	}
	remote, err := attachParent(ctx, node, parent)
	if err != nil {
		return err
	}
	mine, err := node.AllocGPU(0, 200)
	if err != nil {
		return err
	}
	swap := []sdk.Page{{Local: 0, Remote: 100, Len: 100}, {Local: 100, Remote: 0, Len: 100}}
	if err := errors.Join(remote.Read(ctx, mine.All(), 0), remote.WritePages(ctx, mine.All(), swap, sdk.Notify(1))); err != nil {
		return err
	}
	memory, _ := mine.GPU()
	parent.Send("path %v %v", memory.Path, remote.Read(ctx, mine.All(), 0, sdk.ComputeCRC(nil)))
	return errors.Join(parent.Hold(), node.Close())
}

func TestGPUHandleKeepsMemoryUntilItsGuestHasGone(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		if c.provider != config.SHM {
			c.Skip("only shm gives handles")
		}
		for _, end := range []string{"leaves", "is killed", "is lost"} {
			cfg := c.gpuConfig()
			if end == "is lost" {
				cfg.PeerTimeout = config.Duration(time.Second)
			}
			node := c.openWith(cfg)
			region := c.holdingIn(node, onGPU, noise(1, 200))
			window := c.expose(region, sdk.ReadWrite)
			guest, peer := c.startGuest("gpu-guest", node, window)
			require.Regexp(c, "^ipc .*gpu_bounce is false", guest.Expect("path"))
			require.NoError(c, window.Wait(c.ctx, 1, 1))
			c.same(append(noise(1, 200)[100:], noise(1, 200)[:100]...), c.contents(region))
			switch end {
			case "leaves":
				guest.CloseInput()
				require.NoError(c, window.Revoke(c.ctx))
			case "is lost":
				guest.Suspend()
				c.untilClosed(peer.Done())
				require.ErrorIs(c, window.Revoke(c.ctx), sdk.ErrQuarantined)
				fallthrough
			default:
				guest.Kill()
				if err := window.Revoke(c.ctx); err != nil {
					require.ErrorIs(c, err, sdk.ErrQuarantined)
				}
			}
			c.untilClosed(window.Freed())
		}
	})
}

func init() { childRoles["gpu-writer"] = playGPUWriter }

// playGPUWriter writes ones over a window, from host memory, until it is killed or lost.
func playGPUWriter(parent *rig.Parent) error {
	return withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		remote, err := attachParent(ctx, node, parent)
		if err != nil {
			return err
		}
		ones := sdk.Bytes(repeated(1, int(remote.Len())))
		for err == nil {
			err = remote.Write(ctx, ones, 0, sdk.Notify(1))
		}
		parent.Send("failed %v", err)
		return nil
	})
}

func TestGPUWindowCanBeReusedOnceItsWriterIsKilledOrLost(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size = 4 * mib
		c.losesPeer = true
		for _, lost := range scaled([]bool{false}, []bool{false}, []bool{false, true}) {
			cfg := c.config()
			if lost {
				cfg.PeerTimeout = config.Duration(500 * time.Millisecond)
			}
			d := c.connect(c.open(), c.openWith(cfg))
			region := c.blank(d.b, onGPU, size)
			window := c.expose(region, sdk.ReadWrite)
			writer, peer := c.startGuest("gpu-writer", d.b, window)
			require.NoError(c, window.Wait(c.ctx, 1, 2))
			if lost {
				writer.Suspend()
			} else {
				writer.Kill()
			}
			c.untilClosed(peer.Done())
			require.NoError(c, window.Revoke(c.ctx))
			_, r := c.lend(d, region)
			require.NoError(c, r.Write(c.ctx, sdk.Bytes(noise(2, size)), 0, sdk.Notify(1)))
			if lost {
				writer.Resume()
				writer.Expect("failed")
			}
			c.exchange(d)
			c.same(noise(2, size), c.contents(region))
		}
	})
}
