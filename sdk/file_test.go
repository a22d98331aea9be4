package sdk_test

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

// pinsFiles reports whether a device holds a writable file's pages, so that a truncation takes none
// from under it. It can only where they are not on a disk.
func (c *trial) pinsFiles() bool {
	return c.provider != config.TCP && c.provider != config.SHM && c.inMemory(os.TempDir())
}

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

func TestTruncatingAFileUnderTransfersFailsThemAndCostsNeitherProcessNorPeer(t *testing.T) {
	conform(t, func(c *trial) {
		if c.pinsFiles() {
			c.Skip("a device keeps the pages that it has pinned")
		}
		for round, size := range scaled(nil, []int{3 * kib, 200 * kib, 200 * kib}, []int{64, 3 * kib, 3 * kib, 64, 200 * kib, 200 * kib}) {
			node, path := c.open(), filepath.Join(c.TempDir(), "shard")
			owner, want := c.startOwner(node, mib, path), noise(ownerSeed, mib)
			c.truncateUnder(path, func(i int) error {
				at, got := mib-(i+1)*size, make([]byte, size)
				if round%2 == 1 {
					return owner.remote.Write(c.ctx, sdk.Bytes(want[at:][:size]), int64(at))
				}
				return cmp.Or(owner.remote.Read(c.ctx, sdk.Bytes(got), int64(at)), difference(want[at:][:size], got))
			})
			require.ErrorContains(c, owner.remote.Flush(c.ctx, 0, mib), path)
			require.NoError(c, owner.peer.Err())
			require.NotZero(c, owner.Ask("cpu"), "the owner lives")
		}
	})
}

func TestTruncatingTheLocalFileOfTransfersAndMessagesFailsThemAndKeepsThePeer(t *testing.T) {
	conform(t, func(c *trial) {
		if c.pinsFiles() {
			c.Skip("a device keeps the pages that it has pinned")
		}
		const size = 256 * kib
		d, want := c.duo(), noise(1, 4*size)
		window, remote := c.share(d, len(want))
		copy(window.Bytes(), want)
		for name, transfer := range map[string]func(i int, local sdk.Span) error{
			"read": func(i int, local sdk.Span) error {
				return remote.Read(c.ctx, local, int64(i*size), sdk.ExpectCRC(sdk.Checksum(want[i*size:][:size])))
			},
			"write": func(i int, local sdk.Span) error { return remote.Write(c.ctx, local, int64(i*size)) },
			"send": func(i int, local sdk.Span) error {
				ctx, cancel := context.WithCancel(c.ctx)
				defer cancel()
				got := make([]byte, size)
				receiving := c.start(func() error { return errorOf(d.toA.Recv(ctx, sdk.Tag(i), got)) })
				if err := d.toB.SendSpan(ctx, sdk.Tag(i), local); err != nil {
					cancel()
					_ = receiving() // It failed too, or is cancelled.
					return err
				}
				return cmp.Or(receiving(), difference(want[i*size:][:size], got))
			},
		} {
			path := filepath.Join(c.TempDir(), name)
			region := c.mapFile(d.a, path, len(want))
			copy(region.Bytes(), want)
			c.truncateUnder(path, func(i int) error { return transfer(i, region.Span(i*size, size)) })
			c.exchange(d)
			c.same(want, window.Bytes())
		}
	})
}

// truncateUnder empties a file while four goroutines repeat a transfer, which must then fail and name it.
func (c *trial) truncateUnder(path string, transfer func(worker int) error) {
	c.Helper()
	const workers = 4
	started := make(chan struct{}, workers)
	c.together(workers+1, func(i int) error {
		for n := 0; i < workers; n++ {
			if n == 5 {
				started <- struct{}{}
			}
			if err := transfer(i); err != nil && n >= 5 && strings.Contains(err.Error(), path) {
				return nil
			} else if err != nil {
				return err
			}
		}
		for range workers {
			select {
			case <-started:
			case <-c.ctx.Done():
			}
		}
		return os.Truncate(path, 0)
	})
}
