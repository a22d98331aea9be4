package trial

import (
	"context"
	"io"
	"net"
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

// CloseWith closes a stream when ctx ends, or when the function that it returns is called.
func CloseWith(ctx context.Context, stream io.Closer) func() error {
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() }) // The calls that it ends report.
	return func() error {
		if !stop() {
			return nil
		}
		return stream.Close()
	}
}

// AcceptOne tells listening of a listener, waits for one connection, and closes
// the listener, so that a second is refused and not left waiting.
func AcceptOne(ctx context.Context, listener net.Listener, listening func(net.Addr) error) (net.Conn, error) {
	closeListener := CloseWith(ctx, listener)
	defer func() { _ = closeListener() }() // A connection does not depend on it.
	if err := listening(listener.Addr()); err != nil {
		return nil, err
	}
	conn, err := listener.Accept()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return conn, err
}
