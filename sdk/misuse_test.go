package sdk_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestAClosedRegionHandsOutNoMemory(t *testing.T) {
	conform(t, func(c *trial) {
		node := c.open()
		pool, err := node.NewPool(64, 1)
		require.NoError(c, err)
		c.resources = append(c.resources, pool)
		for _, region := range []*sdk.Region{c.alloc(node, 64), c.keepRegion(pool.Get(c.ctx))} {
			window, span := c.expose(region, sdk.ReadOnly), region.Span(8, 8)
			require.Len(c, window.Bytes(), window.Len())
			require.NoError(c, region.Close())
			assert.Nil(c, region.Bytes())
			assert.Nil(c, window.Bytes())
			assert.Nil(c, span.Bytes())
		}
	})
}

func TestTheBytesOfASpanOutOfRangePanicAsASliceWould(t *testing.T) {
	conform(t, func(c *trial) {
		span := c.alloc(c.open(), 64).Span(32, 64)
		assert.PanicsWithError(c, "span: out of range: 64 bytes at offset 32 of a region of 64", func() { span.Bytes() })
	})
}

func TestOptionsThatContradictEachOtherAreRefused(t *testing.T) {
	conform(t, func(c *trial) {
		window, remote := c.share(c.duo(), 1)
		one := []byte{1}
		var a, b sdk.CRC
		for _, options := range [][]sdk.TransferOption{
			{sdk.Notify(1), sdk.Notify(2)},
			{sdk.ExpectCRC(0), sdk.ExpectCRC(sdk.Checksum(one))},
			{sdk.ComputeCRC(&a), sdk.ComputeCRC(&b)},
		} {
			c.refused(remote.Write(c.ctx, sdk.Bytes(one), 0, options...), sdk.ErrInvalid)
		}
		c.allAre(0, window.Bytes())
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(one), 0, sdk.TransferOption{}, sdk.ComputeCRC(&a), sdk.ExpectCRC(sdk.Checksum(one))))
		assert.Equal(c, sdk.Checksum(one), a)
	})
}

func TestNilOptionsDoNothing(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.connect(c.open(nil), c.open(), nil)
		queue := c.queue(d.a, 1, nil)
		c.submit(queue, d.toB.SendOp(1, 1, sdk.Span{}))
		c.succeed(queue, 1)
		c.expect(d.toA, 1, nil)
	})
}

func TestZeroValuesAndTheWrongFormOfATokenSayWhatIsWrong(t *testing.T) {
	conform(t, func(c *trial) {
		node := c.open()
		window := c.expose(c.alloc(node, 8), sdk.ReadOnly)
		text, err := window.Token().MarshalText()
		require.NoError(c, err)
		queue := c.queue(node, 1)
		c.submit(queue, sdk.Op{})
		for want, err := range map[string]error{
			"the zero Word":          errorOf(sdk.Word[uint64]{}.Load(c.ctx)),
			"the zero Op":            c.collect(queue, 1)[0].Err,
			"the address is empty":   errorOf(node.AddPeer(c.ctx, sdk.Address{})),
			"MarshalText gives that": errorOf(sdk.ParseToken(window.Token().String())),
			"with UnmarshalText":     new(sdk.Token).UnmarshalBinary(text),
		} {
			require.ErrorIs(c, err, sdk.ErrInvalid)
			require.ErrorContains(c, err, want)
		}
		assert.Equal(c, sdk.AtomicUnavailable, sdk.Word[uint32]{}.Method(sdk.AtomicAdd))
	})
}

func TestNobodyWaitsForANoticeOnAReadOnlyWindow(t *testing.T) {
	conform(t, func(c *trial) {
		window := c.expose(c.alloc(c.open(), 8), sdk.ReadOnly)
		c.refused(window.Wait(c.ctx, 1, 1), sdk.ErrReadOnly)
		c.refused(errorOf(window.Next(c.ctx)), sdk.ErrReadOnly)
	})
}
