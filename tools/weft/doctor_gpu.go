package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
)

// checkGPUs finds each GPU's path on a provider as a node would, by registering some of its memory.
func (d *doctor) checkGPUs(ctx context.Context, p config.Provider) {
	if d.config.GPUMemory != config.CUDA {
		return
	}
	node, err := sdk.Open(ctx, confined(d.config, p))
	if err != nil {
		d.Add(checkup.Failure, "gpu", fmt.Sprintf("%s: %v", p, err), "")
		return
	}
	defer node.Close()
	for ordinal := 0; ; ordinal++ {
		region, err := node.AllocGPU(ordinal, 2<<20)
		if errors.Is(err, sdk.ErrNoGPU) && ordinal > 0 {
			return
		} else if err != nil {
			d.Add(checkup.Failure, "gpu", fmt.Sprintf("%s: GPU %d: %v", p, ordinal, err), "")
			return
		}
		memory, _ := region.GPU()
		finding := fmt.Sprintf("%s: GPU %d (%s): %v path", p, ordinal, memory.Name, memory.Path)
		switch err := region.Close(); {
		case err != nil:
			d.Add(checkup.Failure, "gpu", fmt.Sprintf("%s: %v", finding, err), "")
		case memory.Path == sdk.GPUDirect:
			d.Add(checkup.OK, "gpu", finding+" on "+strings.Join(memory.Devices, ", "), "")
		case memory.Path == sdk.GPUIPC:
			d.Add(checkup.OK, "gpu", finding+" to a peer's GPU memory, and bounce buffers to its host memory", "")
		default:
			d.Add(checkup.Warning, "gpu", finding+", since "+memory.Reason, "")
		}
	}
}
