package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// CreateUnnamed makes a file in dir that vanishes with its descriptor, unless it is given a name.
func CreateUnnamed(dir string, mode fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(procPath(file)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// GiveName links such a file at path.
func GiveName(file *os.File, path string) error {
	return unix.Linkat(unix.AT_FDCWD, procPath(file), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

// OpenDirect opens file again with O_DIRECT, or returns nil.
func OpenDirect(file *os.File) *os.File {
	direct, _ := os.OpenFile(procPath(file), os.O_WRONLY|unix.O_DIRECT, 0)
	return direct
}

func procPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }
