//go:build cgo && linux

package rpc

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

// patient keeps a stopped process from being lost while a test lasts.
var patient = config.Config{Bind: "127.0.0.1", PeerTimeout: config.Duration(5 * patience)}

// playServer serves at the address in its argument. Its "wait" says what it got, and may then hang.
func playServer(p *rig.Parent) error {
	node, err := sdk.Open(context.Background(), patient)
	if err != nil {
		return err
	}
	server, err := Serve(node, p.Args[0], Methods{"echo": echo, "wait": func(_ context.Context, r *Request) ([]byte, error) {
		p.Send("running %s", r.Body)
		if p.Args[1] == "hang" {
			select {}
		}
		return nil, nil
	}})
	if err != nil {
		return err
	}
	p.Send("listening %v", server.Addr())
	return errors.Join(p.Hold(), server.Shutdown(context.Background()), node.Close())
}

const flood = 40

// playClient makes many calls of "wait" at once, and says how they went.
func playClient(p *rig.Parent) error {
	node, err := sdk.Open(context.Background(), patient)
	if err != nil {
		return err
	}
	client, err := NewClient(node, p.Args[0], WithConnectTimeout(patience))
	if err != nil {
		return err
	}
	var pending []<-chan error
	for range flood {
		pending = append(pending, start(context.Background(), client, "wait", make([]byte, 1<<20)))
	}
	for _, done := range pending {
		err = errors.Join(err, <-done)
	}
	return errors.Join(err, client.Close(), node.Close())
}

func TestOnlyAnIdempotentCallIsRepeatedAfterTheServerIsKilled(t *testing.T) {
	first := rig.Start(t, "server", rig.Args(anyPort, "hang"))
	client := clientOf(t, sdktest.Node(t), first.Expect("listening"))
	once := start(t.Context(), client, "wait", []byte("once"))
	first.Expect("running once")
	safe := start(t.Context(), client, "wait", []byte("safe"), Idempotent())
	first.Expect("running safe")
	first.Kill()
	err := next(t, once)
	assert.ErrorIs(t, err, sdk.ErrPeerLost)
	assert.ErrorIs(t, err, sdk.ErrOutcomeUnknown)
	meanwhile := start(t.Context(), client, "echo", nil)

	second := rig.Start(t, "server", rig.Args(client.address, "answer"))
	assert.NoError(t, errors.Join(next(t, safe), next(t, meanwhile)))
	require.NoError(t, next(t, start(t.Context(), client, "wait", []byte("last"))))
	assert.ElementsMatch(t, []string{"listening " + client.address, "running safe", "running last"}, []string{second.Line(), second.Line(), second.Line()})
	assert.NoError(t, second.Wait())
}

func TestCallsToAStoppedServerEndByTheirDeadlines(t *testing.T) {
	server := rig.Start(t, "server", rig.Args(anyPort, "answer"))
	client := clientOf(t, sdktest.Node(t, sdktest.WithConfig(patient)), server.Expect("listening"))
	requireEchoes(t, client)
	server.Suspend()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	var pending []<-chan error
	for i := range 300 { // more than the window, and than the credit
		pending = append(pending, start(ctx, client, "echo", make([]byte, []int{maxInline, 64 << 10, 64 << 10, 1 << 20}[i%4])))
	}
	for _, done := range pending {
		assert.ErrorIs(t, next(t, done), context.DeadlineExceeded)
	}
	server.Resume()
	awaitUnderWay(t, client, 0)
	assert.Zero(t, client.node.Stats().Held)
	requireEchoes(t, client)
	assert.NoError(t, server.Wait())
}

func TestAStoppedOrKilledClientHoldsUpNobody(t *testing.T) {
	for _, fate := range []string{"resumed", "killed"} {
		t.Run(fate, func(t *testing.T) {
			g := newGate()
			server := serve(t, sdktest.Node(t, sdktest.WithConfig(patient)), Methods{"wait": g.heedless}, WithHandlers(8))
			healthy := clientOf(t, sdktest.Node(t), server.Addr().String())
			child := rig.Start(t, "client", rig.Args(healthy.address))
			for range server.window() {
				next(t, g.entered)
			}
			child.Suspend()
			requireEchoes(t, healthy)
			g.open() // Now large replies wait for it.
			eventually(t, "its handlers are free", func() bool { return len(server.busy) == 0 })
			assert.NoError(t, next(t, start(t.Context(), healthy, "echo", make([]byte, 1<<20))))
			if fate == "killed" {
				child.Kill()
			} else {
				child.Resume()
				assert.NoError(t, child.Wait())
			}
			assert.NoError(t, server.Shutdown(t.Context()))
		})
	}
}

func TestALostClientsHandlersAreCancelled(t *testing.T) {
	brief := config.Config{PeerTimeout: config.Duration(2 * time.Second)}
	for name, c := range map[string]struct {
		cfg  config.Config
		lose func(*rig.Child)
	}{"killed": {patient, (*rig.Child).Kill}, "stopped for good": {brief, (*rig.Child).Suspend}} {
		t.Run(name, func(t *testing.T) {
			g := newGate()
			server := serve(t, sdktest.Node(t, sdktest.WithConfig(c.cfg)), Methods{"wait": g.heedful})
			child := rig.Start(t, "client", rig.Args(server.Addr().String()))
			handlers := next(t, g.entered)
			c.lose(child)
			next(t, handlers.Done())
			assert.ErrorIs(t, context.Cause(handlers), sdk.ErrPeerLost)
			assert.NoError(t, server.Shutdown(t.Context()))
		})
	}
}
