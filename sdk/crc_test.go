package sdk_test

import (
	"context"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func castagnoli(data []byte) sdk.CRC {
	return sdk.CRC(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func TestChecksumIsCRC32C(t *testing.T) {
	assert.EqualValues(t, 0xe3069283, sdk.Checksum([]byte("123456789")))
	assert.Zero(t, sdk.Checksum(nil))
}

func TestATransferReportsTheCRCOfItsLocalBuffer(t *testing.T) {
	conform(t, func(c *trial) {
		d, sizes := c.duo(), []int{0, 1, 4*kib + 1, 256*kib + 1, 3*mib + 5}
		_, remote := c.share(d, slices.Max(sizes))
		queue := c.queue(d.a, 1)
		for kind, span := range c.spanKinds(d.a, slices.Max(sizes)) {
			for _, size := range sizes {
				local, written, read := span(size), sdk.CRC(1), sdk.CRC(1)
				c.store(local, noise(size, size))
				want := castagnoli(noise(size, size))
				require.NoError(c, remote.Write(c.ctx, local, 0, sdk.ComputeCRC(&written)))
				c.fill(local, 0)
				require.NoError(c, remote.Read(c.ctx, local, 0, sdk.ComputeCRC(&read), sdk.ExpectCRC(want)))
				c.submit(queue, remote.ReadOp(0, local, 0, sdk.ComputeCRC(nil)))
				assert.Equal(c, []sdk.CRC{want, want, want}, []sdk.CRC{written, read, c.succeed(queue, 1)[0].CRC}, "%d %s bytes", size, kind)
			}
		}
	})
}

func TestTheCRCOfPagesCoversThemInListOrder(t *testing.T) {
	conform(t, func(c *trial) {
		cfg := c.config()
		cfg.CRCPoolThreads = 1
		d, data := c.connect(c.openWith(cfg), c.open()), noise(1, 2*mib)
		_, remote := c.share(d, len(data))
		pages := []sdk.Page{{Local: 500 * kib, Remote: 100, Len: mib + 7}, {Len: 0}, {Local: 3, Remote: 0, Len: 99}}
		want := sdk.ExpectCRC(castagnoli(slices.Concat(data[500*kib:][:mib+7], data[3:][:99])))
		require.NoError(c, remote.WritePages(c.ctx, c.holding(d.a, data).All(), pages, want))
		require.NoError(c, remote.ReadPages(c.ctx, sdk.Bytes(make([]byte, len(data))), pages, want))
	})
}

func TestAFlippedByteIsErrChecksum(t *testing.T) {
	conformAlways(t, func(c *trial) {
		size := scaled(300*kib, 2*mib+9, 9*mib)
		d, data := c.duo(), noise(1, size)
		window, remote := c.share(d, size)
		c.store(window, data)
		good := sdk.ExpectCRC(castagnoli(data))
		for _, span := range c.spanKinds(d.a, size) {
			local := span(size)
			for _, at := range []int{0, size / 2, size - 1} {
				var got sdk.CRC
				c.store(window.Span(at, 1), []byte{data[at] ^ 1})
				require.ErrorIs(c, remote.Read(c.ctx, local, 0, good, sdk.ComputeCRC(&got)), sdk.ErrChecksum)
				assert.Equal(c, castagnoli(c.contents(window)), got)
				c.store(window.Span(at, 1), data[at:][:1])
			}
			require.ErrorIs(c, remote.Write(c.ctx, local, 0, good, sdk.Notify(1)), sdk.ErrChecksum)
			c.refused(window.Wait(c.briefly(), 1, 1), context.DeadlineExceeded)
			c.store(local, data)
			require.NoError(c, remote.Write(c.ctx, local, 0, good))
			require.NoError(c, remote.Read(c.ctx, local, 0, good))
		}
	})
}
