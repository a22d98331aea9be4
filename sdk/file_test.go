package sdk_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func TestAFileThatIsOpenForReadingMakesAReadOnlyRegion(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, path, want := c.duo(), filepath.Join(c.TempDir(), "weights"), noise(1, pulled)
		require.NoError(c, os.WriteFile(path, want, 0o400))
		file, err := os.Open(path)
		require.NoError(c, err)
		defer file.Close()
		c.refused(errorOf(d.b.MapFile(file, len(want)+1)), sdk.ErrOutOfRange)
		region := c.keepRegion(d.b.MapFile(file, len(want)))
		c.refused(errorOf(region.Expose(0, 1, sdk.ReadWrite)), sdk.ErrReadOnly)
		c.refused(errorOf(d.toA.RecvSpan(c.ctx, 1, region.All())), sdk.ErrReadOnly)

		got := make([]byte, len(want))
		require.NoError(c, c.attach(d.toB, c.expose(region, sdk.ReadOnly).Token()).Read(c.ctx, sdk.Bytes(got), 0))
		c.same(want, got)
		for _, size := range []int{10, pulled} {
			sending := c.start(func() error { return d.toA.SendSpan(c.ctx, 1, region.Span(0, size)) })
			c.expect(d.toB, 1, want[:size])
			require.NoError(c, sending())
		}
	})
}

// pinsFiles reports whether a device holds a file's pages, so that a truncation takes none from under it.
func (c *trial) pinsFiles() bool { return c.provider != config.TCP && c.provider != config.SHM }

func TestEveryOperationOnAFileThatHasShrunkFailsAndNamesIt(t *testing.T) {
	conform(t, func(c *trial) {
		const size = mib
		for _, left := range []int64{0, size / 2, size - 1} {
			d, path := c.duo(), filepath.Join(c.TempDir(), "shard"+strconv.Itoa(int(left)))
			region := c.mapFile(d.b, path, size)
			remote := c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token())
			_, back := c.share(duo{d.b, d.a, d.toA, d.toB}, size)
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, size)), 0))
			require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, size)), 0))
			queue := c.queue(d.b, 1)
			c.submit(queue, d.toA.SendOp(0, 1, region.All()))
			receiving := c.start(func() error { return errorOf(d.toA.RecvSpan(c.ctx, 2, region.Span(size-8, 8))) })
			c.untilHeld(d.a, 1)
			c.untilOperations(d.b, 2)

			require.NoError(c, os.Truncate(path, left))
			c.send(d.toB, 2, []byte("too late"))
			require.ErrorContains(c, receiving(), path)
			if c.pinsFiles() { // the emulated device does not really, so it is kept off those pages
				require.ErrorAs(c, errorOf(d.toB.Recv(c.ctx, 1, nil)), new(*sdk.TruncatedError))
			} else {
				require.ErrorContains(c, errorOf(d.toB.Recv(c.ctx, 1, make([]byte, size))), path)
				for _, n := range []int{8, size} {
					require.ErrorContains(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, n)), int64(size-n)), path)
					require.ErrorContains(c, remote.Write(c.ctx, sdk.Bytes(make([]byte, n)), int64(size-n)), path)
				}
				require.ErrorContains(c, errorOf(remote.Word64(size-8).Add(c.ctx, 1)), path)
			}
			require.ErrorContains(c, c.collect(queue, 1)[0].Err, path)
			require.ErrorContains(c, remote.Write(c.ctx, sdk.Span{}, 0, sdk.Notify(1)), path)
			require.ErrorContains(c, back.Read(c.ctx, region.All(), 0), path)
			require.ErrorContains(c, back.Write(c.ctx, region.All(), 0), path)
			require.ErrorContains(c, d.toA.SendSpan(c.ctx, 3, region.Span(size-8, 8)), path)
			require.NoError(c, os.Truncate(path, size))
			require.ErrorContains(c, remote.Flush(c.ctx, 0, size), path, "growing it again brings no byte back")
			c.exchange(d)
		}
	})
}

// The provider meets the missing pages itself here. On tcp that may cost the connection.
func TestTruncatingAFileUnderTransfersHarmsNoProcessAndGivesNoWrongBytes(t *testing.T) {
	conform(t, func(c *trial) {
		if c.pinsFiles() {
			c.Skip("a device keeps the pages that it has pinned")
		}
		c.losesPeer = true
		for round, size := range scaled(nil, []int{3 * kib, 64, 200 * kib}, []int{64, 3 * kib, 3 * kib, 64, 200 * kib, 200 * kib}) {
			const fileSize, workers = mib, 4
			node, path := c.open(), filepath.Join(c.TempDir(), "shard")
			owner, want := c.startOwner(node, fileSize, path), noise(ownerSeed, fileSize)
			started := make(chan struct{}, workers)
			c.together(workers+1, func(i int) error {
				if i == workers {
					for range workers {
						<-started
					}
					return os.Truncate(path, 0)
				}
				at, got := fileSize-(i+1)*size, make([]byte, size)
				for n := 0; ; n++ {
					if n == 5 {
						started <- struct{}{}
					}
					var err error
					if clear(got); round%2 == 0 {
						err = owner.remote.Read(c.ctx, sdk.Bytes(got), int64(at))
					} else {
						copy(got, want[at:])
						err = owner.remote.Write(c.ctx, sdk.Bytes(got), int64(at))
					}
					if err != nil {
						return c.ctx.Err()
					}
					if err := difference(want[at:][:size], got); err != nil {
						return err
					}
				}
			})
			require.Error(c, owner.remote.Flush(c.ctx, 0, fileSize))
			require.NotZero(c, owner.Ask("cpu"), "the owner lives")
		}
	})
}
