//go:build cgo && linux

package rpc

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

func TestShutdownAnswersWhatWasSentAndNewCallsFindTheNextServer(t *testing.T) {
	g := newGate()
	server, client := pair(t, Methods{"wait": g.heedful})
	done := start(t.Context(), client, "wait", make([]byte, 1<<20))
	next(t, g.entered)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Shutdown(t.Context()) }()
	eventually(t, "the client is told", func() bool { return !client.current.Load().usable() })

	fresh := start(t.Context(), client, "new", nil)
	successor, err := Serve(server.node, client.address, Methods{"new": echo})
	require.NoError(t, err)
	defer successor.Close()
	assert.NoError(t, next(t, fresh))
	assert.Empty(t, stopped)
	g.open()
	assert.NoError(t, errors.Join(next(t, done), next(t, stopped)))
}

func TestRestartsUnderLoadLoseAndRepeatNoCall(t *testing.T) {
	var ran, answered atomic.Int64
	methods := Methods{"count": func(context.Context, *Request) ([]byte, error) { ran.Add(1); return nil, nil }}
	server, client := pair(t, methods)
	var over atomic.Bool
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			for !over.Load() && assert.NoError(t, <-start(t.Context(), client, "count", nil)) {
				answered.Add(1)
			}
		})
	}
	for range 4 {
		before := ran.Load()
		eventually(t, "calls flow", func() bool { return ran.Load() > before+100 })
		require.NoError(t, server.Shutdown(t.Context()))
		var err error
		server, err = Serve(server.node, client.address, methods)
		require.NoError(t, err)
	}
	defer server.Close()
	over.Store(true)
	running.Wait()
	assert.Equal(t, ran.Load(), answered.Load())
}

func TestEveryAbruptEndFailsTheCallsAndCancelsTheHandlers(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*testing.T, *Server, *Client)
		want error
	}{
		"client":        {func(_ *testing.T, _ *Server, c *Client) { _ = c.Close() }, sdk.ErrClosed},
		"client's node": {func(_ *testing.T, _ *Server, c *Client) { _ = c.node.Close() }, sdk.ErrClosed},
		"server":        {func(_ *testing.T, s *Server, _ *Client) { _ = s.Close() }, sdk.ErrPeerLost},
		"server's node": {func(_ *testing.T, s *Server, _ *Client) { _ = s.node.Close() }, sdk.ErrPeerLost},
		"shutdown out of time": {func(t *testing.T, s *Server, _ *Client) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			assert.ErrorIs(t, s.Shutdown(ctx), context.DeadlineExceeded)
		}, sdk.ErrPeerLost},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate()
			server, client := pair(t, Methods{"wait": g.heedful})
			calls := make(map[context.Context]<-chan error)
			for range 3 {
				done := start(t.Context(), client, "wait", nil)
				calls[next(t, g.entered)] = done
			}
			c.end(t, server, client)
			for handlers, done := range calls {
				err := next(t, done)
				assert.ErrorIs(t, err, c.want)
				assert.ErrorIs(t, err, sdk.ErrOutcomeUnknown)
				next(t, handlers.Done())
			}
			if errors.Is(c.want, sdk.ErrClosed) {
				assert.ErrorIs(t, next(t, start(t.Context(), client, "echo", nil)), sdk.ErrClosed)
			}
		})
	}
}

func TestShutdownDoesNotWaitForAPeerThatNeverGreets(t *testing.T) {
	server, client := pair(t, Methods{})
	stranger, err := client.node.Dial(t.Context(), client.address)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), greetingTimeout/2)
	defer cancel()
	assert.NoError(t, server.Shutdown(ctx))
	next(t, stranger.Done())
}

func TestAnIdempotentCallIsRepeatedOnlySoOften(t *testing.T) {
	var ran atomic.Int64
	_, client := pair(t, Methods{"hang up": func(_ context.Context, r *Request) ([]byte, error) {
		ran.Add(1)
		return nil, r.Peer.Close()
	}})
	for option, want := range map[*CallOption]int64{new(CallOption): 1, new(Idempotent()): 1 + maxRepeats} {
		assert.ErrorIs(t, next(t, start(t.Context(), client, "hang up", nil, *option)), sdk.ErrOutcomeUnknown)
		assert.Equal(t, want, ran.Swap(0))
	}
}

func TestCallsShareDialsThatBackOff(t *testing.T) {
	listener, err := net.Listen("tcp", anyPort)
	require.NoError(t, err)
	defer listener.Close()
	dials := make(chan time.Time, 1024)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			dials <- time.Now()
			_ = conn.Close()
		}
	}()
	client := clientOf(t, sdktest.Node(t), listener.Addr().String())
	for range 20 {
		start(t.Context(), client, "echo", nil)
	}
	last := next(t, dials)
	for backoff := minBackoff; backoff <= 16*minBackoff; backoff *= 2 {
		at := next(t, dials)
		assert.GreaterOrEqual(t, at.Sub(last), backoff/2)
		last = at
	}

	impatient := clientOf(t, client.node, client.address, WithConnectTimeout(time.Millisecond))
	err = next(t, start(t.Context(), impatient, "echo", nil))
	assert.ErrorIs(t, err, ErrUnavailable)
	assert.NotErrorIs(t, err, sdk.ErrOutcomeUnknown)
}

func TestAWrongSecretFailsWithoutWaiting(t *testing.T) {
	_, client := pair(t, Methods{}, WithConnOptions(sdk.WithSecret([]byte("the right sixteen"))))
	requireEchoes(t, client)
	wrong := clientOf(t, client.node, client.address, WithConnectTimeout(time.Hour), WithConnOptions(sdk.WithSecret([]byte("the wrong sixteen"))))
	assert.ErrorIs(t, next(t, start(t.Context(), wrong, "echo", nil)), sdk.ErrRefused)
}
