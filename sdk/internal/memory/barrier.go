package memory

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

// After names work on a GPU: that before an event, or if Event is zero, all that a stream holds.
type After struct {
	Event  gpu.Event
	Stream gpu.Stream
}

// Barrier is an After whose place in its stream is fixed. It must be awaited or dropped, once.
type Barrier struct {
	card      *card
	scheduler sched.Scheduler
	event     gpu.Event
	recorded  bool
}

// The driver's own wait cannot be cancelled, so a barrier is polled: after pauses that
// add an eighth to the time that it has taken.
const (
	minBarrierPause = 10 * time.Microsecond
	maxBarrierPause = time.Millisecond
)

// Barrier fixes the work on the block's GPU that an operation waits for. Its caller holds a lease.
func (o *OnGPU) Barrier(after After) (b *Barrier, err error) {
	b = &Barrier{card: o.card, scheduler: o.GPUs.Scheduler, event: after.Event, recorded: after.Event == 0}
	if b.recorded {
		if b.event, err = o.card.Record(after.Stream); err != nil {
			return nil, err
		}
	}
	o.card.users.Add(1)
	return b, nil
}

// Await returns once the work is done, or ctx is, or refusal fails. That may be nil.
func (b *Barrier) Await(ctx context.Context, refusal func() error) error {
	defer b.Drop()
	for began := b.scheduler.Now(); ; {
		if reached, err := b.card.Reached(b.event); reached || err != nil {
			return err
		}
		if refusal != nil && refusal() != nil {
			return refusal()
		}
		if !sched.Sleep(ctx, b.scheduler, min(max((b.scheduler.Now()-began)/8, minBarrierPause), maxBarrierPause)) {
			return ctx.Err()
		}
	}
}

// Drop stands in for Await.
func (b *Barrier) Drop() {
	if b.recorded {
		b.card.Forget(b.event)
	}
	b.card.release()
}
