//go:build !linux

package disk

import (
	"errors"
	"io/fs"
	"os"
)

// CreateUnnamed needs Linux.
func CreateUnnamed(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

// GiveName needs Linux.
func GiveName(*os.File, string) error { return errors.ErrUnsupported }

// OpenDirect returns nil.
func OpenDirect(*os.File) *os.File { return nil }
