package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// queued is either side of the rate benchmark, through a queue. As in the C
// program, the sender stays within one window and the receiver acknowledges each
// half of it, so a message always finds a posted receive.
type queued struct {
	*side
	// The batch's first slots are the receives, which stay posted from run to run. The sends follow.
	batch *batch
	next  int // the oldest receive
	began []time.Duration
}

func (s *side) prepareQueued(ctx context.Context, ready *trial.Side) error {
	q := &queued{side: s, began: make([]time.Duration, s.out.Depth)}
	q.batch = newBatch(s.node, s.in.Depth+s.out.Depth, func(id sdk.OpID, slot int) sdk.Op {
		if slot < s.in.Depth {
			return s.peer.RecvOp(id, tagData, s.in.span(slot))
		}
		return s.peer.SendOp(id, tagData, s.out.span(slot-s.in.Depth))
	})
	for slot := range s.in.Depth {
		q.batch.add(slot)
	}
	if ready.Run = q.drain; s.initiator {
		ready.Run = q.stream
	}
	return q.batch.submit(ctx)
}

// receive waits for the next message, returns its stamp, and adds its receive again.
func (q *queued) receive(ctx context.Context) (stamp uint64, err error) {
	slot := q.next
	if err := q.batch.await(ctx, slot); err != nil {
		return 0, err
	}
	q.next = q.in.After(slot)
	q.batch.add(slot)
	return q.in.Stamp(slot), trial.Expect("the length of a message", uint64(q.batch.slots[slot].moved), uint64(q.in.Size))
}

func (q *queued) send(ctx context.Context, slot int, stamp uint64) error {
	if err := q.batch.await(ctx, q.in.Depth+slot); err != nil {
		return err
	}
	q.out.SetStamp(slot, stamp)
	q.batch.add(q.in.Depth + slot)
	return nil
}

func (q *queued) stream(ctx context.Context, meter *trial.Meter) (sent uint64, err error) {
	var acknowledged uint64
	depth, slot, oldest := uint64(q.out.Depth), 0, 0
	for last := false; !last || acknowledged < sent; {
		if !last && sent-acknowledged < depth {
			q.began[slot] = meter.Begin()
			stamp := sent
			if last = meter.Expired && sent+1 >= depth; last {
				stamp |= trial.Last
			}
			if err := q.send(ctx, slot, stamp); err != nil {
				return 0, err
			}
			sent, slot = sent+1, q.out.After(slot)
			continue
		}
		count, err := q.receive(ctx)
		if err != nil {
			return 0, err
		}
		if count <= acknowledged || count > sent {
			return 0, fmt.Errorf("%w: %d messages are acknowledged, after %d of %d", trial.ErrWrongData, count, acknowledged, sent)
		}
		for ; acknowledged < count; acknowledged++ {
			meter.End(q.began[oldest])
			oldest = q.out.After(oldest)
		}
	}
	return sent, q.batch.submit(ctx)
}

func (q *queued) drain(ctx context.Context, _ *trial.Meter) (received uint64, err error) {
	var acknowledged uint64
	half := uint64(q.in.Depth+1) / 2
	for last := false; !last; {
		stamp, err := q.receive(ctx)
		if err != nil {
			return 0, err
		}
		if err := trial.Expect("the stamp of a message", stamp&^trial.Last, received); err != nil {
			return 0, err
		}
		received++
		if last = stamp&trial.Last != 0; !last && received-acknowledged < half {
			continue
		}
		acknowledged = received
		if err := q.send(ctx, 0, acknowledged); err != nil {
			return 0, err
		}
		if err := q.batch.submit(ctx); err != nil {
			return 0, err
		}
	}
	return received, nil
}
