//go:build !linux

package files

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func openUnnamed(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

func giveName(*os.File, string) error { return errors.ErrUnsupported }

func reserve(*os.File, int64) error { return nil }

func startWriteback(*os.File, int64, int64) {}

func widenPipe(*os.File) {}

func syncAll() { _ = unix.Sync() }
