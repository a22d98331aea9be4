package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// openUnnamed makes a file in dir that vanishes with its descriptor, unless it is given a name.
func openUnnamed(dir string, mode fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(procPath(file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func giveName(file *os.File, path string) error {
	return unix.Linkat(unix.AT_FDCWD, procPath(file), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func procPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// reserve claims the disk space up front, so that a file that will not fit
// fails at once. On a file system that cannot, a write finds out later.
func reserve(file *os.File, size int64) error {
	fd := int(file.Fd())
	if size <= 0 || unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, 1) != nil {
		return nil
	}
	// An attempt that is bound to fail would fill the disk for everyone while it ran.
	var disk unix.Statfs_t
	if unix.Fstatfs(fd, &disk) == nil && disk.Blocks > 0 && disk.Bfree*uint64(disk.Bsize) < uint64(size)-min(uint64(size), uint64(disk.Bsize)) {
		return unix.ENOSPC
	}
	if err := unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, 0, size); !errors.Is(err, unix.EINTR) {
		return err
	}
	return nil
}

// startWriteback is a hint: any fault that it meets shows in the final sync.
func startWriteback(file *os.File, offset, length int64) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SyncFileRange(int(fd), offset, length, unix.SYNC_FILE_RANGE_WRITE) })
	}
}

// widenPipe lets whole chunks cross a pipe in one call. It does nothing to another kind of file.
func widenPipe(file *os.File) {
	const size = 1 << 20 // The most that any user may have, by default.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}

func syncAll() { unix.Sync() }
