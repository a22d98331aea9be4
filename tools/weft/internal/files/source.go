// Package files is the two ends of a transfer on disk: a source that notices
// when its file changes, and an output that appears whole or not at all. It
// touches the paths that it is given, and a hidden draft beside the output.
package files

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/weft-fabric/weft/sdk/folder"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// Standard is the path that stands for standard input or output.
const Standard = "-"

// ErrChanged means that a file was written to while it was being read.
var ErrChanged = folder.ErrChanged

// Source reads a file, or a pipe or device to its end.
type Source struct {
	file   *os.File
	before fs.FileInfo // nil for a stream
	left   int64
}

// OpenSource opens path for reading.
func OpenSource(path string) (*Source, error) {
	if path == Standard {
		return &Source{file: os.Stdin}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &Source{file: file}, nil
}

// Begin describes the source as it is now. From then on a file must not change.
func (s *Source) Begin() (transfer.Header, error) {
	info, err := s.file.Stat()
	if err != nil {
		return transfer.Header{}, err
	}
	if !info.Mode().IsRegular() {
		widenPipe(s.file)
		return transfer.Header{Size: transfer.UnknownSize, Mode: 0o666}, nil
	}
	// Standard input may be a file that has been read in part.
	offset, err := s.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return transfer.Header{}, err
	}
	s.before, s.left = info, max(info.Size()-offset, 0)
	return transfer.Header{Size: s.left, Mode: info.Mode().Perm()}, nil
}

// Read fails with ErrChanged rather than give a mixture of two versions.
func (s *Source) Read(p []byte) (int, error) {
	n, readErr := s.file.Read(p)
	if s.before == nil || readErr != nil && readErr != io.EOF {
		return n, readErr
	}
	now, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	switch s.left -= int64(n); {
	case now.Size() != s.before.Size():
		return 0, fmt.Errorf("%s %w: its size went from %d to %d bytes", s.file.Name(), ErrChanged, s.before.Size(), now.Size())
	case !now.ModTime().Equal(s.before.ModTime()):
		return 0, fmt.Errorf("%s %w", s.file.Name(), ErrChanged)
	case s.left < 0 || readErr == io.EOF && s.left > 0:
		return 0, fmt.Errorf("%s does not hold the %d bytes that it reports, as is usual in /proc and /sys; pipe it into \"-\"",
			s.file.Name(), now.Size())
	}
	return n, readErr
}

// Close closes the file.
func (s *Source) Close() error { return s.file.Close() }
