//go:build !linux

package shm

import (
	"errors"
	"fmt"
	"net"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

var errSystem = fmt.Errorf("%w: shm needs Linux", errors.ErrUnsupported)

// Scope fails.
func Scope() (string, error) { return "", errSystem }

// ListenForContacts fails.
func ListenForContacts(wire.Name) (net.Listener, error) { return nil, errSystem }

// Open fails.
func Open() (device.Device, error) { return nil, errSystem }
