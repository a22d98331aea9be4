package sdk_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// expectNumber receives a message, which must be numbered(number, size).
func expectNumber(ctx context.Context, peer *sdk.Peer, tag sdk.Tag, number, size int) error {
	want := numbered(number, size)
	message, err := peer.Recv(ctx, tag, make([]byte, len(want)))
	if err == nil {
		err = difference(want, message.Data)
	}
	if err != nil {
		return fmt.Errorf("message %d with tag %d: %w", number, tag, err)
	}
	return nil
}

func TestMessagesOfAnySizeTellTheirSenderTagAndLength(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const slack = 9
		d, sizes := c.duo(), edgeSizes()
		sources, sinks := c.spanKinds(d.a, slices.Max(sizes)), c.spanKinds(d.b, slices.Max(sizes)+slack)
		out, in := c.queue(d.a, 1), c.queue(d.b, 1)
		for kind := range sources {
			for _, size := range sizes {
				for _, receiveFirst := range []bool{true, false} {
					data, tag, source, sink := noise(size, size), sdk.Tag(math.MaxUint64-uint64(size)), sources[kind](size), sinks[kind](size+slack)
					c.store(source, data)
					c.fill(sink, canary)
					if receiveFirst {
						c.submit(in, d.toA.RecvOp(0, tag, sink))
					}
					if c.submit(out, d.toB.SendOp(0, tag, source)); !receiveFirst {
						c.untilHeld(d.b, 1)
						c.submit(in, d.toA.RecvOp(0, tag, sink))
					}
					message := c.succeed(in, 1)[0].Message
					assert.Equal(c, size, c.succeed(out, 1)[0].N)
					require.True(c, message.From == d.toA && message.Tag == tag && message.N == size && len(c.received(message, sink)) == size,
						"%d %s bytes came as %d with tag %x", size, kind, message.N, message.Tag)
					c.same(append(data, repeated(canary, slack)...), c.contents(sink), "%d %s bytes", size, kind)
				}
			}
		}
	})
}

func TestEmptyAndNilPayloadsCompleteOnce(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		empties := []sdk.Span{{}, sdk.Bytes(nil), sdk.Bytes([]byte{}), c.alloc(d.a, 0).All(), c.alloc(d.a, 8).Span(8, 0), c.keepRegion(d.a.Register(nil)).All()}
		queue := c.queue(d.a, 4)
		for _, empty := range empties {
			c.submit(queue, d.toB.SendOp(0, 1, empty), remote.ReadOp(1, empty, 0), remote.WriteOp(2, empty, 8), remote.WriteOp(3, empty, 0, sdk.Notify(1)))
			c.succeed(queue, 4)
			c.send(d.toB, 1, empty.Bytes())
		}
		for range 2 * len(empties) {
			message, err := d.toA.Recv(c.ctx, 1, nil)
			require.NoError(c, err)
			assert.Zero(c, message.N)
		}
		require.NoError(c, window.Wait(c.ctx, 1, len(empties)))
		c.exchange(d)
		assert.Zero(c, d.b.Stats().Held)
		c.refused(errorOf(window.Next(c.briefly())), context.DeadlineExceeded)
		c.refused(errorOf(queue.Wait(c.briefly(), make([]sdk.Completion, 1))), context.DeadlineExceeded)
	})
}

func TestATruncatedMessageTellsItsLengthAndTheNextArrives(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		sends := c.queue(d.a, 2)
		for _, row := range []sdk.TruncatedError{{N: 8, Buffer: 4}, {N: 1}, {N: 40 * kib, Buffer: 9 * kib}, {N: pulled, Buffer: pulled - 1}, {N: pulled}} {
			data, buffer, region := noise(1, row.N), repeated(canary, row.N), c.holding(d.b, repeated(canary, row.N))
			for _, kind := range []struct{ source, sink, whole sdk.Span }{
				{sdk.Bytes(data), sdk.Bytes(buffer[:row.Buffer]), sdk.Bytes(buffer)},
				{c.holding(d.a, data).All(), region.Span(0, row.Buffer), region.All()},
			} {
				c.submit(sends, d.toB.SendOp(0, 1, kind.source), d.toB.SendOp(1, 1, sdk.Bytes([]byte("next"))))
				message, err := d.toA.RecvSpan(c.ctx, 1, kind.sink)
				var truncated *sdk.TruncatedError
				require.ErrorAs(c, err, &truncated)
				assert.Equal(c, row, *truncated)
				assert.Equal(c, row.N, message.N)
				c.same(data[:row.Buffer], c.received(message, kind.sink))
				c.allAre(canary, c.contents(kind.whole)[row.Buffer:])
				c.expect(d.toA, 1, []byte("next"))
				c.succeed(sends, 2)
			}
		}
	})
}

func TestAMaskTakesTheOldestMessageThatAgreesInItsBits(t *testing.T) {
	conform(t, func(c *trial) {
		const top = 1 << 63
		d := c.duo()
		tags := []sdk.Tag{0x1a, 0x2a, top | 0x2b, 0x2b, 0x1b, 0}
		for _, tag := range tags {
			c.send(d.toB, tag, nil)
		}
		c.untilHeld(d.b, len(tags))
		c.refused(errorOf(d.toA.Recv(c.briefly(), 0x30, nil, sdk.Mask(0xf0))), context.DeadlineExceeded)
		for _, row := range []struct{ tag, mask, want sdk.Tag }{
			{0x2b, math.MaxUint64, 0x2b}, {0x2f, 0xf0, 0x2a}, {0, math.MaxUint64, 0}, {top, top, top | 0x2b}, {0xfb, 0x0f, 0x1b}, {0x77, 0, 0x1a},
		} {
			message, err := d.toA.Recv(c.ctx, row.tag, nil, sdk.Mask(row.mask))
			require.NoError(c, err)
			assert.Equal(c, row.want, message.Tag)
		}
	})
}

func TestAMessageGoesToTheOldestReceiveThatMatches(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		queue := c.queue(d.b, 8)
		buffer := func() sdk.Span { return sdk.Bytes(make([]byte, 8)) }
		c.submit(queue, d.b.RecvOp(0, 0, buffer(), sdk.Mask(0)), d.toA.RecvOp(1, 5, buffer()), d.b.RecvOp(2, 5, buffer()), d.toA.RecvOp(3, 1, buffer(), sdk.Mask(1)))
		for i := range 4 {
			c.send(d.toB, 5, numbered(i, 8))
		}
		for id, completion := range c.succeed(queue, 4) {
			c.same(numbered(int(id), 8), completion.Message.Data)
		}
	})
}

func TestAReceiveFromAnyPeerNamesTheSender(t *testing.T) {
	conform(t, func(c *trial) {
		first := c.duo()
		second, private := c.connect(c.open(), first.b), c.connect(first.a, first.b, sdk.WithPrivateMessages())
		c.send(private.toB, 1, []byte("private"))
		c.untilHeld(first.b, 1)
		sink := c.alloc(first.b, pulled)
		for i, d := range []duo{first, second, second, first} {
			data := noise(i, []int{8, pulled}[i/2])
			c.send(d.toB, 1, data)
			message, err := d.b.RecvSpan(c.ctx, 1, sink.All())
			require.NoError(c, err)
			assert.True(c, message.From == d.toA)
			c.same(data, c.received(message, sink))
		}
		c.refused(errorOf(first.toA.Recv(c.briefly(), 1, nil)), context.DeadlineExceeded)
		c.expect(private.toA, 1, []byte("private"))

		fromAny := c.start(func() error { return errorOf(first.b.Recv(c.ctx, 2, nil)) })
		fromFirst := c.start(func() error { return errorOf(first.toA.Recv(c.ctx, 2, nil)) })
		c.untilOperations(first.b, 2)
		require.NoError(c, first.toB.Close())
		c.refused(fromFirst(), sdk.ErrPeerLost)
		c.send(second.toB, 2, nil)
		require.NoError(c, fromAny(), "it outlasts a lost peer")
	})
}

func TestAPooledMessageIsTheReceiversUntilReleased(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo(sdk.WithPooledLimit(mib))
		receive := func(seed, size int) sdk.Message {
			c.send(d.toB, 1, noise(seed, size))
			message, err := d.toA.RecvPooled(c.ctx, 1)
			require.NoError(c, err)
			return message
		}
		for _, size := range []int{0, 1, 200, 20 * kib, pulled, mib} {
			released := receive(0, size)
			c.same(noise(0, size), released.Data)
			released.Release()
			kept := receive(1, size)
			released.Release() // must not free what is now kept's
			next := receive(2, size)
			c.same(noise(1, size), kept.Data)
			c.same(noise(2, size), next.Data)
		}
		c.send(d.toB, 1, make([]byte, mib+1))
		var truncated *sdk.TruncatedError
		require.ErrorAs(c, errorOf(d.b.RecvPooled(c.ctx, 1)), &truncated)
		assert.Equal(c, sdk.TruncatedError{N: mib + 1, Buffer: mib}, *truncated)
		c.exchange(d)
	})
}

func TestMessagesOfOneTagKeepTheirOrderInBothDirections(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const tags = 3
		count := scaled(30, 300, 5000)
		d := c.duo()
		size := func(i int) int { return []int{8, 3 * kib, 8, 8, 20 * kib, 8, 8, 200, 8, 8, 8, 8, pulled}[i%13] }
		c.together(4*tags, func(role int) (err error) {
			peer, tag := []*sdk.Peer{d.toA, d.toB}[role%2], sdk.Tag(role/4)
			for i := 0; i < count && err == nil; i++ {
				if role%4 < 2 {
					err = peer.Send(c.ctx, tag, numbered(i, size(i)))
				} else {
					err = expectNumber(c.ctx, peer, tag, i, size(i))
				}
			}
			return err
		})
	})
}

func TestALargeMessageBetweenRegionsIsNotCopied(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 2 * mib
		d := c.duo()
		source, sink := c.alloc(d.a, size), c.alloc(d.b, size)
		before := d.b.Stats().RegisteredBytes
		send := c.start(func() error { return d.toB.SendSpan(c.ctx, 1, source.All()) })
		c.untilHeld(d.b, 1)
		assert.Equal(c, 1, d.a.Stats().Operations, "it waits for the receiver")
		copy(source.Bytes(), noise(1, size)) // a copy made at the send would miss this
		message, err := d.toA.RecvSpan(c.ctx, 1, sink.All())
		require.NoError(c, err)
		require.NoError(c, send())
		c.aliases(sink.Bytes(), message.Data)
		c.same(noise(1, size), message.Data)
		assert.Less(c, d.b.Stats().RegisteredBytes-before, int64(256*kib), "the receiver staged it")
	})
}
