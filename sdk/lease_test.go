package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// doomedRegion is one that a test closes in mid-transfer. In odd rounds it is from
// Alloc, so a late access is a crash or an error. In even ones, reuse paints the
// memory and returns a way to look at it, so that a late access shows in the bytes.
func (c *trial) doomedRegion(node *sdk.Node, size, round int) (region *sdk.Region, reuse func() (look func() []byte)) {
	if round%2 == 1 {
		return c.alloc(node, size), func() func() []byte { return func() []byte { return nil } }
	}
	paint := repeated(canary, size)
	if c.placeOf(node) == onGPU {
		region = c.holding(node, make([]byte, size))
		p := region.All().DevicePointer()
		return region, func() func() []byte {
			c.gpu.storeGPU(p, paint)
			return func() []byte { return c.gpu.loadGPU(p, size) }
		}
	}
	memory := c.mmap(size)
	return c.keepRegion(node.Register(memory)), func() func() []byte { copy(memory, paint); return func() []byte { return memory } }
}

// stream repeats transfer on several goroutines until it fails. It returns once
// they are under way, and the result waits for their errors.
func (c *trial) stream(transfer func() error) (wait func() []error) {
	const streams = 4
	var waits []func() error
	moving := make(chan struct{}, streams)
	for range streams {
		waits = append(waits, c.start(func() error {
			err := transfer()
			for moving <- struct{}{}; err == nil; {
				err = transfer()
			}
			return err
		}))
	}
	<-moving
	return func() (errs []error) {
		for _, wait := range waits {
			errs = append(errs, wait())
		}
		return errs
	}
}

func (c *trial) allFailWith(cause error, errs []error) {
	c.Helper()
	for _, err := range errs {
		require.ErrorIs(c, err, cause)
	}
}

func midTransferSize() int { return scaled(300*kib, 3*mib, 8*mib) }

func TestClosingALocalRegionMidTransferFreesItSafely(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, size := c.duo(), midTransferSize()
		window, remote := c.share(d, size)
		drain := func() { require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, size)), 0)) }
		for round := range scaled(2, 4, 20) {
			sink, reuse := c.doomedRegion(d.a, size, round)
			wait := c.stream(func() error { return remote.Read(c.ctx, sink.All(), 0) })
			require.NoError(c, sink.Close())
			reused := reuse()
			c.allFailWith(sdk.ErrClosed, wait())
			drain()
			c.allAre(canary, reused(), "a read landed after Close")

			source, reuse := c.doomedRegion(d.a, size, round)
			wait = c.stream(func() error { return remote.Write(c.ctx, source.All(), 0) })
			require.NoError(c, source.Close())
			reuse()
			c.allFailWith(sdk.ErrClosed, wait())
			drain()
			c.allAre(0, c.contents(window), "a write took bytes after Close")
		}
	})
}

func TestClosingATargetRegionMidTransferFreesItSafely(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, size := c.duo(), midTransferSize()
		source, sink := c.alloc(d.a, size), c.alloc(d.a, size)
		for round := range scaled(2, 4, 20) {
			target, reuse := c.doomedRegion(d.b, size, round)
			remote := c.attach(d.toB, c.expose(target, sdk.ReadWrite).Token())
			writes := c.stream(func() error { return remote.Write(c.ctx, source.All(), 0) })
			reads := c.stream(func() error { return remote.Read(c.ctx, sink.All(), 0) })
			require.NoError(c, target.Close())
			reused := reuse()
			c.allFailWith(sdk.ErrRevoked, append(writes(), reads()...))
			c.exchange(d)
			require.NoError(c, sink.Settle(c.ctx))
			c.allAre(canary, reused(), "a write landed after Close")
			c.allAre(0, c.contents(sink), "a read took bytes after Close")
		}
	})
}

func TestClosingARegionWithdrawsItsUnreadMessage(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		source := c.alloc(d.a, pulled)
		send := c.start(func() error { return d.toB.SendSpan(c.ctx, 1, source.All()) })
		c.untilHeld(d.b, 1)
		require.NoError(c, source.Close())
		require.ErrorIs(c, send(), sdk.ErrClosed)
		c.send(d.toB, 1, []byte("next"))
		c.expect(d.toA, 1, []byte("next"))
	})
}

// endsInMidCopy ends at the third look. A transfer takes two before it starts, and one after each stretch that it copies.
type endsInMidCopy struct {
	context.Context
	cancel context.CancelFunc
	looks  atomic.Int32
}

func (e *endsInMidCopy) Err() error {
	if e.looks.Add(1) == 3 {
		e.cancel()
	}
	return e.Context.Err()
}

// interrupt cancels a transfer once the fabric has some of it, and reports
// whether that came before its end.
func (c *trial) interrupt(node *sdk.Node, transfer func(context.Context) error) bool {
	c.Helper()
	if strings.HasPrefix(node.Devices()[0].Name, "rxe") {
		c.Skip("Soft-RoCE moves the bytes while they are posted, so no cancellation comes in between")
	}
	ctx, cancel := context.WithCancel(c.ctx)
	given := ctx
	if c.provider == config.SHM && c.gpu == nil { // a copy is no post, and so is never in flight
		given = &endsInMidCopy{Context: ctx, cancel: cancel}
	}
	wait := c.start(func() error { defer cancel(); return transfer(given) })
	c.until("it is in flight", func() bool {
		stats := node.Stats() // a write that the owner serves is no post either
		return ctx.Err() != nil || stats.Devices[0].InFlight > 0 || (efaemu.LacksRDMAWrite() || c.gpu != nil) && stats.Operations > 0
	})
	cancel()
	if err := wait(); err != nil {
		require.ErrorIs(c, err, context.Canceled)
		return true
	}
	return false
}

func TestACancelledTransferLetsGoOfItsMemory(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 8 * mib
		d := c.duo()
		window, remote := c.share(d, size)
		region, plain := c.alloc(d.a, size), c.mmap(size)
		for _, local := range []sdk.Span{region.All(), sdk.Bytes(plain)} {
			settleAndReuse := func() {
				require.NoError(c, region.Settle(c.ctx)) // which says nothing of the plain bytes
				c.fill(local, canary)
				require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, size)), 0))
			}
			// A round counts only if the cancellation won the race.
			for cancelled := 0; cancelled < scaled(0, 1, 10); {
				read := c.interrupt(d.a, func(ctx context.Context) error { return remote.Read(ctx, local, 0) })
				settleAndReuse()
				c.allAre(canary, c.contents(local), "a read landed after its end")

				c.fill(local, 0)
				write := c.interrupt(d.a, func(ctx context.Context) error { return remote.Write(ctx, local, 0) })
				settleAndReuse()
				require.Negative(c, bytes.IndexByte(c.contents(window), canary), "a write took bytes after its end")
				if read && write {
					cancelled++
				}
			}
		}
	})
}

func TestAWriteAfterACancelledOneIsNeverOvertaken(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 8 * mib
		d := c.duo()
		window, remote := c.share(d, size)
		stale := c.holding(d.a, repeated(1, size))
		for cancelled := 0; cancelled < scaled(0, 2, 20); {
			var result error
			c.fill(window, 0)
			if c.interrupt(d.a, func(ctx context.Context) error { result = remote.Write(ctx, stale.All(), 0); return result }) {
				cancelled++
			}
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(repeated(2, size/2)), size/2))
			require.NoError(c, stale.Settle(c.ctx))
			c.allAre(2, c.contents(window)[size/2:])
			if result != nil && bytes.IndexByte(c.contents(window), 1) >= 0 {
				assert.True(c, errors.Is(result, sdk.ErrOutcomeUnknown), "it took effect, and said that it never started: %v", result)
			}
		}
	})
}
