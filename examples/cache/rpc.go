package main

import (
	"context"
	"encoding/json"

	"google.golang.org/grpc"

	"github.com/weft-fabric/weft/sdk"
)

// request lends the server a buffer for one call. In a .proto file, Client and
// Buffer would be bytes fields, filled by MarshalBinary.
type request struct {
	Key    string
	Client sdk.Address
	Buffer sdk.Token
	CRC    sdk.CRC // of the value to put
}

// reply describes the value.
type reply struct {
	Size int
	CRC  sdk.CRC
}

// The rest stands in for what protoc would generate.

const service = "weft.examples.Cache"

type codec struct{}

func (codec) Name() string                       { return "json" }
func (codec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (codec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func newRPCServer(s *server) *grpc.Server {
	rpc := grpc.NewServer(grpc.ForceServerCodec(codec{}), grpc.WaitForHandlers(true))
	rpc.RegisterService(&grpc.ServiceDesc{ServiceName: service, Methods: []grpc.MethodDesc{method("Put", s.put), method("Get", s.get)}}, nil)
	return rpc
}

func method(name string, serve func(context.Context, request) (reply, error)) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var r request
		if err := decode(&r); err != nil {
			return nil, err
		}
		return serve(ctx, r)
	}}
}

func invoke(ctx context.Context, channel *grpc.ClientConn, name string, r request) (answer reply, err error) {
	err = channel.Invoke(ctx, "/"+service+"/"+name, r, &answer, grpc.ForceCodec(codec{}))
	return answer, err
}
