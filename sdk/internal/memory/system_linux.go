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

// writable reports whether the first and last bytes of data can be stored to. It
// has the kernel OR zero into each, atomically, which changes nothing and gives
// EFAULT where a store of ours would be a crash.
func writable(data []byte) bool {
	const wakeOp, orZero = 5 | 128, 2 << 28 // FUTEX_WAKE_OP_PRIVATE, FUTEX_OP_OR
	for _, at := range [...]uintptr{address(data) &^ 3, address(data[len(data)-1:]) &^ 3} {
		if _, _, errno := unix.Syscall6(unix.SYS_FUTEX, at, wakeOp, 0, 0, at, orZero); errno == unix.EFAULT {
			return false
		}
	}
	return true
}
