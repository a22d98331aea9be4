package bench

import (
	"context"
	"math"
	"math/rand/v2"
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
	if s.plan.Work == trial.FetchAdd {
		word := remote.Word64(0)
		if ready.Run = (additions{word}).run; s.plan.Depth > 1 {
			ready.Run = queuedAdditions{newBatch(s.node, s.plan.Depth, func(id sdk.OpID, _ int) sdk.Op { return word.AddOp(id, 1) })}.run
		}
		return nil
	}
	t := &transfers{ring: local, writing: s.plan.Work == trial.Write, stamped: !s.plan.OnePlace, began: make([]time.Duration, s.plan.Depth)}
	t.batch = newBatch(s.node, s.plan.Depth, func(id sdk.OpID, slot int) sdk.Op {
		slot %= local.Depth
		var option sdk.TransferOption
		if s.plan.CRC && t.writing { // The stamp changes with each write, so the CRC is not known ahead.
			option = sdk.ComputeCRC(nil)
		} else if s.plan.CRC { // A new ring holds just what the target's does.
			option = sdk.ExpectCRC(sdk.Checksum(local.Slot(slot)))
		}
		switch span, offset := local.span(slot), int64(local.Offset(slot)); {
		case s.plan.Page > 0 && t.writing:
			return remote.WritePagesOp(id, span, scatter(s.plan, offset), option)
		case s.plan.Page > 0:
			return remote.ReadPagesOp(id, span, scatter(s.plan, offset), option)
		case t.writing:
			return remote.WriteOp(id, span, offset, option)
		default:
			return remote.ReadOp(id, span, offset, option)
		}
	})
	ready.Run = t.run
	if s.plan.CRC {
		ready.Audit = t.auditCRCs
	}
	return nil
}

// scatter lists the pages of the slot at an offset in the window, in a fixed, shuffled order.
func scatter(plan trial.Plan, offset int64) []sdk.Page {
	pages := make([]sdk.Page, plan.Size/plan.Page)
	for i, place := range rand.New(rand.NewPCG(1, 2)).Perm(len(pages)) {
		pages[i] = sdk.Page{Local: place * plan.Page, Remote: offset + int64(place*plan.Page), Len: plan.Page}
	}
	return pages
}

func (s *side) expose(ctx context.Context, region *sdk.Region) error {
	rights := sdk.ReadOnly
	if s.plan.Work != trial.Read {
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
	stamped bool
	batch   *batch
	began   []time.Duration
}

// run awaits the oldest transfer and starts its slot again. Those that ended
// together start together.
func (t *transfers) run(ctx context.Context, meter *trial.Meter) (completed uint64, err error) {
	var posted uint64
	depth := uint64(len(t.began))
	for slot := 0; completed < posted || !meter.Expired; slot++ {
		if slot == len(t.began) {
			slot = 0
		}
		if posted >= depth {
			if err := t.finish(ctx, meter, slot); err != nil {
				return 0, err
			}
			if completed++; meter.Expired {
				continue
			}
		}
		if t.stamped && t.writing {
			t.ring.SetStamp(slot, posted)
		} else if t.stamped {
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
	if err := trial.Expect("the length of a transfer", uint64(t.batch.slots[slot].moved), uint64(t.ring.Size)); err != nil || t.writing || !t.stamped {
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
