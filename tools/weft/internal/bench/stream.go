package bench

import (
	"context"
	"errors"
	"net"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

func (s *side) acceptStream(ctx context.Context, address string, credentials []sdk.ConnOption, listening func(net.Addr) error) error {
	listener, err := fabnet.Listen(s.node, address, credentials...)
	if err != nil {
		return err
	}
	s.conn, err = trial.AcceptOne(ctx, listener, listening)
	return err
}

// prepareStream uses the connection as any net.Conn is used, with plain slices.
func (s *side) prepareStream(ctx context.Context, ready *trial.Side) {
	pipe := &trial.BytePipe{Reader: s.conn, Writer: s.conn, In: s.in.Ring, Out: s.out.Ring}
	ready.Run = trial.Converse(s.plan, s.initiator, pipe, s.in.Ring, s.out.Ring)
	closeConn := trial.CloseWith(ctx, s.conn)
	ready.Close = func() error {
		// Every byte has been counted by now, and the other side may leave before it hears that the stream has ended.
		_ = closeConn()
		if err := s.node.Close(); !errors.Is(err, sdk.ErrUndelivered) && err != nil {
			return err
		}
		return s.close()
	}
}
