//go:build cgo && linux

package rpc

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func TestEachCallerGetsItsOwnReply(t *testing.T) {
	for name, option := range map[string]sdktest.Option{
		"tcp":          sdktest.WithOptions(),
		"shm":          sdktest.WithConfig(config.Config{Providers: []config.Provider{config.SHM}}),
		"least credit": sdktest.WithOptions(sdk.WithCredit(1, 256<<10)),
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, sdktest.Node(t, option), Methods{}, WithHandlers(16))
			client := clientOf(t, sdktest.Node(t, option), server.Addr().String())
			for _, callers := range []int{1, 12} {
				var running sync.WaitGroup
				for range callers {
					running.Go(func() {
						for _, size := range []int{0, 1, maxInline, maxInline + 1, 64, 64 << 10, 1<<20 + 1, maxInline} {
							body := random(size)
							reply, err := client.Call(t.Context(), "echo", body)
							assert.NoError(t, err)
							assert.True(t, bytes.Equal(body, reply), "%d bytes", size)
						}
					})
				}
				running.Wait()
			}
		})
	}
}

// eachLane runs a test with calls that are solo, and with calls that are beside another.
func eachLane(t *testing.T, methods func() Methods, test func(*testing.T, *Client), options ...Option) {
	for _, solo := range []bool{true, false} {
		t.Run(fmt.Sprint("solo=", solo), func(t *testing.T) {
			other, methods := newGate(), methods()
			methods["other"] = other.heedful
			_, client := pair(t, methods, options...)
			if !solo {
				start(t.Context(), client, "other", nil)
				next(t, other.entered)
			}
			test(t, client)
			requireEchoes(t, client)
		})
	}
}

func TestAFailedCallSaysWhyAndWhetherItRan(t *testing.T) {
	errMissing, log := &Error{Code: 7, Message: "missing"}, new(logBook)
	methods := func() Methods {
		return Methods{
			"coded": func(context.Context, *Request) ([]byte, error) { return nil, fmt.Errorf("key k: %w", errMissing) },
			"plain": func(_ context.Context, r *Request) ([]byte, error) { return nil, errors.New(string(r.Body)) },
			"panic": func(context.Context, *Request) ([]byte, error) { panic("boom") },
			"exit":  func(context.Context, *Request) ([]byte, error) { runtime.Goexit(); return nil, nil },
		}
	}
	const limit = 100 << 10
	eachLane(t, methods, func(t *testing.T, client *Client) {
		for _, c := range []struct {
			method  string
			body    []byte
			option  CallOption
			want    error
			unknown bool
		}{
			{method: "coded", want: errMissing},
			{method: "panic", want: ErrAborted, unknown: true, option: Idempotent()},
			{method: "exit", want: ErrAborted, unknown: true},
			{method: "absent", want: ErrNoMethod},
			{method: "absent", body: make([]byte, limit), want: ErrNoMethod},
			{method: "echo", body: make([]byte, limit)},
			{method: "echo", body: make([]byte, limit+1), want: ErrRequestTooLarge},
			{method: "sized", body: fmt.Append(nil, limit+1), want: ErrReplyTooLarge},
			{method: strings.Repeat("m", maxMethod+1), want: sdk.ErrInvalid},
			{method: "echo", option: WithToken(sdk.Token{})},
		} {
			for range 3 { // more often than there are handlers to leak
				_, err := client.Call(t.Context(), c.method, c.body, c.option)
				require.ErrorIs(t, err, c.want, c.method)
				require.Equal(t, c.unknown, errors.Is(err, sdk.ErrOutcomeUnknown), err)
			}
		}
		_, err := client.Call(t.Context(), "plain", bytes.Repeat([]byte("x"), limit))
		got, _ := errors.AsType[*Error](err)
		assert.Equal(t, &Error{Message: strings.Repeat("x", maxInline)}, got)
		assert.NotErrorIs(t, err, &Error{})
	}, WithMaxBody(limit), WithHandlers(3), log.option())
	assert.Equal(t, 6, strings.Count(log.String(), "panic=boom"))
}

func TestTheDeadlineAndCancellationReachTheHandler(t *testing.T) {
	var g *gate
	eachLane(t, func() Methods { g = newGate(); return Methods{"wait": g.heedful} }, func(t *testing.T, client *Client) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		done := start(ctx, client, "wait", nil)
		handlers := next(t, g.entered)
		want, _ := ctx.Deadline()
		got, _ := handlers.Deadline()
		assert.WithinRange(t, got, want, want.Add(patience))
		derived, stop := context.WithCancel(handlers)
		defer stop()
		cancel()
		err := next(t, done)
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, sdk.ErrOutcomeUnknown)
		next(t, derived.Done())
		assert.Equal(t, context.Canceled, handlers.Err())

		_, err = client.Call(ctx, "wait", nil)
		assert.ErrorIs(t, err, context.Canceled)
		assert.NotErrorIs(t, err, sdk.ErrOutcomeUnknown)

		for timeout := 10 * time.Millisecond; len(g.entered) == 0; timeout *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			require.ErrorIs(t, next(t, start(ctx, client, "wait", nil)), context.DeadlineExceeded)
			cancel()
		}
		for len(g.entered) > 0 {
			handlers = <-g.entered
			next(t, handlers.Done())
			assert.Equal(t, context.DeadlineExceeded, handlers.Err())
		}
	})
}

func TestCancellingAtAnyMomentLeavesNothingBehind(t *testing.T) {
	wait := func(ctx context.Context, _ *Request) ([]byte, error) { <-ctx.Done(); return make([]byte, 100<<10), nil }
	server, client := pair(t, Methods{"wait": wait}, WithHandlers(8))
	requireEchoes(t, client)
	first := client.current.Load()
	for _, callers := range []int{1, 8} {
		var running sync.WaitGroup
		for range callers {
			running.Go(func() {
				for i := range 200 {
					body := random([]int{8, 20 << 10, 100 << 10}[i%3])
					ctx, cancel := context.WithCancel(t.Context())
					time.AfterFunc(time.Duration(i)*2*time.Microsecond, cancel)
					if reply, err := client.Call(ctx, []string{"wait", "echo"}[i%2], body); err != nil {
						assert.ErrorIs(t, err, context.Canceled)
					} else if i%2 == 1 {
						assert.True(t, bytes.Equal(body, reply))
					}
				}
			})
		}
		running.Wait()
	}
	awaitUnderWay(t, client, 0)
	assert.Same(t, first, client.current.Load())
	assert.Zero(t, server.node.Stats().Held+client.node.Stats().Held)
}

func TestLateLargeRepliesAreDiscarded(t *testing.T) {
	const calls, size = 40, 1 << 20
	t.Run("the handler is late", func(t *testing.T) {
		g := newGate()
		server, client := pair(t, Methods{"late": g.heedless})
		ctx, cancel := context.WithCancel(t.Context())
		var pending []<-chan error
		for range calls {
			pending = append(pending, start(ctx, client, "late", make([]byte, size)))
			next(t, g.entered)
		}
		cancel()
		for _, done := range pending {
			assert.ErrorIs(t, next(t, done), context.Canceled)
		}
		g.open()
		awaitUnderWay(t, client, 0)
		assert.Zero(t, client.node.Stats().Held)
		assert.Less(t, client.node.Stats().Recv.Bytes, uint64(size), "no late reply moves")
		requireEchoes(t, client)
		assert.NoError(t, server.Shutdown(t.Context()))
	})
	t.Run("the reply crosses the cancellation", func(t *testing.T) {
		client, server := fakeServer(t, calls)
		var ids []callID
		for range calls {
			ctx, cancel := context.WithCancel(t.Context())
			done := start(ctx, client, "late", nil)
			ids = append(ids, nextFrame(t, server).id)
			cancel()
			assert.ErrorIs(t, next(t, done), context.Canceled)
			require.Equal(t, kindCancel, nextFrame(t, server).kind)
		}
		for i, id := range ids {
			require.NoError(t, server.Send(t.Context(), id.bodyTag(), make([]byte, size)))
			sendFrame(t, server, []sdk.Tag{tagSolo, tagBatch}[min(i, 1)], frame{kind: kindReply, id: id, size: size})
		}
		awaitUnderWay(t, client, 0)
		assert.Less(t, client.node.Stats().Recv.Bytes, uint64(size), "no late reply moves")
		assert.NoError(t, server.Shutdown(t.Context()), "the server's copies are free")
	})
}

// This is what the manual tells those who use plain messages.
func TestAReceiveIntoNothingDiscardsALateReply(t *testing.T) {
	client, server := sdktest.Pair(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	reply := make([]byte, 1<<20)
	for id := range sdk.Tag(300) { // more than the server may keep copies of
		_, err := client.Peer.Recv(ended, id, reply)
		require.ErrorIs(t, err, context.Canceled)
		go func() { _, _ = client.Peer.Recv(context.Background(), id, nil) }()
		require.NoError(t, server.Peer.Send(t.Context(), id, reply))
	}
	assert.NoError(t, server.Peer.Shutdown(t.Context()))
}

func TestCallsBeyondTheBoundsWaitAndCanBeCancelled(t *testing.T) {
	g := newGate()
	server, greedy := pair(t, Methods{"wait": g.heedful}, WithHandlers(4))
	other, late := clientOf(t, greedy.node, greedy.address), clientOf(t, greedy.node, greedy.address)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var flood []<-chan error
	for range 50 {
		flood = append(flood, start(ctx, greedy, "wait", nil))
	}
	held := []context.Context{next(t, g.entered), next(t, g.entered)}
	requireEchoes(t, other) // One client has only half of the handlers.

	rest := []<-chan error{start(t.Context(), other, "wait", nil), start(t.Context(), other, "wait", nil)}
	next(t, g.entered)
	next(t, g.entered)
	queuedCtx, cancelQueued := context.WithCancel(t.Context())
	queued := start(queuedCtx, late, "wait", make([]byte, 1<<20))
	eventually(t, "the body is announced", func() bool { return server.node.Stats().Held == 1 })
	cancelQueued()
	assert.ErrorIs(t, next(t, queued), context.Canceled)
	awaitUnderWay(t, late, 0)
	assert.Less(t, server.node.Stats().Recv.Bytes, uint64(1<<20), "a body moves only for a handler")
	assert.Empty(t, g.entered, "a fifth handler ran")

	cancel() // This must pass a full window.
	unknown := 0
	for _, done := range flood {
		if errors.Is(next(t, done), sdk.ErrOutcomeUnknown) {
			unknown++
		}
	}
	assert.Equal(t, 2, unknown, "the others were never sent")
	next(t, held[0].Done())
	next(t, held[1].Done())
	g.open()
	assert.NoError(t, errors.Join(next(t, rest[0]), next(t, rest[1])))
}

func TestATokenMovesBulkData(t *testing.T) {
	_, client := pair(t, Methods{"upper": func(ctx context.Context, r *Request) ([]byte, error) {
		remote, err := r.Attach(ctx)
		if err != nil {
			return nil, err
		}
		data := make([]byte, remote.Len())
		if err := remote.Read(ctx, sdk.Bytes(data), 0); err != nil {
			return nil, err
		}
		return nil, remote.Write(ctx, sdk.Bytes(bytes.ToUpper(data)), 0)
	}})
	region, err := client.node.Register(bytes.Repeat([]byte("weft"), 2<<20))
	require.NoError(t, err)
	defer region.Close()
	window, err := region.Expose(0, region.Len(), sdk.ReadWrite)
	require.NoError(t, err)
	_, err = client.Call(t.Context(), "upper", nil, WithToken(window.Token()))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(bytes.Repeat([]byte("WEFT"), 2<<20), region.Bytes()))
	_, err = client.Call(t.Context(), "upper", nil)
	assert.ErrorContains(t, err, "carries no token")
}

func TestTheApplicationKeepsItsOwnTags(t *testing.T) {
	server, client := pair(t, Methods{"tell": func(ctx context.Context, r *Request) ([]byte, error) {
		return nil, r.Peer.Send(ctx, 1, r.Body)
	}})
	own, _ := sdktest.Connect(t, client.node, server.node)
	got := make(chan sdk.Message, 1)
	go func() {
		m, _ := server.node.RecvPooled(t.Context(), 0, sdk.Mask(0))
		got <- m
	}()
	_, err := client.Call(t.Context(), "tell", []byte("aside"))
	require.NoError(t, err)
	require.NoError(t, own.Send(t.Context(), tagSolo, []byte("mine")))
	assert.Equal(t, "mine", string(next(t, got).Data))

	peer, err := client.Peer(t.Context())
	require.NoError(t, err)
	m, err := peer.RecvPooled(t.Context(), 1)
	require.NoError(t, err)
	assert.Equal(t, "aside", string(m.Data))
}

func TestBadArgumentsAreRefused(t *testing.T) {
	node := sdktest.Node(t)
	for _, option := range []Option{WithHandlers(0), WithMaxBody(-1), WithMaxBody(bodyLimit + 1), WithConnectTimeout(0)} {
		_, err := Serve(node, anyPort, nil, option)
		assert.ErrorIs(t, err, sdk.ErrInvalid)
	}
	_, err := Serve(node, anyPort, Methods{"nil": nil})
	assert.ErrorIs(t, err, sdk.ErrInvalid)
	_, err = NewClient(node, "127.0.0.1")
	assert.ErrorIs(t, err, sdk.ErrInvalid)
}
