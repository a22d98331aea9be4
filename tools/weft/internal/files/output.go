package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// Output is where a transfer goes. Close discards what was not committed, and
// may be called while a Write is blocked.
type Output interface {
	transfer.Sink
	Close() error
}

// IsStdout reports whether path stands for standard output.
func IsStdout(path string) bool {
	return path == Standard || path == "/dev/stdout" || path == "/dev/fd/1" || path == "/proc/self/fd/1"
}

// OpenOutput checks that path can be written, so that a mistake shows before any
// sender comes. A file is replaced at Commit, through any symbolic links. A pipe
// or a character device is written as the bytes arrive. A path that can only be
// a folder passes, since one may be offered, and fails at Begin.
func OpenOutput(path string) (Output, error) {
	if IsStdout(path) {
		return stream{os.Stdout}, nil
	}
	info, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, pathError("write", path, err)
	}
	if err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		return stream{file}, nil
	}
	trial := &replacement{name: strings.TrimRight(path, "/")}
	if err == nil && info.IsDir() {
		trial.name = path + "/" + rand.Text()
	}
	if err := errors.Join(trial.Begin(transfer.Header{}), trial.Close()); err != nil {
		return nil, err
	}
	trial.sweep()
	return &replacement{name: path}, nil
}

// IsStream reports whether output is a pipe, a device or standard output.
func IsStream(output Output) bool {
	_, is := output.(stream)
	return is
}

// stream is an output whose bytes cannot be taken back.
type stream struct{ *os.File }

func (s stream) Begin(transfer.Header) error {
	widenPipe(s.File)
	return nil
}

// Commit syncs standard output that was redirected to a file.
func (s stream) Commit(context.Context) error {
	info, err := s.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice|fs.ModeSocket) != 0 {
		return err
	}
	return s.Sync()
}

// maxLinks is the kernel's own limit.
const maxLinks = 40

// resolve returns the real folder and the name that path leads to, whether or
// not a file is there yet.
func resolve(path string) (dir, name string, err error) {
	for range maxLinks {
		// Neither Dir nor Join will do: they drop "link/.." without following it.
		if dir, name = filepath.Split(path); name == "" {
			return "", "", syscall.EISDIR
		}
		if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
			return "", "", err
		}
		if path, err = os.Readlink(filepath.Join(dir, name)); err != nil {
			return dir, name, nil // It is no link; opening it will find any other fault.
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", "", syscall.ELOOP
}

// pathError names the path that the user gave, in place of a draft's.
func pathError(op, path string, err error) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno
	}
	return fmt.Errorf("%s %s: %w", op, path, err)
}
