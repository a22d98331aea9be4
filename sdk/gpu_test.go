//go:build cgo && linux && !verbsvm

package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// gpuRoom takes several stretches, or legs.
const gpuRoom = 600_000

var gpuSizes = []int{0, 1, 4097, 70_000, gpuRoom - 61}

// shuffledPages scatters count pages over twice their room on both sides.
func shuffledPages(count, size int) []sdk.Page {
	random := rand.New(rand.NewPCG(1, 2))
	local, remote := random.Perm(count), random.Perm(count)
	pages := make([]sdk.Page, count)
	for i := range pages {
		pages[i] = sdk.Page{Local: 2 * local[i] * size, Remote: int64(2 * remote[i] * size), Len: size}
	}
	return pages
}

func TestGPUPageListsTakeFewDriverCalls(t *testing.T) {
	eachWay(t, func(c *gpuTrial, local, remote place) {
		const count, size, room = 1024, 1000, 2 * 1024 * 1000
		cfg := c.gpuConfig()
		cfg.GPUBounceMiB = 0
		d := c.connect(c.openWith(cfg), c.openWith(cfg))
		data, pages := noise(2, room), shuffledPages(count, size)
		theirs, out, in := c.blank(d.b, remote, room), c.holdingIn(d.a, local, data), c.blank(d.a, local, room)
		window, r := c.lend(d, theirs)
		there, back, inOrder := make([]byte, room), make([]byte, room), []byte(nil)
		for _, page := range pages {
			copy(there[page.Remote:], data[page.Local:][:size])
			copy(back[page.Local:], data[page.Local:][:size])
			inOrder = append(inOrder, data[page.Local:][:size]...)
		}
		calls := cudaapp.CopyCalls.Value()
		require.NoError(c, r.WritePages(c.ctx, out.All(), pages, sdk.Notify(1)))
		require.NoError(c, r.ReadPages(c.ctx, in.All(), pages, sdk.ExpectCRC(sdk.Checksum(inOrder))))
		calls = cudaapp.CopyCalls.Value() - calls
		c.Logf("%d driver calls", calls)
		most := map[bool]int{false: 8, true: 16}[local == remote]
		if remote == onGPU && (local == inHost && c.provider == config.TCP || efaemu.LacksRDMAWrite()) {
			most = count / 8 // an owner that serves them copies what has arrived, in however many batches that does
		}
		require.LessOrEqual(c, calls, most)
		require.NoError(c, window.Wait(c.ctx, 1, 1))
		c.same(there, c.contents(theirs))
		c.same(back, c.contents(in))
	})
}

func TestGPUPartsMixWithHostMemory(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size = 300_000
		d := c.duo()
		var out, in []sdk.Part
		var landed []*sdk.Region
		for i, way := range [][2]place{{onGPU, inHost}, {inHost, onGPU}, {onGPU, onGPU}} {
			_, r := c.lend(d, c.blank(d.b, way[1], size))
			landed = append(landed, c.blank(d.a, way[0], size))
			out = append(out, sdk.Part{Local: c.holdingIn(d.a, way[0], noise(3, 3*size)[i*size:][:size]).All(), Remote: r})
			in = append(in, sdk.Part{Local: landed[i].All(), Remote: r})
		}
		require.NoError(c, d.toB.WriteParts(c.ctx, out))
		require.NoError(c, d.toB.ReadParts(c.ctx, in))
		require.NoError(c, d.toB.ReadParts(c.ctx, in, sdk.ExpectCRC(sdk.Checksum(noise(3, 3*size)))))
		for i, region := range landed {
			c.same(noise(3, 3*size)[i*size:][:size], c.contents(region))
		}
	})
}

func TestGPUMessagesKeepTheirOrder(t *testing.T) {
	eachWay(t, func(c *gpuTrial, from, to place) {
		const room = gpuRoom
		d := c.duo()
		out := c.holdingIn(d.a, from, noise(4, room))
		sends, receives := c.queue(d.a, 16), c.queue(d.b, 16)
		var in []*sdk.Region
		sizes := append([]int{gpuRoom / 2}, gpuSizes...)
		for i, size := range sizes {
			in = append(in, c.blank(d.b, to, room))
			// Some receives wait for their message, and the others find it.
			if c.submit(sends, d.toB.SendOp(sdk.OpID(i), 1, out.Span(i, size))); i%2 == 1 {
				c.submit(receives, d.toA.RecvOp(sdk.OpID(i-1), 1, in[i-1].All()), d.b.RecvOp(sdk.OpID(i), 1, in[i].All()))
			}
		}
		for id, done := range c.succeed(receives, len(sizes)) {
			require.Equal(c, sizes[id], done.Message.N)
			require.Equal(c, to == onGPU, done.Message.Data == nil)
			c.same(append(noise(4, room)[id:][:sizes[id]:sizes[id]], 0), c.contents(in[id])[:sizes[id]+1])
		}
		c.succeed(sends, len(sizes))
	})
}

func TestGPUSeesAWriteOnceALaterMessageHasCome(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		d := c.duo()
		theirs := c.blank(d.b, onGPU, 100_000)
		_, r := c.lend(d, theirs)
		for seed := range 3 {
			require.NoError(c, r.Write(c.ctx, sdk.Bytes(noise(seed, 100_000)), 0))
			c.send(d.toB, 1, []byte("done"))
			c.expect(d.toA, 1, []byte("done"))
			c.same(noise(seed, 100_000), c.contents(theirs))
		}
	})
}

func TestGPUWriteAfterASynchronousCopyTakesItsBytes(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		d := c.duo()
		window, r := c.share(d, 4096)
		reserved, free := c.app.Reserve(1, 1)
		c.afterNodes = append(c.afterNodes, closerFunc(free))
		for seed, p := range []uintptr{c.deviceMemory(4096), reserved} {
			mine := c.keepRegion(d.a.RegisterGPU(p, 4096))
			c.app.Memcpy(p, noise(seed, 4096))
			require.NoError(c, r.Write(c.ctx, mine.All(), 0))
			c.same(noise(seed, 4096), window.Bytes())
		}
	})
}

func TestGPUTransfersGoOnWhileTheApplicationCapturesAGraph(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		d := c.duo()
		mine, theirs := c.holdingIn(d.a, onGPU, noise(1, gpuRoom)), c.blank(d.b, onGPU, gpuRoom)
		window, r := c.lend(d, theirs)
		c.app.Capture(func() { require.NoError(c, r.Write(c.ctx, mine.All(), 0, sdk.Notify(1))) })
		require.NoError(c, window.Wait(c.ctx, 1, 1))
		c.same(noise(1, gpuRoom), c.contents(theirs))
	})
}

func TestGPUOperationsWaitForAStreamOrAnEvent(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size = 200_000
		d := c.duo()
		mine, theirs := c.blank(d.a, onGPU, size), c.blank(d.b, inHost, size)
		_, r := c.lend(d, theirs)
		queue, in := c.queue(d.a, 4), make([]byte, size)
		for i, way := range []string{"stream", "event", "part", "small send", "large send"} {
			release := c.hold()
			c.app.Fill(pointerOf(mine), byte(i+1), size)
			event, destroy := c.app.Record()
			after := mine.All().AfterStream(c.app.Stream)
			op, got := r.WriteOp(0, after, 0), theirs.Bytes()
			switch way {
			case "event":
				op = r.WriteOp(0, mine.All().AfterEvent(event), 0)
			case "part":
				op = d.toB.WritePartsOp(0, []sdk.Part{{Local: after, Remote: r}})
			case "small send":
				op, got = d.toB.SendOp(0, 1, mine.Span(0, 8).AfterStream(c.app.Stream)), in[:8]
			case "large send":
				op, got = d.toB.SendOp(0, 1, after), in
			}
			submitted := c.start(func() error { return errorOf(queue.Submit(c.ctx, op)) })
			require.ErrorIs(c, errorOf(queue.Wait(c.briefly(), make([]sdk.Completion, 1))), context.DeadlineExceeded, way)
			require.NoError(c, r.Read(c.ctx, sdk.Bytes(make([]byte, 1)), 0), "other operations go on")
			if release(); strings.HasSuffix(way, "send") {
				require.NoError(c, errorOf(d.toA.Recv(c.ctx, 1, got)))
			}
			require.NoError(c, submitted())
			c.succeed(queue, 1)
			c.same(bytes.Repeat([]byte{byte(i + 1)}, len(got)), got, way)
			destroy()
		}

		c.hold()
		stuck := mine.All().AfterStream(c.app.Stream)
		c.refused(r.Write(c.briefly(), stuck, 0), context.DeadlineExceeded)
		c.refused(r.Read(c.briefly(), stuck, 0), context.DeadlineExceeded)
		c.refused(d.toB.SendSpan(c.briefly(), 1, stuck), context.DeadlineExceeded)
		c.send(d.toA, 2, []byte("kept"))
		c.refused(errorOf(d.toB.RecvSpan(c.briefly(), 2, stuck)), context.DeadlineExceeded)
		c.expect(d.toB, 2, []byte("kept"))
		c.refused(r.Write(c.ctx, sdk.Bytes(in).AfterStream(c.app.Stream), 0), sdk.ErrInvalid)
		c.submit(queue, r.WriteOp(0, stuck, 0))
		require.NoError(c, mine.Close())
		require.ErrorIs(c, c.collect(queue, 1)[0].Err, sdk.ErrClosed)
	})
}

func TestGPUMemoryIsLeftAloneOnceACancelledReadHasSettled(t *testing.T) {
	eachWay(t, func(c *gpuTrial, local, remote place) {
		const size, reads = gpuRoom, 4
		d := c.duo()
		_, r := c.lend(d, c.holdingIn(d.b, remote, noise(6, size)))
		in, queue := c.blank(d.a, local, reads*size), c.queue(d.a, reads)
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		for id := range reads {
			require.NoError(c, errorOf(queue.Submit(ctx, r.ReadOp(sdk.OpID(id), in.Span(id*size, size>>(reads-1-id)), 0))))
		}
		c.succeed(queue, 1)
		cancel()
		for _, done := range c.collect(queue, reads-1) {
			require.True(c, done.Err == nil || errors.Is(done.Err, context.Canceled), "%v", done.Err)
		}
		require.NoError(c, in.Settle(c.ctx))
		require.NoError(c, errorOf(in.WriteAt(make([]byte, reads*size), 0)))
		require.NoError(c, r.Read(c.ctx, in.Span(0, size), 0))
		c.same(append(noise(6, size), make([]byte, (reads-1)*size)...), c.contents(in))
	})
}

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

func TestGPUAndHostRegionsAreReadersAndWriters(t *testing.T) {
	conformOnGPU(t, func(c *gpuTrial) {
		const size = 500_000
		node := c.open()
		for _, where := range []place{inHost, onGPU} {
			region := c.blank(node, where, size)
			require.NoError(c, errorOf(region.WriteAt(noise(9, size-1), 1)))
			c.same(noise(9, size-1), c.contents(region)[1:])
			got, err := io.ReadAll(io.NewSectionReader(region, 1, 2*size))
			require.NoError(c, err)
			c.same(noise(9, size-1), got)
			c.refused(errorOf(region.WriteAt(got, 2)), sdk.ErrOutOfRange)
			c.refused(errorOf(region.ReadAt(got, -1)), sdk.ErrOutOfRange)
			require.NoError(c, region.Close())
			c.refused(errorOf(region.ReadAt(got, 0)), sdk.ErrClosed)
		}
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
