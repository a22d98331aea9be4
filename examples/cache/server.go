package main

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weft-fabric/weft/sdk"
)

const maxValue = 1 << 30

type server struct {
	node   *sdk.Node
	mu     sync.Mutex
	values map[string]entry
}

// entry never changes, so a get may go on while a put replaces it.
type entry struct {
	value []byte
	crc   sdk.CRC
}

func (s *server) put(ctx context.Context, r request) (reply, error) {
	if r.Buffer.Len() > maxValue {
		return reply{}, status.Errorf(codes.InvalidArgument, "a value may have up to %d bytes", maxValue)
	}
	e := entry{value: make([]byte, r.Buffer.Len()), crc: r.CRC}
	if err := s.move(ctx, r, e, (*sdk.Remote).Read); err != nil {
		return reply{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values[r.Key] = e
	return reply{Size: len(e.value), CRC: e.crc}, nil
}

func (s *server) get(ctx context.Context, r request) (reply, error) {
	s.mu.Lock()
	e, ok := s.values[r.Key]
	s.mu.Unlock()
	if !ok {
		return reply{}, status.Errorf(codes.NotFound, "no value for %q", r.Key)
	}
	return reply{Size: len(e.value), CRC: e.crc}, s.move(ctx, r, e, (*sdk.Remote).Write)
}

// transfer is Remote.Read or Remote.Write.
type transfer func(*sdk.Remote, context.Context, sdk.Span, int64, ...sdk.TransferOption) error

// move reads or writes an entry's value in the client's buffer, with no copy.
func (s *server) move(ctx context.Context, r request, e entry, do transfer) error {
	peer, err := s.node.AddPeer(ctx, r.Client) // free after the first time
	if err != nil {
		return rpcError(err)
	}
	remote, err := peer.Attach(ctx, r.Buffer)
	if err != nil {
		return rpcError(err)
	}
	region, err := s.node.Register(e.value)
	if err != nil {
		return rpcError(err)
	}
	defer region.Close()
	return rpcError(do(remote, ctx, region.All(), 0, sdk.ExpectCRC(e.crc)))
}

func rpcError(err error) error {
	switch {
	case errors.Is(err, sdk.ErrChecksum):
		return status.Error(codes.DataLoss, err.Error())
	case errors.Is(err, sdk.ErrOutOfRange):
		return status.Error(codes.OutOfRange, err.Error())
	}
	return err
}
