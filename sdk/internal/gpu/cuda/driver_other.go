//go:build !(cgo && linux && (amd64 || arm64))

package cuda

import (
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
)

// Load fails in this build.
func Load() (gpu.Driver, error) {
	return nil, fmt.Errorf("%w: CUDA needs Linux on amd64 or arm64, and a build with CGO_ENABLED=1", gpu.ErrUnavailable)
}
