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

// openDirect opens file again with O_DIRECT, or returns nil.
func openDirect(file *os.File) *os.File {
	direct, _ := os.OpenFile(procPath(file), os.O_WRONLY|unix.O_DIRECT, 0)
	return direct
}

func procPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// widenPipe lets whole chunks cross a pipe in one call. It does nothing to another kind of file.
func widenPipe(file *os.File) {
	const size = 1 << 20 // The most that any user may have, by default.
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
	}
}
