//go:build !(cgo && linux && (amd64 || arm64))

package logring

import (
	"context"

	"github.com/weft-fabric/weft/sys/internal/dl"
)

// Start fails.
func Start(uintptr, uint64) (enabled, log uintptr, err error) { return 0, 0, dl.ErrUnsupported }

// SetLevel does nothing.
func SetLevel(int) {}

// Take finds nothing.
func Take() (Record, bool) { return Record{}, false }

// Lost returns zero.
func Lost() int { return 0 }

// Wait fails.
func Wait(context.Context) error { return dl.ErrUnsupported }
