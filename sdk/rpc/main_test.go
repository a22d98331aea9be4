//go:build cgo && linux

package rpc

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

const (
	anyPort  = "127.0.0.1:0"
	patience = time.Minute
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"server": playServer, "client": playClient})
	m.Run()
}

func echo(_ context.Context, r *Request) ([]byte, error) { return r.Body, nil }

// sized replies with as many bytes as the request says.
func sized(_ context.Context, r *Request) ([]byte, error) {
	size, err := strconv.Atoi(string(r.Body))
	return make([]byte, size), err
}

// gate is a handler that reports each call's context, and echoes once it is opened.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
}

func newGate() *gate { return &gate{make(chan context.Context, 1024), make(chan struct{})} }

func (g *gate) open() { close(g.opened) }

func (g *gate) heedful(ctx context.Context, r *Request) ([]byte, error) {
	g.entered <- ctx
	select {
	case <-g.opened:
		return r.Body, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (g *gate) heedless(ctx context.Context, r *Request) ([]byte, error) {
	g.entered <- ctx
	<-g.opened
	return r.Body, nil
}

func serve(t *testing.T, node *sdk.Node, methods Methods, options ...Option) *Server {
	methods["echo"], methods["sized"] = echo, sized
	server, err := Serve(node, anyPort, methods, options...)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, server.Close())
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		require.NoError(t, server.Shutdown(ctx), "a handler is stuck")
	})
	return server
}

func clientOf(t *testing.T, node *sdk.Node, address string, options ...Option) *Client {
	client, err := NewClient(node, address, append([]Option{WithConnectTimeout(patience)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// pair gives the options to both sides.
func pair(t *testing.T, methods Methods, options ...Option) (*Server, *Client) {
	server := serve(t, sdktest.Node(t), methods, options...)
	return server, clientOf(t, sdktest.Node(t), server.Addr().String(), options...)
}

// start makes a call in the background.
func start(ctx context.Context, client *Client, method string, body []byte, options ...CallOption) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := client.Call(ctx, method, body, options...)
		done <- err
	}()
	return done
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
	}
	return value
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, time.Millisecond, what)
}

func requireEchoes(t *testing.T, client *Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	reply, err := client.Call(ctx, "echo", []byte("still here"))
	require.NoError(t, err)
	require.Equal(t, "still here", string(reply))
}

func awaitUnderWay(t *testing.T, client *Client, calls int) {
	t.Helper()
	eventually(t, "calls under way", func() bool {
		via := client.current.Load()
		return via != nil && len(via.slots) == calls
	})
}

type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) option() Option { return WithLogger(slog.New(slog.NewTextHandler(l, nil))) }

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
