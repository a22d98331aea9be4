//go:build !linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// Reserve does nothing on this system.
func Reserve(*os.File, int64) error { return nil }

// WriteBehind is WriteAt on this system.
func WriteBehind(file *os.File, p []byte, offset int64) error {
	_, err := file.WriteAt(p, offset)
	return err
}

// SyncFileSystem fails with errors.ErrUnsupported on this system.
func SyncFileSystem(*os.File) error { return errors.ErrUnsupported }

func syncAround(*os.File) error { return syscall.Sync() }

func copyAttributes(*os.File, string) bool { return true }

func changeTime(info fs.FileInfo) int64 { return info.ModTime().UnixNano() }

// SyncAll syncs every file system.
func SyncAll() { _ = syscall.Sync() }
