package bench

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// newGPURing returns a ring whose region is on GPU 0. What the trial fills and checks is a copy in host memory.
func (s *side) newGPURing(shape trial.Shape) (r ring, err error) {
	r.Ring, err = trial.NewRing(shape.Size, shape.Depth, func(length int) ([]byte, error) {
		if r.region, err = s.node.AllocGPU(0, length); err != nil {
			return nil, err
		}
		s.regions, r.mirror = append(s.regions, r.region), make([]byte, length)
		return r.mirror, nil
	})
	return r, err
}

// mirror keeps the GPU and the host's copies in step, outside the timing.
func (s *side) mirror(ready *trial.Side) {
	each := func(move func(*sdk.Region, []byte, int64) (int, error)) func() error {
		return func() (failure error) {
			for _, r := range []ring{s.in, s.out} {
				if r.mirror != nil {
					_, err := move(r.region, r.mirror, 0)
					failure = errors.Join(failure, err)
				}
			}
			return failure
		}
	}
	ready.Upload, ready.Download = each((*sdk.Region).WriteAt), each((*sdk.Region).ReadAt)
	memory, _ := s.regions[0].GPU()
	ready.Fabric.GPU = fmt.Sprintf("%s, %v path", memory.Name, memory.Path)
}
