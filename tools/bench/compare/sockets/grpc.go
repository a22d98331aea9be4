package sockets

import (
	"context"
	"errors"
	"math"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

const (
	// Fixed wide windows spare gRPC the pings with which it would find them.
	grpcWindow = 16 << 20
	grpcBuffer = 256 << 10
)

// GRPC is one bidirectional stream at its fastest: no TLS, no protobuf, and wide
// windows. It implements [trial.Contender].
type GRPC struct{}

// Dial implements [trial.Contender].
func (GRPC) Dial(ctx context.Context, plan trial.Plan, address func() (string, error)) (*trial.Side, error) {
	side, err := newSide(plan, true)
	target, addressErr := address()
	if err := errors.Join(err, addressErr); err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///"+target,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
		grpc.WithReadBufferSize(grpcBuffer), grpc.WithWriteBufferSize(grpcBuffer),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/weft.Bench/Trial")
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	side.Run = trial.Converse(plan, true, &grpcPipe{stream: stream, in: side.In, out: side.Out}, side.In, side.Out)
	side.Close = conn.Close
	return side, nil
}

// Accept implements [trial.Contender].
func (GRPC) Accept(ctx context.Context, plan trial.Plan, address string, listening func(net.Addr) error) (*trial.Side, error) {
	side, err := newSide(plan, false)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	streams := make(chan grpc.ServerStream, 1)
	server := grpc.NewServer(
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow),
		grpc.ReadBufferSize(grpcBuffer), grpc.WriteBufferSize(grpcBuffer),
		grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			select {
			case streams <- stream:
				<-stream.Context().Done() // The stream lasts as long as its handler.
			default:
			}
			return nil
		}))
	go func() { _ = server.Serve(listener) }() // The initiator's Dial shows a failure.
	context.AfterFunc(ctx, server.Stop)
	if err := listening(listener.Addr()); err != nil {
		return nil, err
	}
	select {
	case stream := <-streams:
		side.Run = trial.Converse(plan, false, &grpcPipe{stream: stream, in: side.In, out: side.Out}, side.In, side.Out)
		side.Close = func() error { server.Stop(); return nil }
		return side, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type grpcPipe struct {
	stream interface {
		SendMsg(message any) error
		RecvMsg(message any) error
	}
	in, out *trial.Ring
	message rawMessage
}

func (p *grpcPipe) Send(_ context.Context, slot int, _ bool) error {
	p.message.data = p.out.Slot(slot)
	return p.stream.SendMsg(&p.message)
}

func (p *grpcPipe) Recv(_ context.Context, slot int) (int, error) {
	p.message.data = p.in.Slot(slot)
	err := p.stream.RecvMsg(&p.message)
	return p.message.length, err
}

type rawMessage struct {
	data   []byte
	length int // of one that was received
}

// rawCodec moves a rawMessage's bytes as they are. It copies once each way,
// which is the least: gRPC keeps what it is given after SendMsg has returned.
type rawCodec struct{}

func (rawCodec) Name() string { return "raw" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(v.(*rawMessage).data, mem.DefaultBufferPool())}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	message := v.(*rawMessage)
	message.length = data.Len()
	data.CopyTo(message.data)
	return nil
}
