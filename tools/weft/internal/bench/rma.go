package bench

import (
	"context"
	"math"
	"time"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

func (s *side) prepareRMA(ctx context.Context, ready *trial.Side) error {
	local := s.in
	if local.Ring == nil {
		local = s.out
	}
	if !s.initiator {
		return s.expose(ctx, local.region)
	}
	remote, err := s.attach(ctx)
	if err != nil {
		return err
	}
	t := &transfers{ring: local, writing: s.plan.Work == trial.Write, began: make([]time.Duration, local.Depth)}
	t.batch = newBatch(s.node, local.Depth, func(id sdk.OpID, slot int) sdk.Op {
		describe, offset := remote.ReadOp, int64(local.Offset(slot))
		if t.writing {
			describe = remote.WriteOp
		}
		switch {
		case !s.plan.CRC:
			return describe(id, local.span(slot), offset)
		case t.writing: // The stamp changes with each write, so the CRC is not known ahead.
			return describe(id, local.span(slot), offset, sdk.ComputeCRC(nil))
		}
		// A new ring holds just what the target's does.
		return describe(id, local.span(slot), offset, sdk.ExpectCRC(sdk.Checksum(local.Slot(slot))))
	})
	ready.Run = t.run
	if s.plan.CRC {
		ready.Audit = t.auditCRCs
	}
	return nil
}

func (s *side) expose(ctx context.Context, region *sdk.Region) error {
	rights := sdk.ReadOnly
	if s.plan.Work == trial.Write {
		rights = sdk.ReadWrite
	}
	window, err := region.Expose(0, region.Len(), rights)
	if err != nil {
		return err
	}
	token, err := window.Token().MarshalBinary()
	if err != nil {
		return err
	}
	return s.peer.Send(ctx, tagToken, token)
}

func (s *side) attach(ctx context.Context) (*sdk.Remote, error) {
	message, err := s.peer.RecvPooled(ctx, tagToken)
	if err != nil {
		return nil, err
	}
	defer message.Release()
	var token sdk.Token
	if err := token.UnmarshalBinary(message.Data); err != nil {
		return nil, err
	}
	return s.peer.Attach(ctx, token)
}

// transfers is the initiator of the write and read benchmarks.
type transfers struct {
	ring    ring
	writing bool
	batch   *batch
	began   []time.Duration
}

// run awaits the oldest transfer and starts its slot again. Those that ended
// together start together.
func (t *transfers) run(ctx context.Context, meter *trial.Meter) (completed uint64, err error) {
	var posted uint64
	depth := uint64(t.ring.Depth)
	for slot := 0; completed < posted || !meter.Expired; slot = t.ring.After(slot) {
		if posted >= depth {
			if err := t.finish(ctx, meter, slot); err != nil {
				return 0, err
			}
			if completed++; meter.Expired {
				continue
			}
		}
		if t.writing {
			t.ring.SetStamp(slot, posted)
		} else {
			t.ring.SetStamp(slot, math.MaxUint64) // A read that moved nothing leaves a stamp that no slot has.
		}
		t.began[slot] = meter.Begin()
		t.batch.add(slot)
		posted++
	}
	return completed, nil
}

func (t *transfers) finish(ctx context.Context, meter *trial.Meter, slot int) error {
	if err := t.batch.await(ctx, slot); err != nil {
		return err
	}
	meter.End(t.began[slot])
	if err := trial.Expect("the length of a transfer", uint64(t.batch.slots[slot].moved), uint64(t.ring.Size)); err != nil || t.writing {
		return err
	}
	return trial.Expect("the stamp of a read", t.ring.Stamp(slot), uint64(slot))
}

// auditCRCs checks the CRC of each slot's last transfer.
func (t *transfers) auditCRCs() error {
	for slot := range t.ring.Depth {
		got, want := t.batch.slots[slot].crc, sdk.Checksum(t.ring.Slot(slot))
		if err := trial.Expect("the CRC of a transfer", uint64(got), uint64(want)); err != nil {
			return err
		}
	}
	return nil
}
