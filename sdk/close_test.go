package sdk_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestMessagesSentJustBeforeShutdownArrive(t *testing.T) {
	conformAlways(t, func(c *trial) {
		count := scaled(20, 500, 5000)
		d := c.duo()
		for i := range count {
			c.send(d.toB, 1, numbered(i, 1000))
		}
		require.NoError(c, d.a.Shutdown(c.ctx))
		c.untilClosed(d.toA.Done())
		assert.ErrorIs(c, d.toA.Err(), sdk.ErrPeerLeft)
		for i := range count {
			require.NoError(c, expectNumber(c.ctx, d.toA, 1, i, 1000))
		}
		c.refused(errorOf(d.toA.Recv(c.ctx, 1, nil)), sdk.ErrPeerLost)
	})
}

func TestCloseGivesAcceptedMessagesTimeToArrive(t *testing.T) {
	conform(t, func(c *trial) {
		for _, wholeNode := range []bool{true, false} {
			d := c.duo()
			c.send(d.toB, 1, noise(1, 100*kib))
			c.send(d.toB, 1, []byte("behind it"))
			closing := c.start(map[bool]func() error{true: d.a.Close, false: d.toB.Close}[wholeNode])
			c.until("it is closing", func() bool { return errors.Is(errorOf(d.toB.Recv(c.briefly(), 2, nil)), sdk.ErrClosed) })
			c.expect(d.toA, 1, noise(1, 100*kib))
			c.expect(d.toA, 1, []byte("behind it"))
			require.NoError(c, closing())
			assert.Zero(c, d.a.Stats().Undelivered)
		}
	})
}

func TestCloseSaysWhenItLostAMessage(t *testing.T) {
	conformAlways(t, func(c *trial) {
		c.losesPeer = true
		d := c.duo()
		c.send(d.toB, 1, noise(1, 100*kib))
		require.ErrorIs(c, d.a.Close(), sdk.ErrUndelivered)
		assert.EqualValues(c, 1, d.a.Stats().Undelivered)
	})
}

func TestShutdownLetsAPeersReadsAndWritesFinish(t *testing.T) {
	conformAlways(t, func(c *trial) {
		size := scaled(20*mib, 64*mib, 512*mib)
		for _, wholeNode := range []bool{true, false} {
			d := c.duo()
			window, remote := c.share(d, size+mib)
			c.fill(window.Span(size-1, 1), canary)
			into, queue := c.alloc(d.a, size), c.queue(d.a, 2)
			c.submit(queue, remote.ReadOp(0, into.All(), 0), remote.WriteOp(1, sdk.Bytes(noise(1, mib)), int64(size), sdk.Notify(1)))
			if wholeNode {
				require.NoError(c, d.b.Shutdown(c.ctx))
			} else {
				require.NoError(c, d.toA.Shutdown(c.ctx))
			}
			c.succeed(queue, 2)
			c.allAre(canary, c.contents(into.Span(size-1, 1)))
			c.same(noise(1, mib), c.contents(window.Span(size, mib)))
			c.refused(remote.Read(c.ctx, into.Span(0, 1), 0), sdk.ErrPeerLeft)
		}
	})
}

func TestShutdownWaitsForWorkUnderWayAndRefusesMore(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 4 * mib
		for _, wholeNode := range []bool{true, false} {
			d := c.duo()
			window, remote := c.share(d, size)
			queue := c.queue(d.a, 4)
			c.send(d.toB, 1, noise(1, size))
			c.submit(queue, remote.WriteOp(0, c.holding(d.a, noise(2, size)).All(), 0), d.toB.RecvOp(1, 1, sdk.Span{}))
			shutdown := c.start(func() error {
				if wholeNode {
					return d.a.Shutdown(c.ctx)
				}
				return d.toB.Shutdown(c.ctx)
			})
			c.until("it refuses new work", func() bool { return errors.Is(remote.Read(c.ctx, sdk.Span{}, 0), sdk.ErrClosed) })
			c.refused(d.toB.Send(c.ctx, 1, nil), sdk.ErrClosed)
			c.expect(d.toA, 1, noise(1, size))
			require.NoError(c, shutdown())
			done := c.collect(queue, 2)
			require.NoError(c, done[0].Err)
			c.refused(done[1].Err, sdk.ErrClosed)
			c.same(noise(2, size), c.contents(window))
		}
	})
}

func TestShutdownSaysWhenAMessageWasNotDelivered(t *testing.T) {
	conform(t, func(c *trial) {
		c.losesPeer = true
		impatient := c.duo()
		abandoned := c.connect(c.open(), impatient.b)
		c.send(impatient.toB, 1, make([]byte, pulled))
		err := impatient.a.Shutdown(c.briefly())
		require.ErrorIs(c, err, context.DeadlineExceeded)
		require.ErrorContains(c, err, "yet to receive 1 of the large messages")
		c.refused(errorOf(impatient.a.Alloc(1)), sdk.ErrClosed)

		c.send(abandoned.toB, 1, make([]byte, pulled))
		require.NoError(c, abandoned.toA.Close())
		err = abandoned.a.Shutdown(c.ctx)
		require.ErrorIs(c, err, sdk.ErrPeerLost)
		require.ErrorIs(c, err, sdk.ErrUndelivered)
	})
}

func TestShutdownLeavesOutAPeerThatTheApplicationClosed(t *testing.T) {
	conform(t, func(c *trial) {
		c.losesPeer = true
		d := c.duo()
		c.send(d.toB, 1, make([]byte, pulled))
		closing := c.start(d.toB.Close)
		c.until("the peer refuses work", func() bool { return errors.Is(errorOf(d.toB.Recv(c.briefly(), 2, nil)), sdk.ErrClosed) })
		require.NoError(c, d.a.Shutdown(c.ctx))
		require.NoError(c, closing())
	})
}

func TestAClosedNodeRefusesEverythingAndKeepsItsRegions(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		_, remote := c.share(d, 8)
		region, listener := c.holding(d.a, noise(1, 64)), c.listen(d.a)
		c.together(3, func(int) error { return d.a.Close() })
		require.NoError(c, d.a.Shutdown(c.ctx))
		for _, err := range []error{
			d.toB.Send(c.ctx, 1, nil), errorOf(d.toB.Recv(c.ctx, 1, nil)), errorOf(d.a.Recv(c.ctx, 1, nil)),
			remote.Write(c.ctx, region.Span(0, 8), 0), errorOf(remote.Word64(0).Load(c.ctx)),
			errorOf(d.a.Alloc(1)), errorOf(d.a.Register(make([]byte, 1))), errorOf(d.a.NewPool(1, 1)), errorOf(region.Expose(0, 1, sdk.ReadOnly)),
			errorOf(d.a.Listen("127.0.0.1:0")), errorOf(listener.Accept(c.ctx)), errorOf(d.a.Dial(c.ctx, c.listen(d.b).Addr().String())),
			errorOf(d.a.NewQueue(1).Submit(c.ctx, d.toB.SendOp(0, 1, sdk.Span{}))),
		} {
			c.refused(err, sdk.ErrClosed)
		}
		assert.Empty(c, d.a.Handles())
		c.same(noise(1, 64), region.Bytes())
	})
}

func TestClosingTwiceWithWorkPendingAndThePeerGoneFailsEachWaiterOnce(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size, writes = 64 * kib, 20
		c.losesPeer = true
		node := c.open()
		o := c.startOwner(node, size, "")
		source, unread := c.alloc(node, size), c.alloc(node, pulled).All()
		window, queue := c.expose(source, sdk.ReadWrite), c.queue(node, writes)
		o.Suspend()
		for i := range writes {
			c.submit(queue, o.remote.WriteOp(sdk.OpID(i), source.All(), 0, sdk.Notify(1)))
		}
		waiters := []func() error{
			c.start(func() error { return errorOf(o.peer.Recv(c.ctx, 1, nil)) }),
			c.start(func() error { return errorOf(node.Recv(c.ctx, 1, nil)) }),
			c.start(func() error { return o.peer.SendSpan(c.ctx, 1, unread) }),
			c.start(func() error { return errorOf(window.Next(c.ctx)) }),
		}
		c.untilOperations(node, writes+3)
		o.Kill()
		require.NoError(c, node.Close())
		require.NoError(c, node.Close())

		var errs []error
		for _, completion := range c.collect(queue, writes) {
			errs = append(errs, completion.Err)
		}
		for _, wait := range waiters {
			errs = append(errs, wait())
		}
		for _, err := range errs {
			assert.True(c, errors.Is(err, sdk.ErrClosed) || errors.Is(err, sdk.ErrPeerLost), "%v", err)
		}
		c.refused(errorOf(queue.Wait(c.ctx, make([]sdk.Completion, 1))), sdk.ErrClosed)
	})
}

func TestClosedNodesLeaveNoGoroutineOrDescriptor(t *testing.T) {
	conform(t, func(c *trial) {
		cycle := func() {
			d := c.duo()
			_, remote := c.share(d, pulled)
			c.queue(d.a, 1, sdk.WithHook(func([]sdk.Completion) {}))
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(make([]byte, pulled)), 0, sdk.ComputeCRC(nil)))
			require.NoError(c, d.a.Close())
			require.NoError(c, d.b.Close())
		}
		descriptors := func() int {
			entries, err := os.ReadDir("/proc/self/fd")
			require.NoError(c, err)
			return len(entries)
		}
		goroutines := runtime.NumGoroutine()
		cycle() // a library may keep what it opens on first use
		before := descriptors()
		cycle()
		c.until("the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
		c.until("the descriptors are closed", func() bool { return descriptors() <= before })
	})
}
