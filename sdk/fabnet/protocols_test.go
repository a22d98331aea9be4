//go:build cgo && linux

package fabnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

func TestHTTP(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); assert.NoError(t, err) {
			_, _ = w.Write(body)
		}
	})
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			onEachFabric(t, func(t *testing.T, e ends) {
				server := &httptest.Server{Listener: e.listener, Config: &http.Server{Handler: echo}, EnableHTTP2: protocol == "HTTP/2.0"}
				if server.EnableHTTP2 {
					server.StartTLS()
				} else {
					server.Start()
				}
				defer server.Close()
				client := server.Client()
				client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
					return e.dial(ctx, address)
				}
				var users sync.WaitGroup
				for user := range byte(3) {
					users.Go(func() {
						for _, size := range []int{0, 10, 100_000, 2 * bulk, 10} {
							sent := noise(user, size)
							response, err := client.Post(server.URL, "application/octet-stream", bytes.NewReader(sent))
							if !assert.NoError(t, err) {
								return
							}
							got, err := io.ReadAll(response.Body)
							assert.NoError(t, err)
							assert.NoError(t, response.Body.Close())
							assert.Equal(t, protocol, response.Proto)
							assert.True(t, bytes.Equal(sent, got), "%d bytes", size)
						}
					})
				}
				users.Wait()
				assert.Greater(t, e.server.Stats().Recv.Bytes+e.client.Stats().Write.Bytes, uint64(6*bulk), "the bytes crossed the fabric")
			})
		})
	}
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
	onEachFabric(t, func(t *testing.T, e ends) {
		server, served := grpc.NewServer(), make(chan error, 1)
		testpb.RegisterTestServiceServer(server, echoService{})
		go func() { served <- server.Serve(e.listener) }()
		defer server.Stop()
		channel, err := grpc.NewClient("passthrough:///"+e.listener.Addr().String(),
			grpc.WithContextDialer(e.dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
		require.NoError(t, err)
		defer channel.Close()

		client := testpb.NewTestServiceClient(channel)
		stream, err := client.FullDuplexCall(t.Context())
		require.NoError(t, err)
		for _, size := range []int{0, 10, 100_000, 3 * bulk} {
			sent := &testpb.Payload{Body: noise(1, size)}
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
