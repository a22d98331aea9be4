package bench

import (
	"context"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// additions is the initiator of the fetch-and-add benchmark. The target zeroes the word before each run.
type additions struct{ word sdk.Word[uint64] }

func (a additions) run(ctx context.Context, meter *trial.Meter) (added uint64, err error) {
	for ; !meter.Expired; added++ {
		began := meter.Begin()
		old, err := a.word.Add(ctx, 1)
		if err != nil {
			return 0, err
		}
		meter.End(began)
		if old != added {
			return 0, trial.Expect("the word's old value", old, added)
		}
	}
	return added, nil
}

// queuedAdditions is the same through a queue, a batch at a time.
type queuedAdditions struct{ *batch }

func (a queuedAdditions) run(ctx context.Context, meter *trial.Meter) (added uint64, err error) {
	for depth := uint64(len(a.ops)); !meter.Expired; added += depth {
		began := meter.Begin()
		if _, err := a.queue.Submit(ctx, a.ops...); err != nil {
			return 0, err
		}
		// They may take effect in any order, so the old values are checked by their sum.
		var sum uint64
		for left := len(a.ops); left > 0; {
			n, err := a.queue.Wait(ctx, a.completions)
			for i := 0; i < n && err == nil; i++ {
				sum, err = sum+a.completions[i].Old, a.completions[i].Err
			}
			if left -= n; err != nil {
				return 0, err
			}
		}
		meter.End(began)
		if err := trial.Expect("the sum of the word's old values", sum, depth*added+depth*(depth-1)/2); err != nil {
			return 0, err
		}
	}
	return added, nil
}
