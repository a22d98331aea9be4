//go:build cgo && linux

package interop

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/fabnet"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

type dialer func(ctx context.Context, address string) (net.Conn, error)

func onEachFabric(t *testing.T, test func(*testing.T, net.Listener, dialer)) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	for name, cfg := range map[string]config.Config{
		"tcp":     {Providers: []config.Provider{config.TCP}},
		"tcp-rdm": {Providers: []config.Provider{config.TCP}, Endpoint: config.EndpointRDM},
		"shm":     {Providers: []config.Provider{config.SHM}},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := sdktest.Node(t, sdktest.WithConfig(cfg)), sdktest.Node(t, sdktest.WithConfig(cfg))
			listener, err := fabnet.Listen(server, "127.0.0.1:0")
			require.NoError(t, err)
			defer func() { assert.NoError(t, listener.Close()) }()
			test(t, listener, func(ctx context.Context, address string) (net.Conn, error) {
				return fabnet.Dial(ctx, client, address)
			})
		})
	}
}

func TestNettest(t *testing.T) {
	onEachFabric(t, func(t *testing.T, listener net.Listener, dial dialer) {
		nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
			if a, err = dial(t.Context(), listener.Addr().String()); err == nil {
				b, err = listener.Accept()
			}
			return a, b, func() { _, _ = a.Close(), b.Close() }, err
		})
	})
}

type echoService struct {
	testpb.UnimplementedTestServiceServer
}

func (echoService) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: r.GetPayload()}, nil
}

func (echoService) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.GetPayload()})
		}
		if err != nil {
			return err
		}
	}
}

func TestGRPC(t *testing.T) {
	onEachFabric(t, func(t *testing.T, listener net.Listener, dial dialer) {
		server, served := grpc.NewServer(), make(chan error, 1)
		testpb.RegisterTestServiceServer(server, echoService{})
		go func() { served <- server.Serve(listener) }()
		defer server.Stop()
		channel, err := grpc.NewClient("passthrough:///"+listener.Addr().String(),
			grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, err)
		defer channel.Close()

		client := testpb.NewTestServiceClient(channel)
		stream, err := client.FullDuplexCall(t.Context())
		require.NoError(t, err)
		for _, size := range []int{0, 10, 100_000, 3 << 20} {
			sent := &testpb.Payload{Body: make([]byte, size)}
			rand.Read(sent.Body)
			unary, err := client.UnaryCall(t.Context(), &testpb.SimpleRequest{Payload: sent})
			require.NoError(t, err)
			assert.True(t, bytes.Equal(sent.GetBody(), unary.GetPayload().GetBody()), "%d bytes", size)

			require.NoError(t, stream.Send(&testpb.StreamingOutputCallRequest{Payload: sent}))
			streamed, err := stream.Recv()
			require.NoError(t, err)
			assert.True(t, bytes.Equal(sent.GetBody(), streamed.GetPayload().GetBody()), "%d bytes", size)
		}
		require.NoError(t, stream.CloseSend())
		_, err = stream.Recv()
		assert.Equal(t, io.EOF, err)
		server.GracefulStop()
		assert.NoError(t, <-served)
	})
}
