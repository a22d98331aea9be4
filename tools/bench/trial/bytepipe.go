package trial

import (
	"context"
	"io"
)

// BytePipe is a [Pipe] over a byte stream. It adds no framing, since both sides
// know the size. It heeds no context: close the stream to end a call.
type BytePipe struct {
	Reader io.Reader
	Writer io.Writer
	// Flush, unless nil, empties the writer's buffer.
	Flush   func() error
	In, Out *Ring
}

// Send implements [Pipe].
func (p *BytePipe) Send(_ context.Context, slot int, last bool) error {
	if _, err := p.Writer.Write(p.Out.Slot(slot)); err != nil || !last || p.Flush == nil {
		return err
	}
	return p.Flush()
}

// Recv implements [Pipe].
func (p *BytePipe) Recv(_ context.Context, slot int) (int, error) {
	return io.ReadFull(p.Reader, p.In.Slot(slot))
}
