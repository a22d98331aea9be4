package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
)

// gRPC runs at its fastest: no TLS, no protobuf, fixed wide windows, and standing workers.
const grpcWindow = 16 << 20

func serveGRPC() (net.Addr, error) {
	listener, err := net.Listen("tcp", loopback)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(grpc.ForceServerCodecV2(bytesCodec{}), grpc.NumStreamWorkers(manyCallers),
		grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "weft.Bench", Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			body := new([]byte)
			return body, decode(body)
		},
	}}}, nil)
	go func() { _ = server.Serve(listener) }() // The other process reports a failure.
	return listener.Addr(), nil
}

func dialGRPC(address string) (echo, error) {
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(bytesCodec{})))
	return func(request []byte) (reply []byte, err error) {
		err = conn.Invoke(context.Background(), "/weft.Bench/Echo", &request, &reply)
		return reply, err
	}, err
}

// bytesCodec moves a *[]byte as it is.
type bytesCodec struct{}

func (bytesCodec) Name() string { return "raw" }

func (bytesCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*v.(*[]byte))}, nil
}

func (bytesCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}
