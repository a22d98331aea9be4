package device

import "github.com/weft-fabric/weft/sdk/internal/gpu"

// GPURegistrar is a device that may be able to reach a GPU's memory itself. Its methods may be called at any time.
type GPURegistrar interface {
	// ReachesGPUs returns why it cannot, or nil if a registration is worth trying.
	ReachesGPUs() error
	// RegisterGPU is Register for such memory. Posts give its device address as their local memory.
	RegisterGPU(on gpu.GPU, p gpu.Pointer, length int, access Access) (Registration, error)
}
