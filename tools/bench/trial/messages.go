package trial

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Pipe moves the slots of a side's rings as messages, one call at a time.
type Pipe interface {
	// Send sends a slot of the out ring, which is free again when it returns.
	// last says that the other side must get it without another Send to push it out.
	Send(ctx context.Context, slot int, last bool) error
	// Recv receives into a slot of the in ring, and returns the message's length.
	Recv(ctx context.Context, slot int) (int, error)
}

// senderShift puts a sender's number above its sequence number in a stamp.
const senderShift = 48

// Converse returns the Run of a side that does PingPong, Idle, Rate or Stream through a pipe.
func Converse(plan Plan, initiator bool, pipe Pipe, in, out *Ring) func(context.Context, *Meter) (uint64, error) {
	c := &conversation{plan, pipe, in, out}
	switch {
	case plan.roundTrips() && initiator:
		return c.ping
	case plan.roundTrips():
		return c.pong
	case initiator:
		return c.flood
	}
	return c.drain
}

type conversation struct {
	plan    Plan
	pipe    Pipe
	in, out *Ring
}

func (c *conversation) send(ctx context.Context, slot int, stamp uint64, last bool) error {
	c.out.SetStamp(slot, stamp)
	return c.pipe.Send(ctx, slot, last)
}

func (c *conversation) receive(ctx context.Context, slot int) (stamp uint64, err error) {
	n, err := c.pipe.Recv(ctx, slot)
	if err != nil {
		return 0, err
	}
	return c.in.Stamp(slot), Expect("the length of a message", uint64(n), uint64(c.in.Size))
}

func (c *conversation) ping(ctx context.Context, meter *Meter) (uint64, error) {
	pause := min(c.plan.Pause, meter.duration)
	if c.plan.Work == Idle {
		pause = meter.duration
	}
	for trips := uint64(0); ; trips++ {
		if pause > 0 {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		began, stamp := meter.Begin(), trips
		if meter.Expired {
			stamp |= Last
		}
		if err := c.send(ctx, 0, stamp, true); err != nil {
			return 0, err
		}
		reply, err := c.receive(ctx, 0)
		if err != nil {
			return 0, err
		}
		meter.End(began)
		if err := Expect("the stamp of a reply", reply, stamp); err != nil || meter.Expired {
			return 2 * (trips + 1), err
		}
	}
}

func (c *conversation) pong(ctx context.Context, _ *Meter) (uint64, error) {
	for trips := uint64(0); ; trips++ {
		stamp, err := c.receive(ctx, 0)
		if err != nil {
			return 0, err
		}
		if err := Expect("the stamp of a message", stamp&^Last, trips); err != nil {
			return 0, err
		}
		if err := c.send(ctx, 0, stamp, true); err != nil || stamp&Last != 0 {
			return 2 * (trips + 1), err
		}
	}
}

// flood sends as fast as the pipe's own flow control lets it, and ends when the
// receiver says how many came. Only the first sender's latencies are sampled.
func (c *conversation) flood(ctx context.Context, meter *Meter) (uint64, error) {
	sending, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		stop    atomic.Bool
		sent    atomic.Uint64
		senders sync.WaitGroup
	)
	defer time.AfterFunc(meter.duration, func() { stop.Store(true) }).Stop()
	for sender := range max(c.plan.Senders, 1) {
		senders.Go(func() {
			count, err := c.pour(sending, meter, sender, &stop)
			if sent.Add(count); err != nil {
				cancel(err)
			}
		})
	}
	senders.Wait()
	if err := context.Cause(sending); err != nil {
		return 0, err
	}
	received, err := c.receive(ctx, 0)
	if err != nil {
		return 0, err
	}
	return received, Expect("the count of messages received", received, sent.Load())
}

func (c *conversation) pour(ctx context.Context, meter *Meter, sender int, stop *atomic.Bool) (sent uint64, err error) {
	senders := max(c.plan.Senders, 1)
	least := uint64((c.plan.Depth + senders - 1) / senders) // so that every receiving slot is used
	for slot, last := sender, false; !last && err == nil; sent++ {
		var began time.Duration
		if sender == 0 {
			if began = meter.Begin(); meter.Expired {
				stop.Store(true) // The timer is late when no core is free.
			}
		}
		stamp := uint64(sender)<<senderShift | sent
		if last = stop.Load() && sent+1 >= least; last {
			stamp |= Last
		}
		err = c.send(ctx, slot, stamp, last)
		meter.End(began)
		if slot += senders; slot >= c.out.Depth {
			slot = sender
		}
	}
	return sent, err
}

func (c *conversation) drain(ctx context.Context, _ *Meter) (received uint64, err error) {
	next := make([]uint64, max(c.plan.Senders, 1))
	for slot, active := 0, len(next); active > 0; slot = c.in.After(slot) {
		stamp, err := c.receive(ctx, slot)
		if err != nil {
			return 0, err
		}
		sender := stamp &^ Last >> senderShift
		if sender >= uint64(len(next)) {
			return 0, wrong("the sender of a message", sender, uint64(len(next)-1))
		}
		if err := Expect("the stamp of a message", stamp&(1<<senderShift-1), next[sender]); err != nil {
			return 0, err
		}
		next[sender]++
		received++
		if stamp&Last != 0 {
			active--
		}
	}
	return received, c.send(ctx, 0, received, true)
}
