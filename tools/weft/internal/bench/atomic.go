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
