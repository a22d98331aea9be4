package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestACancelledReceiveNeverWritesItsSliceOrTakesAMessage(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		for _, size := range []int{8, pulled} {
			buffer := make([]byte, size)
			c.refused(errorOf(d.toA.Recv(c.briefly(), 1, buffer)), context.DeadlineExceeded)
			c.refused(errorOf(d.b.Recv(c.briefly(), 1, buffer)), context.DeadlineExceeded)
			paint(buffer, canary)
			c.send(d.toB, 1, noise(1, size))
			c.untilHeld(d.b, 1)
			c.refused(errorOf(d.toA.Recv(c.cancelled(), 1, buffer)), context.Canceled)
			c.expect(d.toA, 1, noise(1, size))
			c.allAre(canary, buffer)
		}
	})
}

func TestACancelledSendIsNeverDelivered(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo(sdk.WithCredit(1, mib))
		for _, size := range []int{8, pulled} {
			payload := noise(1, size)
			c.send(d.toB, 1, payload)
			clear(payload)
			c.refused(d.toB.Send(c.briefly(), 1, payload), context.DeadlineExceeded)
			c.refused(d.toB.Send(c.cancelled(), 1, payload), context.Canceled)
			c.expect(d.toA, 1, noise(1, size))
			c.send(d.toB, 1, []byte("next"))
			c.expect(d.toA, 1, []byte("next"))
		}
	})
}

// endsOnLook is a context that ends once it has been asked so often.
type endsOnLook struct {
	context.Context
	looks int
}

func (ctx *endsOnLook) Err() error {
	if ctx.looks--; ctx.looks < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestALargeSendGivesUpItsCopyWhenItsContextEnds(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		c.refused(d.toB.Send(&endsOnLook{c.ctx, 3}, 1, make([]byte, 64*mib)), context.DeadlineExceeded)
		c.send(d.toB, 1, []byte("next"))
		c.expect(d.toA, 1, []byte("next"))
	})
}

// retryUnderDeadlines repeats call, with deadlines that grow from next to
// nothing, until one is long enough.
func (c *trial) retryUnderDeadlines(random *rand.Rand, call func(context.Context) error) (misses int, err error) {
	for limit := 20 * time.Microsecond; ; limit, misses = limit*3/2, misses+1 {
		ctx, cancel := context.WithTimeout(c.ctx, time.Duration(random.Int64N(int64(limit))))
		err := call(ctx)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || c.ctx.Err() != nil {
			return misses, err
		}
	}
}

func TestRacingCancellationsLoseAndRepeatNoMessage(t *testing.T) {
	conform(t, func(c *trial) {
		count := scaled(0, 60, 1000)
		d := c.duo(sdk.WithCredit(2, mib))
		size := func(i int) int { return []int{8, mib, 20 * kib, pulled}[i%4] }
		var misses [2]int
		c.together(2, func(role int) error {
			random, buffers := rand.New(rand.NewPCG(4, uint64(role))), [2][]byte{make([]byte, mib), make([]byte, mib)}
			guard, turn := repeated(canary, mib), 0
			copy(buffers[1], guard)
			for i := range count {
				want := numbered(i, size(i))
				missed, err := c.retryUnderDeadlines(random, func(ctx context.Context) (err error) {
					buffer, previous := buffers[turn%2], buffers[1-turn%2]
					if turn++; role == 0 {
						err = d.toB.Send(ctx, 1, buffer[:copy(buffer, want)])
					} else if message, fault := d.toA.Recv(ctx, 1, buffer); fault != nil {
						err = fault
					} else {
						err = difference(want, message.Data)
					}
					if copy(buffer, guard); difference(guard, previous) != nil {
						return errors.New("a slice was written after its call had returned")
					}
					return err
				})
				if misses[role] += missed; err != nil {
					return fmt.Errorf("message %d: %w", i, err)
				}
			}
			return nil
		})
		assert.Positive(c, misses[1], "nothing was cancelled")
		c.exchange(d)
		require.Zero(c, d.b.Stats().Held)
	})
}
