package sdk_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// spanKinds returns a maker of each kind of span, up to a size. Those in a
// region share it, and start off its alignment.
func (c *trial) spanKinds(node *sdk.Node, largest int) map[string]func(size int) sdk.Span {
	region := c.alloc(node, largest+3)
	return map[string]func(int) sdk.Span{
		"region": func(size int) sdk.Span { return region.Span(3, size) },
		"plain":  func(size int) sdk.Span { return sdk.Bytes(make([]byte, size)) },
	}
}

func TestReadsAndWritesOfAnySizeMoveExactlyTheirBytes(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const margin = 13
		d, sizes := c.duo(), edgeSizes()
		window, remote := c.share(d, slices.Max(sizes)+2*margin)
		for kind, span := range c.spanKinds(d.a, slices.Max(sizes)) {
			for _, size := range sizes {
				what, data, local := fmt.Sprintf("%d %s bytes", size, kind), noise(size+len(kind), size), span(size)
				target, guard := window.Span(0, size+2*margin), repeated(canary, margin)
				c.fill(target, canary)
				c.store(local, data)
				require.NoError(c, remote.Write(c.ctx, local, margin), what)
				c.same(slices.Concat(guard, data, guard), c.contents(target), "writing %s", what)
				c.fill(local, 0)
				require.NoError(c, remote.Read(c.ctx, local, margin), what)
				c.same(data, c.contents(local), "reading %s", what)
			}
		}
	})
}

func TestNilFromAWriteMeansThatTheBytesAreThere(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 3 * kib
		d := c.duo()
		window, remote := c.share(d, size)
		source := c.alloc(d.a, size)
		for i := range scaled(50, 200, 5000) {
			c.fill(source, byte(i))
			require.NoError(c, remote.Write(c.ctx, source.All(), 0))
			c.allAre(byte(i), c.contents(window), "write %d", i)
		}
	})
}

func TestConcurrentTransfersKeepTheirOwnBytes(t *testing.T) {
	conform(t, func(c *trial) {
		const workers, stretch = 16, 300 * kib
		cfg := c.config()
		cfg.MaxInFlight = 4
		d := c.connect(c.openWith(cfg), c.open())
		_, remote := c.share(d, workers*stretch)
		local := c.alloc(d.a, workers*stretch)
		c.together(workers, func(i int) error {
			random, offset := rand.New(rand.NewPCG(1, uint64(i))), int64(i*stretch)
			for round := range scaled(0, 8, 100) {
				data := noise(i<<16|round, 1+random.IntN(stretch>>random.IntN(12)))
				into := local.Span(i*stretch, len(data))
				if err := remote.Write(c.ctx, sdk.Bytes(data), offset); err != nil {
					return err
				}
				if err := remote.Read(c.ctx, into, offset); err != nil {
					return err
				}
				if err := difference(data, c.contents(into)); err != nil {
					return err
				}
				for _, device := range d.a.Stats().Devices {
					if device.InFlight > cfg.MaxInFlight {
						return fmt.Errorf("%d posts are in flight, over max_in_flight", device.InFlight)
					}
				}
			}
			return nil
		})
	})
}

func TestPagesLandWhereTheListSays(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const slot, slots = 5 * kib, 100
		d := c.duo()
		window, remote := c.share(d, slot*slots)
		random := rand.New(rand.NewPCG(2, 3))
		for kind, span := range c.spanKinds(d.a, slot*slots) {
			for _, count := range scaled([]int{0, 17}, []int{0, 1, 10, 16, 17, 96}, []int{0, 1, 2, 10, 16, 17, 96, 100}) {
				local, data := span(slot*slots), noise(count, slot*slots)
				wantRemote, wantLocal := make([]byte, len(data)), make([]byte, len(data))
				from, to := random.Perm(slots), random.Perm(slots)
				var pages []sdk.Page
				for i := range count {
					page := sdk.Page{Local: from[i] * slot, Remote: int64(to[i] * slot), Len: []int{slot, 4 * kib, 0, 1}[i%4]}
					copy(wantRemote[page.Remote:], data[page.Local:][:page.Len])
					copy(wantLocal[page.Local:], data[page.Local:][:page.Len])
					pages = append(pages, page)
				}
				c.fill(window, 0)
				c.store(local, data)
				require.NoError(c, remote.WritePages(c.ctx, local, pages))
				c.same(wantRemote, c.contents(window), "writing %d %s pages", count, kind)
				c.fill(local, 0)
				require.NoError(c, remote.ReadPages(c.ctx, local, pages))
				c.same(wantLocal, c.contents(local), "reading %d %s pages", count, kind)
			}
		}
	})
}

func TestABadTransferNeverStarts(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 64)
		local := c.holding(d.a, repeated(canary, 64))
		for _, offset := range []int64{-1, 1, 64, math.MaxInt64, math.MinInt64} {
			c.refused(remote.Write(c.ctx, local.All(), offset), sdk.ErrOutOfRange)
			c.refused(remote.Read(c.ctx, local.All(), offset), sdk.ErrOutOfRange)
		}
		for _, span := range []sdk.Span{local.Span(-1, 4), local.Span(0, -1), local.Span(61, 4), local.Span(1, math.MaxInt)} {
			c.refused(remote.Write(c.ctx, span, 0), sdk.ErrOutOfRange)
			c.refused(d.toB.SendSpan(c.ctx, 1, span), sdk.ErrOutOfRange)
			c.refused(errorOf(d.toB.RecvSpan(c.ctx, 1, span)), sdk.ErrOutOfRange)
		}
		for _, page := range []sdk.Page{{Local: 60, Len: 8}, {Remote: 60, Len: 8}, {Len: -1}, {Local: -1, Len: 1}} {
			pages := []sdk.Page{{Len: 8}, page}
			c.refused(remote.WritePages(c.ctx, local.All(), pages), sdk.ErrOutOfRange)
			c.refused(remote.ReadPages(c.ctx, local.All(), pages), sdk.ErrOutOfRange)
		}
		c.refused(remote.Write(c.ctx, c.holding(d.b, []byte{1}).All(), 0), sdk.ErrInvalid)
		c.refused(remote.Read(c.ctx, local.All(), 0, sdk.Notify(1)), sdk.ErrInvalid)
		c.refused(remote.Write(c.cancelled(), local.All(), 0), context.Canceled)
		c.exchange(d)
		c.allAre(0, c.contents(window))
		c.allAre(canary, c.contents(local))
	})
}

func TestATargetThatOnlySleepsIsServed(t *testing.T) {
	conformAlways(t, func(c *trial) {
		size := scaled(300*kib, 3*mib, 64*mib)
		o := c.startOwner(c.open(), size, "")
		got := make([]byte, size)
		require.NoError(c, o.remote.Read(c.ctx, sdk.Bytes(got), 0))
		c.same(noise(ownerSeed, size), got)
		time.Sleep(50 * time.Millisecond) // so that its node parks
		data := noise(1, size)
		require.NoError(c, o.remote.Write(c.ctx, sdk.Bytes(data), 0))
		assert.Equal(c, uint64(sdk.Checksum(data)), o.Ask("crc"))
		require.NoError(c, o.Wait())
	})
}
