package bench

import (
	"context"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// hotRegions is how many of the live regions are looked up. It is fixed, so that
// more regions mean a longer search and not a colder cache.
const hotRegions = 10

// prepareRegister times the look-up of a region: registering memory inside it, and closing that again.
func (s *side) prepareRegister(ready *trial.Side) error {
	if !s.initiator {
		return nil
	}
	size, count := s.plan.Size, s.plan.Regions
	memory := make([]byte, size*count)
	for i := range count {
		region, err := s.node.Register(memory[i*size:][:size])
		if err != nil {
			return err
		}
		s.regions = append(s.regions, region)
	}
	ready.Run = func(ctx context.Context, meter *trial.Meter) (done uint64, err error) {
		for ; !meter.Expired && ctx.Err() == nil; done++ {
			inside := memory[int(done%hotRegions)*count/hotRegions*size:][1:size]
			began := meter.Begin()
			region, err := s.node.Register(inside)
			if err != nil {
				return 0, err
			}
			if err := region.Close(); err != nil {
				return 0, err
			}
			meter.End(began)
		}
		return done, ctx.Err()
	}
	ready.Audit = func() error {
		return trial.Expect("the number of live regions", uint64(s.node.Stats().Regions), uint64(count))
	}
	return nil
}
