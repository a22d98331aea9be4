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

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/efaemu"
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
