//go:build !linux

package shm

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

var errSystem = fmt.Errorf("%w: shm needs Linux", errors.ErrUnsupported)

// Scope fails.
func Scope() (string, error) { return "", errSystem }

// Open fails.
func Open() (device.Device, error) { return nil, errSystem }
