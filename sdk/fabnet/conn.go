package fabnet

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// closeLimit bounds Close and CloseWrite where peer_timeout does not: when the
// other node lives, has no room left, and never accepts the connection.
const closeLimit = time.Minute

// conn joins the two directions of a stream, and runs its control messages.
type conn struct {
	peer   *sdk.Peer
	in     reader
	out    writer
	closed atomic.Bool

	// chores are the goroutine that receives control messages, and those that it
	// starts to set up rings. stop ends the latter.
	chores sync.WaitGroup
	stop   context.CancelFunc
}

func newConn(node *sdk.Node, peer *sdk.Peer) *conn {
	ctx, stop := context.WithCancel(context.Background())
	c := &conn{peer: peer, stop: stop}
	c.in.node, c.in.peer, c.in.ended = node, peer, make(chan struct{})
	c.out.node, c.out.peer = node, peer
	// A first message always has credit. If the peer has gone, Read will say so.
	_ = tell(ctx, peer, verbHello, version)
	c.chores.Go(func() { c.in.end(0, c.control(ctx)) })
	return c
}

func tell(ctx context.Context, peer *sdk.Peer, v verb, argument ...byte) error {
	return peer.Send(ctx, tagControl, append([]byte{byte(v)}, argument...))
}

// control serves control messages until the peer ends. It never waits for
// anything else, or two connections with no credit would wait for each other.
func (c *conn) control(ctx context.Context) error {
	buf := make([]byte, maxControl)
	var seen [verbAbort + 1]bool
	for {
		m, err := c.peer.Recv(context.Background(), tagControl, buf)
		if err != nil && m.N <= len(buf) {
			return err
		}
		var v verb
		var argument []byte
		if err == nil && m.N > 0 && verb(buf[0]) <= verbAbort && !seen[buf[0]] {
			v, argument = verb(buf[0]), m.Data[1:]
			seen[v] = true
		}
		var token sdk.Token
		switch {
		case v == verbHello && len(argument) == 1 && argument[0] == version:
		case v == verbAsk:
			c.chores.Go(func() { c.in.offerRing(ctx) })
		case v == verbRing && token.UnmarshalBinary(argument) == nil && token.Len() == ringSize:
			c.chores.Go(func() { c.out.attachRing(ctx, token) })
		case v == verbEnd && len(argument) == 8:
			c.in.end(binary.LittleEndian.Uint64(argument), errEnded)
		case v == verbAbort:
			c.in.end(0, errAborted)
		default:
			c.in.end(0, errProtocol)
			c.out.gate.shut(errProtocol)
			return errors.Join(errProtocol, c.peer.Close())
		}
	}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.read(p)
	if errors.Is(err, errEnded) {
		return n, io.EOF
	}
	return n, c.failure("read", err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.write(p)
	return n, c.failure("write", err)
}

// CloseWrite ends this side's stream. The other side may go on writing.
func (c *conn) CloseWrite() error {
	if c.closed.Load() {
		return c.failure("close", net.ErrClosed)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	c.out.gate.shut(io.ErrClosedPipe)
	return c.failure("close", c.out.finish(ctx))
}

// Close returns an error if the other side may not get all that was written,
// unless it has closed too and so does not want it.
func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return c.failure("close", net.ErrClosed)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	c.stop()
	c.in.gate.shut(net.ErrClosed)
	c.out.gate.shut(net.ErrClosed)
	err := c.out.finish(ctx)
	// The ring goes while the peer can still confirm that it has stopped writing.
	c.in.release()
	if shutdownErr := c.peer.Shutdown(ctx); err == nil {
		err = shutdownErr
	}
	c.chores.Wait()
	c.out.release()
	if errors.Is(translate(err), sdk.ErrPeerLeft) {
		return nil
	}
	return c.failure("close", err)
}

func (c *conn) LocalAddr() net.Addr  { return c.peer.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr { return c.peer.RemoteAddr() }

func (c *conn) SetDeadline(t time.Time) error      { return c.set(t, &c.in.gate, &c.out.gate) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.set(t, &c.in.gate) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.set(t, &c.out.gate) }

func (c *conn) set(deadline time.Time, gates ...*gate) error {
	if c.closed.Load() {
		return c.failure("set", net.ErrClosed)
	}
	for _, g := range gates {
		g.setDeadline(deadline)
	}
	return nil
}

func (c *conn) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: translate(err)}
}
