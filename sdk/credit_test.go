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

// flood offers count messages with one tag to a receiver that takes none yet.
// It returns their queue, once the receiver holds all that it will.
func (c *trial) flood(d duo, tag sdk.Tag, count, size, held int) *sdk.Queue {
	c.Helper()
	queue, before := c.queue(d.a, count), d.b.Stats().Held
	for i := range count {
		c.submit(queue, d.toB.SendOp(sdk.OpID(i), tag, sdk.Bytes(numbered(i, size))))
	}
	c.untilHeld(d.b, before+held)
	assert.Equal(c, count-held, d.a.Stats().Operations, "the rest wait at the sender")
	return queue
}

func TestCreditBoundsWhatASlowReceiverHolds(t *testing.T) {
	conform(t, func(c *trial) {
		const count = 100
		for _, row := range []struct{ messages, size, held int }{{8, 8, 8}, {1000, 8 * kib, 32}} {
			d := c.duo(sdk.WithCredit(row.messages, 256*kib))
			queue := c.flood(d, 1, count, row.size, row.held)
			c.refused(d.toB.Send(c.briefly(), 1, make([]byte, row.size)), context.DeadlineExceeded)
			for i := range count {
				require.LessOrEqual(c, d.b.Stats().Held, row.held)
				require.NoError(c, expectNumber(c.ctx, d.toA, 1, i, row.size))
			}
			c.succeed(queue, count)
		}
	})
}

func TestAFloodBlocksOnlyItsOwnTagAndPeer(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const count, credit = 50, 8
		d := c.duo(sdk.WithCredit(credit, mib))
		other := c.connect(d.a, d.b)
		queue := c.flood(d, 1, count, 64, credit)

		c.exchange(other)
		for i, size := range []int{8, pulled, 8, 20 * kib} {
			send := c.start(func() error { return d.toB.Send(c.ctx, 2, numbered(i, size)) })
			message, err := d.b.RecvPooled(c.ctx, 0xf2, sdk.Mask(0xf))
			require.NoError(c, err)
			c.same(numbered(i, size), message.Data)
			require.NoError(c, send())
		}
		window, remote := c.share(d, 8)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0, sdk.Notify(1)))
		require.NoError(c, window.Wait(c.ctx, 1, 1))
		assert.EqualValues(c, 1, c.load(remote.Word64(0)))
		assert.Equal(c, credit, d.b.Stats().Held)

		for i := range count {
			require.NoError(c, expectNumber(c.ctx, d.toA, 1, i, 64))
		}
		c.succeed(queue, count)
	})
}

const senders = 64

// senderPayloads rise geometrically in size from 0 to 8 MiB, or less under -short.
func senderPayloads() [][]byte {
	payloads, largest := make([][]byte, senders), scaled[float64](512*kib, 8*mib, 8*mib)
	for i := 1; i < senders; i++ {
		payloads[i] = noise(i, int(math.Round(math.Pow(largest, float64(i)/(senders-1)))))
	}
	return payloads
}

// sendAs sends sender i's payload under its own tag: from a region if i is odd.
func (c *trial) sendAs(d duo, i int, payload []byte) error {
	if i%2 == 0 {
		return d.toB.Send(c.ctx, sdk.Tag(i), payload)
	}
	region, err := d.a.Register(payload)
	if err != nil {
		return err
	}
	defer region.Close()
	return d.toB.SendSpan(c.ctx, sdk.Tag(i), region.All())
}

// receiveFrom takes sender i's message from any peer, into a buffer meant for it alone.
func (c *trial) receiveFrom(d duo, i int, payload []byte) error {
	buffer := repeated(canary, len(payload)+1)
	message, err := d.b.Recv(c.ctx, sdk.Tag(i), buffer)
	switch {
	case err != nil:
	case message.From != d.toA || message.Tag != sdk.Tag(i) || message.N != len(payload) || buffer[len(payload)] != canary:
		err = fmt.Errorf("%d bytes came from %v with tag %d", message.N, message.From, message.Tag)
	default:
		err = difference(payload, buffer[:len(payload)])
	}
	if err != nil {
		return fmt.Errorf("sender %d: %w", i, err)
	}
	return nil
}

func TestManySendersShareOneEndpoint(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, payloads := c.duo(), senderPayloads()
		c.together(2*senders, func(role int) error {
			if i := role / 2; role%2 == 0 {
				return c.sendAs(d, i, payloads[i])
			}
			return c.receiveFrom(d, role/2, payloads[role/2])
		})
		assert.EqualValues(c, senders, d.b.Stats().Recv.Count)
	})
}

func TestManySendersReceivedInReverseWithCreditForEight(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const credit = 8
		d, payloads := c.duo(sdk.WithCredit(credit, 64*mib)), senderPayloads()
		var sends []func() error
		for i, payload := range payloads {
			sends = append(sends, c.start(func() error { return c.sendAs(d, i, payload) }))
			if i < credit {
				c.untilHeld(d.b, i+1) // the credit goes to those that are received last
			}
		}
		c.untilOperations(d.a, senders-credit)
		for i, payload := range slices.Backward(payloads) {
			require.LessOrEqual(c, d.b.Stats().Held, credit)
			require.NoError(c, c.receiveFrom(d, i, payload))
		}
		for _, send := range sends {
			require.NoError(c, send())
		}
	})
}

func TestLargeMessagesCanBeReceivedInAnyOrder(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, count := c.duo(), scaled(6, 12, 120)
		for i := range count {
			c.send(d.toB, sdk.Tag(i), numbered(i, 2*mib))
		}
		for i := count - 1; i >= 0; i-- {
			require.NoError(c, expectNumber(c.ctx, d.toA, sdk.Tag(i), i, 2*mib))
		}
	})
}

func TestCopiesOfLargeMessagesAreBoundedAndBlockOnlyTheirOwnTag(t *testing.T) {
	conform(t, func(c *trial) {
		const size, fit = 32 * mib, 8
		d, payload := c.duo(), make([]byte, size)
		for range fit {
			c.send(d.toB, 1, payload)
		}
		c.refused(d.toB.Send(c.briefly(), 1, payload), context.DeadlineExceeded)
		blocked := c.start(func() error { return d.toB.Send(c.ctx, 1, payload) })
		c.untilOperations(d.a, 1)

		passing := c.start(func() error { return d.toB.Send(c.ctx, 2, noise(1, pulled)) })
		c.expect(d.toA, 2, noise(1, pulled))
		require.NoError(c, passing())
		assert.Equal(c, 1, d.a.Stats().Operations)
		for range fit + 1 {
			require.ErrorAs(c, errorOf(d.toA.Recv(c.ctx, 1, nil)), new(*sdk.TruncatedError))
		}
		require.NoError(c, blocked())
	})
}
