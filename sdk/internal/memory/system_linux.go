package memory

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }

// reserve makes a file at least size bytes long, with blocks behind all of them
// where the file system can promise that.
func reserve(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), 0, 0, size)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	info, err := file.Stat()
	if err != nil || info.Size() >= size {
		return err
	}
	return file.Truncate(size)
}

const pathOnly = unix.O_PATH

// sizeOf takes the kernel's word, and asks no file server. A closed handle has no size.
func sizeOf(handle *os.File) (size int64, known bool) {
	var stat unix.Statx_t
	if raw, err := handle.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			known = unix.Statx(int(fd), "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_SIZE, &stat) == nil
		})
	}
	return int64(stat.Size), known
}
