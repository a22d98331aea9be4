package files

import (
	"os"

	"golang.org/x/sys/unix"
)

// widenPipe lets whole chunks cross a pipe in one call. It does nothing to another kind of file.
func widenPipe(file *os.File) {
	const size = 1 << 20 // The most that any user may have, by default.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}
