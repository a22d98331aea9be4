package files

import (
	"context"
	"io/fs"
	"os"

	"github.com/weft-fabric/weft/sdk/folder"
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
	if info, err := os.Stat(path); err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil, err
		}
		return stream{file}, nil
	}
	file, err := folder.Replace(path)
	if err != nil {
		return nil, err
	}
	return replacement{file}, nil
}

// replacement is an output that is whole or absent.
type replacement struct{ *folder.Replacement }

func (r replacement) Begin(header transfer.Header) error {
	return r.Replacement.Begin(header.Size, header.Mode)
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
