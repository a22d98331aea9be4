package transfer

import (
	"io"
	"sync"
)

// Tee reads source once for n readers, at the pace of the slowest. Each gets the
// same bytes and the same error. One that is closed no longer holds up the others.
// Nothing is read before one of them asks.
func Tee(source io.Reader, n int) []io.ReadCloser {
	if n == 1 {
		return []io.ReadCloser{io.NopCloser(source)}
	}
	readers, writers := make([]io.ReadCloser, n), make([]*io.PipeWriter, n)
	start := sync.OnceFunc(func() { go spread(source, writers) })
	for i := range n {
		b := branch{start: start}
		b.PipeReader, writers[i] = io.Pipe()
		readers[i] = b
	}
	return readers
}

type branch struct {
	*io.PipeReader
	start func()
}

func (b branch) Read(p []byte) (int, error) {
	b.start()
	return b.PipeReader.Read(p)
}

func spread(source io.Reader, writers []*io.PipeWriter) {
	var err error
	for chunk, open := make([]byte, wideSlot), true; open && err == nil; {
		var n int
		n, err = source.Read(chunk)
		open = false
		for _, w := range writers {
			_, closed := w.Write(chunk[:n])
			open = open || closed == nil
		}
	}
	for _, w := range writers {
		_ = w.CloseWithError(err)
	}
}
