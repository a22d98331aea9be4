//go:build linux

package faults

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestAnAbsentPeerIsAnError(t *testing.T) {
	each(t, tcpWays, func(t *testing.T, w way) {
		cfg := w.config(w.killTimeout())
		cfg.Bind = fixedBind(t)
		absent := spawnAt(t, cfg, fixedAddress(t))
		absent.Kill()
		cfg = w.config(w.killTimeout())
		node := open(t, cfg)

		_, err := w.reach(bounded(t), node, absent.contact)
		if w.Meeting != dialled {
			require.ErrorIs(t, err, sdk.ErrPeerLost)
		} else {
			require.ErrorIs(t, err, syscall.ECONNREFUSED)
		}
		requirePeers(t, node, 0)
		w.connect(t, node, serve(t, open(t, cfg), cfg).contact)
	})
}

// killTurns lists where a side is killed: each costs a process.
func killTurns() []int {
	if full {
		return []int{1, 2, 3, 4, 5, 6, 7, 8}
	}
	return []int{turnOffer, turnReady}
}

func TestAListenerKilledInTheHandshakeFailsDialAtOnce(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg := w.config(never)
		node := open(t, cfg)
		healthy := w.connect(t, node, serve(t, open(t, cfg), cfg).contact)
		for _, turn := range killTurns() {
			victim := spawn(t, cfg)
			gate := holdAt(t, victim.contact, turn)
			dialled := background(func() error {
				_, err := node.Dial(context.Background(), gate.Listen)
				return err
			})
			await(t, fmt.Sprint("turn ", turn), gate.reached)
			victim.Kill()
			gate.release()

			require.Error(t, await(t, "Dial", dialled), "turn %d", turn)
			requirePeers(t, node, 1)
			healthy.requireWorks(t)
		}
	})
}

func TestADialerKilledInTheHandshakeIsNeverAccepted(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg, log := w.config(never), new(logbook)
		node := open(t, cfg, log.option())
		listener := listen(t, node)
		for i, turn := range killTurns() {
			victim := spawn(t, cfg)
			gate := holdAt(t, contact{Listen: listener.Addr().String()}, turn)
			victim.Tell(order{Verb: doCrowd, To: &gate.contact, Count: 1})
			await(t, fmt.Sprint("turn ", turn), gate.reached)
			victim.Kill()
			gate.release()

			log.await(t, "handshake failed", i+1)
			requirePeers(t, node, 0)
		}
		requireNextAccepted(t, open(t, cfg), listener)
	})
}

func TestASideSuspendedInTheHandshakeGoesOnWhenResumed(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg := w.config(never)
		node, other := open(t, cfg), spawn(t, cfg)
		own := serve(t, node, cfg)
		healthy := w.connect(t, open(t, cfg), own.contact)
		interrupt := func(gate checkpoint) {
			await(t, "the turn", gate.reached)
			other.Suspend()
			gate.release()
			healthy.requireWorks(t)
			other.Resume()
		}
		for turn := 1; turn <= turnReady; turn++ {
			gate, ctx := holdAt(t, other.contact, turn), bounded(t)
			dialled := background(func() error {
				c, err := w.reach(ctx, node, gate.contact)
				if err != nil {
					return err
				}
				return c.exercise(ctx)
			})
			interrupt(gate)
			require.NoError(t, await(t, "Dial", dialled), "the listener was suspended at turn %d", turn)

			gate = holdAt(t, own.contact, turn)
			other.Tell(order{Verb: doConnect, Way: w, To: &gate.contact})
			interrupt(gate)
			require.Empty(t, other.Hear().Err, "the dialer was suspended at turn %d", turn)
		}
	})
}

func TestDialToASuspendedListenerEndsWithItsContext(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg := w.config(never)
		node, other := open(t, cfg), spawn(t, cfg)
		for turn := 1; turn <= turnReady; turn++ {
			gate := holdAt(t, other.contact, turn)
			ctx, cancel := context.WithCancel(context.Background())
			dialled := background(func() error {
				_, err := node.Dial(ctx, gate.Listen)
				return err
			})
			await(t, "the turn", gate.reached)
			other.Suspend()
			gate.release()
			await(t, "a moment to pass", within(t, moment/4).Done())
			cancel()

			require.ErrorIs(t, await(t, "Dial", dialled), context.Canceled, "turn %d", turn)
			requirePeers(t, node, 0)
			other.Resume()
		}
		w.connect(t, node, other.contact)
		eventually(t, func() error { return other.measure().hasPeers(1) })
	})
}

func TestAPeerSuspendedBeforeItsFirstPacketTimesOut(t *testing.T) {
	each(t, tcpWays, func(t *testing.T, w way) {
		cfg := w.config(brief())
		node, other := open(t, cfg), spawn(t, cfg)
		gate, ctx := holdAt(t, other.contact, turnReady), bounded(t)
		if w.Meeting != dialled {
			other.Suspend()
		}
		reached := background(func() error {
			_, err := w.reach(ctx, node, gate.contact)
			return err
		})
		if w.Meeting == dialled {
			await(t, "the last turn", gate.reached)
			other.Suspend()
			gate.release()
		}
		require.ErrorIs(t, await(t, "the connection to fail", reached), sdk.ErrPeerLost)

		other.Resume()
		w.connect(t, node, other.contact)
	})
}

func listen(t testing.TB, node *sdk.Node, options ...sdk.ConnOption) *sdk.Listener {
	t.Helper()
	listener, err := node.Listen("127.0.0.1:0", options...)
	require.NoError(t, err)
	return listener
}

// requireNextAccepted dials, and checks that nobody else was waiting in Accept.
// It returns both ends.
func requireNextAccepted(t testing.TB, dialer *sdk.Node, listener *sdk.Listener, options ...sdk.ConnOption) (dialled, accepted *sdk.Peer) {
	t.Helper()
	ctx := bounded(t)
	dialled, err := dialer.Dial(ctx, listener.Addr().String(), options...)
	require.NoError(t, err)
	accepted, err = listener.Accept(ctx)
	require.NoError(t, err)
	require.Equal(t, dialled.LocalAddr().String(), accepted.RemoteAddr().String())

	require.NoError(t, dialled.Send(ctx, echoTag, []byte("hello")))
	m, err := accepted.Recv(ctx, echoTag, make([]byte, 8))
	require.NoError(t, err)
	require.Equal(t, "hello", string(m.Data))
	return dialled, accepted
}
