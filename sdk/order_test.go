package sdk_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestASmallMessageDoesNotOvertakeALargeOneWhoseReceiveIsCancelled(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, large := c.duo(), noise(1, scaled(4*mib, 48*mib, 128*mib))
		c.send(d.toB, 1, large)
		c.send(d.toB, 1, []byte("second"))
		c.untilHeld(d.b, 2)
		queue := c.queue(d.b, 2)
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		first, second := c.alloc(d.b, len(large)), c.alloc(d.b, len(large))
		require.NoError(c, errorOf(queue.Submit(ctx, d.toA.RecvOp(1, 1, first.All()))))
		c.submit(queue, d.toA.RecvOp(2, 1, second.All()))
		cancel()

		done := c.collect(queue, 2)
		require.NoError(c, done[2].Err)
		if done[1].Err == nil { // it was too late to cancel
			c.same(large, c.received(done[1].Message, first))
			c.same([]byte("second"), c.received(done[2].Message, second))
			return
		}
		require.ErrorIs(c, done[1].Err, context.Canceled)
		c.same(large, c.received(done[2].Message, second))
		c.expect(d.toA, 1, []byte("second"))
	})
}

// Receives of every kind are posted in batches, and some are cancelled while their messages land.
func TestTheReceivesThatSucceedGetMessagesInOrderWhicheverAreCancelled(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const batch, most = 8, mib
		count, random := scaled(24, 120, 3000), rand.New(rand.NewPCG(7, 7))
		size := func(i int) int { return []int{most, 8, pulled, 8, 5 * kib, most / 2, 8}[i%7] }
		d := c.duo()
		sending := c.start(func() (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = d.toB.Send(c.ctx, sdk.Tag(i%2), numbered(i, size(i)))
			}
			return err
		})
		queue, region, plain := c.queue(d.b, batch), c.alloc(d.b, batch*most), make([]byte, batch*most)
		for next := 0; next < count; {
			posted := min(batch, count-next)
			cancels, spans := make([]func(), posted), make([]sdk.Span, posted)
			for i := range posted {
				span := []sdk.Span{region.Span(i*most, most), sdk.Bytes(plain[i*most:][:most])}[random.IntN(2)]
				op := []sdk.Op{d.toA.RecvOp(sdk.OpID(i), 0, span, sdk.Mask(0)), d.b.RecvOp(sdk.OpID(i), 0, span, sdk.Mask(^sdk.Tag(1)))}[random.IntN(2)]
				ctx, cancel := context.WithCancel(c.ctx)
				cancels[i], spans[i] = cancel, span
				require.NoError(c, errorOf(queue.Submit(ctx, op)))
			}
			for range 3 {
				cancels[random.IntN(posted)]()
			}
			done := c.collect(queue, posted)
			for i := range posted {
				cancels[i]()
				if got := done[sdk.OpID(i)]; got.Err != nil {
					require.ErrorIs(c, got.Err, context.Canceled)
				} else {
					data := c.received(got.Message, spans[i])
					require.EqualValues(c, next, binary.LittleEndian.Uint64(data))
					c.same(numbered(next, size(next)), data)
					next++
				}
			}
		}
		require.NoError(c, sending())
		require.Equal(c, uint64(count), d.b.Stats().Recv.Count-d.b.Stats().Recv.Errors)
	})
}

func TestAReceiveFromAnyPeerKeepsItsPlaceWhenItsSenderLeaves(t *testing.T) {
	conform(t, func(c *trial) {
		c.losesPeer = true
		node, size := c.open(), 48*mib
		leaver, other := c.connect(c.open(), node), c.connect(c.open(), node)
		c.send(leaver.toB, 1, make([]byte, size))
		c.untilHeld(node, 1)
		queue := c.queue(node, 2)
		c.submit(queue, node.RecvOp(1, 1, sdk.Bytes(make([]byte, size))), node.RecvOp(2, 1, sdk.Bytes(make([]byte, size))))
		require.NoError(c, leaver.toA.Close())
		c.send(other.toB, 1, []byte("one"))
		c.send(other.toB, 1, []byte("two"))

		done := c.succeed(queue, 2)
		want := []string{"one", "two"}
		if done[1].N == size { // it landed before the peer was closed
			want = want[:1]
		} else {
			require.Equal(c, want[0], string(done[1].Message.Data))
		}
		require.Equal(c, want[len(want)-1], string(done[2].Message.Data))
		_ = leaver.toB.Close()
	})
}

// The second receive is posted and the others wait in line, behind it and ahead of it.
func TestReceivesFromOnePeerAndFromAnyAreMetOldestFirst(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		queue, got := c.queue(d.b, 5), make([]byte, 5)
		from := func(id sdk.OpID, tag sdk.Tag) sdk.Op { return d.toA.RecvOp(id, tag, sdk.Bytes(got[id:id+1])) }
		c.submit(queue, from(0, 1), d.b.RecvOp(1, 1, sdk.Bytes(got[1:2])), from(2, 1), from(3, 1), from(4, 2))
		for i, tag := range []sdk.Tag{1, 1, 1, 2, 1} {
			c.send(d.toB, tag, []byte{byte(i)})
		}
		c.succeed(queue, 5)
		require.Equal(c, []byte{0, 1, 2, 4, 3}, got)
	})
}
