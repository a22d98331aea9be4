package sdk_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// layers returns parts of many sizes, two in each of some windows of b's, with local memory of
// every kind. The windows hold noise.
func (c *trial) layers(d duo) (windows []*sdk.Window, parts []sdk.Part) {
	sizes := []int{0, 1, 4 * kib, 70 * kib, scaled(mib+1, 3*mib+5, 20*mib)}
	for i, size := range sizes {
		window := c.expose(c.holding(d.b, noise(i, 2*size+3)), sdk.ReadWrite)
		remote := c.attach(d.toB, window.Token())
		windows = append(windows, window)
		parts = append(parts,
			sdk.Part{Local: c.alloc(d.a, size+9).Span(9, size), Remote: remote, Offset: int64(size + 3)},
			sdk.Part{Local: sdk.Bytes(make([]byte, size)), Remote: remote})
	}
	return windows, parts
}

// bothSides returns the bytes of the parts, in order, here and in their windows.
func (c *trial) bothSides(windows []*sdk.Window, parts []sdk.Part) (local, remote []byte) {
	for i, part := range parts {
		local = append(local, c.contents(part.Local)...)
		remote = append(remote, c.contents(windows[i/2])[part.Offset:][:part.Local.Len()]...)
	}
	return local, remote
}

func TestReadPartsIsOneOperationOverManyWindowsAndRegions(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		windows, parts := c.layers(d)
		_, want := c.bothSides(windows, parts)
		queue := c.queue(d.a, 1)
		c.submit(queue, d.toB.ReadPartsOp(5, parts, sdk.ExpectCRC(sdk.Checksum(want))))
		done := c.succeed(queue, 1)[5]
		got, _ := c.bothSides(windows, parts)
		c.same(want, got)
		require.Equal(c, sdk.Completion{ID: 5, Kind: sdk.OpRead, N: len(want), CRC: sdk.Checksum(want)}, done)
		require.Equal(c, sdk.OpStats{Count: 1, Bytes: uint64(len(want))}, d.a.Stats().Read)

		require.ErrorIs(c, d.toB.ReadParts(c.ctx, parts, sdk.ExpectCRC(sdk.Checksum(want)+1)), sdk.ErrChecksum)
		require.NoError(c, d.toB.ReadParts(c.ctx, nil))
	})
}

func TestWritePartsNotifiesEachWindowOnceWhenAllHaveLanded(t *testing.T) {
	conformAlways(t, func(c *trial) {
		cfg := c.config()
		cfg.QuiesceWrites = new(false)
		d := c.connect(c.openWith(cfg), c.open())
		windows, parts := c.layers(d)
		for i, part := range parts {
			c.store(part.Local, noise(100+i, part.Local.Len()))
		}
		writing := c.start(func() error { return d.toB.WriteParts(c.ctx, parts, sdk.Notify(3)) })
		require.NoError(c, windows[0].Wait(c.ctx, 3, 1), "the window with no bytes to wait for")
		want, got := c.bothSides(windows, parts)
		c.same(want, got)
		require.NoError(c, writing())

		require.ErrorIs(c, d.toB.WriteParts(c.ctx, parts, sdk.Notify(3), sdk.ExpectCRC(sdk.Checksum(want)+1)), sdk.ErrChecksum)
		for i, window := range windows {
			if i > 0 {
				require.NoError(c, window.Wait(c.cancelled(), 3, 1))
			}
			require.ErrorIs(c, window.Wait(c.cancelled(), 3, 1), context.Canceled)
		}
	})
}

func TestOneBadPartKeepsEveryPartFromStarting(t *testing.T) {
	conform(t, func(c *trial) {
		d, stranger := c.duo(), c.duo()
		window, remote := c.share(d, 8)
		_, foreign := c.share(stranger, 8)
		_, detached := c.share(d, 8)
		detached.Detach()
		closed, one := c.alloc(d.a, 1), sdk.Bytes([]byte{1})
		span := closed.All()
		require.NoError(c, closed.Close())
		good := sdk.Part{Local: one, Remote: remote}
		for _, bad := range []struct {
			part  sdk.Part
			cause error
		}{
			{sdk.Part{Local: one, Remote: remote, Offset: 8}, sdk.ErrOutOfRange},
			{sdk.Part{Local: c.alloc(d.a, 1).Span(1, 1), Remote: remote}, sdk.ErrOutOfRange},
			{sdk.Part{Local: one, Remote: c.attach(d.toB, c.expose(c.alloc(d.b, 1), sdk.ReadOnly).Token())}, sdk.ErrReadOnly},
			{sdk.Part{Local: one}, sdk.ErrInvalid},
			{sdk.Part{Local: one, Remote: foreign}, sdk.ErrInvalid},
			{sdk.Part{Local: one, Remote: detached}, sdk.ErrClosed},
			{sdk.Part{Local: span, Remote: remote}, sdk.ErrClosed},
		} {
			err := d.toB.WriteParts(c.ctx, []sdk.Part{good, bad.part})
			c.refused(err, bad.cause)
			require.ErrorContains(c, err, "part 1")
		}
		c.refused(d.toB.WriteParts(c.ctx, slices.Repeat([]sdk.Part{good}, 1<<16+1)), sdk.ErrInvalid)
		c.refused(d.toB.ReadParts(c.ctx, []sdk.Part{good}, sdk.Notify(1)), sdk.ErrInvalid)
		c.exchange(d)
		c.allAre(0, window.Bytes())
	})
}

func TestPartsThatAreInterruptedEndOnceAndLeaveNothingBehind(t *testing.T) {
	conform(t, func(c *trial) {
		const count, size = 200, 128 * kib
		d := c.duo()
		type interruption func(cancel func(), windows []*sdk.Window, local *sdk.Region) error
		for cause, interrupt := range map[error]interruption{
			context.Canceled: func(cancel func(), _ []*sdk.Window, _ *sdk.Region) error { cancel(); return nil },
			sdk.ErrRevoked:   func(_ func(), w []*sdk.Window, _ *sdk.Region) error { return w[count-1].Revoke(c.ctx) },
			sdk.ErrClosed:    func(_ func(), _ []*sdk.Window, local *sdk.Region) error { return local.Close() },
		} {
			windows, tokens := c.windows(d.b, count, size, sdk.ReadOnly)
			local, queue := c.alloc(d.a, count*size), c.queue(d.a, 1)
			var parts []sdk.Part
			for i, remote := range c.attachAll(d.toB, tokens) {
				parts = append(parts, sdk.Part{Local: local.Span(i*size, size), Remote: remote})
			}
			ctx, cancel := context.WithCancel(c.ctx)
			require.NoError(c, errorOf(queue.Submit(ctx, d.toB.ReadPartsOp(1, parts, sdk.ComputeCRC(nil)))))
			require.NoError(c, interrupt(cancel, windows, local))
			if done := c.collect(queue, 1)[1]; done.Err != nil {
				require.ErrorIs(c, done.Err, cause)
			} else {
				require.Equal(c, sdk.Checksum(noise(count, count*size)), done.CRC)
			}
			cancel()
			require.Zero(c, queue.Pending())
			for _, part := range parts {
				part.Remote.Detach()
			}
			c.untilAttached(d.toA, 0)
		}
	})
}
