//go:build !linux

package files

import (
	"errors"
	"io/fs"
	"os"
)

func openUnnamed(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

func giveName(*os.File, string) error { return errors.ErrUnsupported }

func openDirect(*os.File) *os.File { return nil }

func widenPipe(*os.File) {}
