// Package sockets holds the contenders that a Go program would use without
// Weft: net.TCPConn and gRPC. They do a trial's PingPong, Idle and Rate, with one sender.
//
// It promises nothing to other programs: any release may change or remove it.
package sockets

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

// bufferSize is that of the buffers that gather small reads and writes.
const bufferSize = 64 << 10

// TCP is a net.TCPConn, with TCP_NODELAY as Go sets it. It implements [trial.Contender].
type TCP struct {
	// Buffered puts a bufio.Writer before the connection. Otherwise each message is a Write.
	Buffered bool
}

// Dial implements [trial.Contender].
func (c TCP) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	target, err := address()
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, err
	}
	return c.side(ctx, plan, true, conn)
}

// Accept implements [trial.Contender].
func (c TCP) Accept(ctx context.Context, plan trial.Plan, address string, listening func(net.Addr) error) (*trial.Side, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn, err := trial.AcceptOne(ctx, listener, listening)
	if err != nil {
		return nil, err
	}
	return c.side(ctx, plan, false, conn)
}

func (c TCP) side(ctx context.Context, plan trial.Plan, initiator bool, conn net.Conn) (*trial.Side, error) {
	side, err := newSide(plan, initiator)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	pipe := &trial.BytePipe{Reader: conn, Writer: conn, In: side.In, Out: side.Out}
	// Any program would gather small reads, which costs a lone message nothing.
	if plan.Work == trial.Rate && plan.Size < bufferSize/4 {
		pipe.Reader = bufio.NewReaderSize(conn, bufferSize)
	}
	if c.Buffered {
		writer := bufio.NewWriterSize(conn, bufferSize)
		pipe.Writer, pipe.Flush = writer, writer.Flush
	}
	side.Run, side.Close = trial.Converse(plan, initiator, pipe, side.In, side.Out), trial.CloseWith(ctx, conn)
	return side, nil
}

// newSide returns a side that has its rings and nothing else.
func newSide(plan trial.Plan, initiator bool) (*trial.Side, error) {
	if plan.Work != trial.PingPong && plan.Work != trial.Idle && plan.Work != trial.Rate || plan.Senders > 1 {
		return nil, fmt.Errorf("%s with %d senders on a socket: %w", plan.Work, plan.Senders, errors.ErrUnsupported)
	}
	side := &trial.Side{Fabric: trial.Fabric{Provider: "tcp"}}
	in, out := plan.Shapes(initiator)
	var inErr, outErr error
	side.In, inErr = trial.NewRing(in.Size, in.Depth, allocate)
	side.Out, outErr = trial.NewRing(out.Size, out.Depth, allocate)
	return side, errors.Join(inErr, outErr)
}
