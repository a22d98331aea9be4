package sdk_test

import (
	"slices"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// A test that gets its regions from alloc or holding, and touches them only through contents and
// store, does not care where they are. TestGPUConformance runs such tests with them on a GPU.

// place is where a region's memory is.
type place string

const (
	inHost place = "host"
	onGPU  place = "gpu"
)

// way is where a trial's regions are: remote for the second node of a duo and for an owner, and local for any other.
type way struct{ local, remote place }

// gpuUser is an application that has memory on a GPU, and alone says what that holds.
type gpuUser interface {
	onGPU(node *sdk.Node, data []byte) *sdk.Region
	loadGPU(p uintptr, length int) []byte
	storeGPU(p uintptr, data []byte)
}

// memory is a region, a window or a span.
type memory interface{ All() sdk.Span }

// config has small bounce buffers if a GPU is used, so that a small transfer needs many.
func (c *trial) config() config.Config {
	if c.gpu != nil {
		return c.gpuConfig()
	}
	return c.fabric.config()
}

func (f fabric) gpuConfig() config.Config {
	cfg := f.config()
	cfg.GPUMemory, cfg.GPUBounceMiB = config.CUDA, 8
	return cfg
}

func (c *trial) placeOf(node *sdk.Node) place {
	if slices.Contains(c.called, node) {
		return c.remote
	}
	return c.local
}

func (c *trial) alloc(node *sdk.Node, size int) *sdk.Region {
	c.Helper()
	if c.placeOf(node) == onGPU && size > 0 {
		return c.keepRegion(node.AllocGPU(0, size))
	}
	return c.keepRegion(node.Alloc(size))
}

// holding returns a region with a copy of data.
func (c *trial) holding(node *sdk.Node, data []byte) *sdk.Region {
	c.Helper()
	return c.holdingIn(node, c.placeOf(node), data)
}

func (c *trial) holdingIn(node *sdk.Node, where place, data []byte) *sdk.Region {
	c.Helper()
	if where == onGPU {
		return c.gpu.onGPU(node, data)
	}
	region := c.keepRegion(node.Alloc(len(data)))
	copy(region.Bytes(), data)
	return region
}

// contents returns the bytes of memory: on a GPU, what a kernel that is launched now would see.
func (c *trial) contents(m memory) []byte {
	if s := m.All(); s.DevicePointer() != 0 && s.Len() > 0 {
		return c.gpu.loadGPU(s.DevicePointer(), s.Len())
	}
	return m.All().Bytes()
}

// store puts data at the start of memory.
func (c *trial) store(m memory, data []byte) {
	if s := m.All(); s.DevicePointer() != 0 && len(data) > 0 {
		c.gpu.storeGPU(s.DevicePointer(), data)
	} else {
		copy(s.Bytes(), data)
	}
}

func (c *trial) fill(m memory, value byte) { c.store(m, repeated(value, m.All().Len())) }

// received returns the bytes of a message that has landed in a span.
func (c *trial) received(message sdk.Message, in memory) []byte {
	if in.All().DevicePointer() == 0 {
		return message.Data
	}
	c.same(nil, message.Data, "a message on a GPU has no Data")
	return c.contents(in)[:min(message.N, in.All().Len())]
}
