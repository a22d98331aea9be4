package sdk_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// Small operations take short cuts: runs of them in a queue, copies in a mapped window, and a receive that reads its
// packet in place. These tests put what is out of the ordinary in the middle of those.

func TestEachReceiveOfARunGetsWhatItWouldAlone(t *testing.T) {
	conform(t, func(c *trial) {
		const count, size = 40, 16
		const short, otherTag, otherQueue = 10, 20, 30
		d := c.duo()
		sink, in, other := c.alloc(d.b, count*size), c.queue(d.b, count), c.queue(d.b, 1)
		var sends, receives []sdk.Op
		for i := range count {
			tag, room := sdk.Tag(1), size
			switch i {
			case otherTag:
				tag = 2
			case short:
				room--
			}
			receives = append(receives, d.toA.RecvOp(sdk.OpID(i), tag, sink.Span(i*size, room)))
			sends = append(sends, d.toB.SendOp(sdk.OpID(i), tag, sdk.Bytes(numbered(i, size))))
		}
		sends[otherTag], sends[otherTag+1] = sends[otherTag+1], sends[otherTag]
		c.submit(in, receives[:otherQueue]...)
		c.submit(other, receives[otherQueue])
		c.submit(in, receives[otherQueue+1:]...)
		c.submit(c.queue(d.a, count), sends...)

		done := c.collect(in, count-1)
		done[otherQueue] = c.collect(other, 1)[otherQueue]
		for id, completion := range done {
			want := numbered(int(id), size)
			if id == short {
				require.ErrorAs(c, completion.Err, new(*sdk.TruncatedError))
				want = want[:size-1]
			} else {
				require.NoError(c, completion.Err)
			}
			require.Equal(c, size, completion.Message.N)
			c.same(want, completion.Message.Data, "receive %d", id)
		}
		assert.Equal(c, sdk.OpStats{Count: count, Errors: 1, Bytes: count*size - 1}, d.b.Stats().Recv)
	})
}

func TestAConversationKeepsNoOtherPeerWaiting(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		var over atomic.Bool
		converse := func(peer *sdk.Peer, opens bool) error {
			for turn, word := 0, make([]byte, 8); ; turn++ {
				var err error
				if opens == (turn%2 == 0) {
					if opens && over.Load() {
						return peer.Send(c.ctx, 1, nil)
					}
					err = peer.Send(c.ctx, 1, numbered(turn, 8))
				} else if m, failure := peer.Recv(c.ctx, 1, word); failure != nil || m.N == 0 {
					return failure
				} else if string(m.Data) != string(numbered(turn, 8)) {
					err = fmt.Errorf("turn %d brought %x", turn, m.Data)
				}
				if err != nil {
					return err
				}
			}
		}
		one := c.start(func() error { return converse(d.toB, true) })
		two := c.start(func() error { return converse(d.toA, false) })

		// Nobody on b waits for any of this, so those who converse must see to it.
		newcomer := c.connect(c.open(), d.b)
		window, remote := c.share(newcomer, 8)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte("newcomer")), 0, sdk.Notify(7)))
		c.same([]byte("newcomer"), window.Bytes())
		over.Store(true)
		require.NoError(c, one())
		require.NoError(c, two())
	})
}

func TestAReceiveLeavesAMessageThatIsNotItsOwn(t *testing.T) {
	conform(t, func(c *trial) {
		d, word := c.duo(), make([]byte, 8)
		for range 20 { // so that both nodes have left the polling to this goroutine
			c.send(d.toB, 1, numbered(0, 8))
			c.expect(d.toA, 1, numbered(0, 8))
		}
		c.send(d.toB, 2, numbered(1, 8))
		c.refused(errorOf(d.toA.Recv(c.briefly(), 1, word)), context.DeadlineExceeded)
		c.send(d.toB, 2, numbered(2, 8))
		c.send(d.toB, 2, numbered(3, 9))
		c.expect(d.toA, 2, numbered(1, 8))
		c.expect(d.toA, 2, numbered(2, 8))
		require.ErrorAs(c, errorOf(d.toA.Recv(c.ctx, 2, word)), new(*sdk.TruncatedError))
	})
}

func TestHostMemoryThatWouldWaitForAStreamIsRefusedOnEveryPath(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		source := c.holding(d.a, []byte("too soon"))
		early := source.All().AfterStream(1)
		require.NoError(c, remote.Read(c.ctx, c.alloc(d.a, 8).All(), 0)) // by now the window is mapped, where it can be
		c.refused(remote.Write(c.ctx, early, 0), sdk.ErrInvalid)
		queue := c.queue(d.a, 3)
		c.submit(queue, remote.WriteOp(0, early, 0), d.toB.SendOp(1, 1, early), d.toB.RecvOp(2, 1, early))
		for _, completion := range c.collect(queue, 3) {
			c.refused(completion.Err, sdk.ErrInvalid)
		}
		c.same(make([]byte, 8), window.Bytes())
	})
}
