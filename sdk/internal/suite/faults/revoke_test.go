//go:build linux

package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// poison fills a revoked window: a late byte of the flood would show in it.
const poison = 0x5a

// flooded returns a window of this process, and a child that is writing into it.
func flooded(t *testing.T, w way, peerTimeout time.Duration) (*sdk.Node, *service, *child) {
	cfg := w.config(peerTimeout)
	node := open(t, cfg)
	owner, writer := serve(t, node, cfg), spawn(t, cfg)
	writer.flood(w, owner.contact)
	return node, owner, writer
}

func TestRevokeStopsALiveWriter(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, never)
		require.NoError(t, owner.window.Revoke(bounded(t)))
		fill(owner.region.Bytes(), poison)

		outcome := writer.Ask(order{Verb: doOutcome})
		require.True(t, outcome.Revoked, outcome.Err)
		require.Equal(t, 1, node.Stats().Peers, "a writer that gives way keeps its connection")
		require.NoError(t, writer.Wait())
		requirePeers(t, node, 0)
		requireFilled(t, owner.region.Bytes(), poison)
		require.NoError(t, owner.region.Close())
	})
}

func TestRevokeWaitsForAWriterThatIsSuspendedBriefly(t *testing.T) {
	each(t, tcpWays, func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, never)
		writer.Suspend()
		require.ErrorIs(t, owner.window.Revoke(within(t, moment)), context.DeadlineExceeded)

		writer.Resume()
		require.NoError(t, owner.window.Revoke(bounded(t)))
		fill(owner.region.Bytes(), poison)
		outcome := writer.Ask(order{Verb: doOutcome})
		require.True(t, outcome.Revoked, outcome.Err)
		require.NoError(t, writer.Wait())
		requirePeers(t, node, 0)
		requireFilled(t, owner.region.Bytes(), poison)
	})
}

func TestRevokeCutsOffAWriterThatStaysSuspended(t *testing.T) {
	t.Parallel()
	_, owner, writer := flooded(t, dialledMsg, brief())
	writer.Suspend()
	require.NoError(t, owner.window.Revoke(bounded(t)))
	fill(owner.region.Bytes(), poison)

	writer.Resume()
	// The revocation and the hang-up both wait in its sockets, and either may be read first.
	outcome := writer.Ask(order{Verb: doOutcome})
	require.True(t, outcome.Lost || outcome.Revoked, outcome.Err)
	done := writer.Ask(order{Verb: doDone})
	require.True(t, done.Lost, done.Err)
	require.NoError(t, writer.Wait())
	requireFilled(t, owner.region.Bytes(), poison)
	require.NoError(t, owner.region.Close())
}

// An RDM endpoint cannot drop one peer's socket, so the rest of the write may
// yet land. The SDK must say so, and keep the memory for it to land in.
func TestRevokeQuarantinesWhatASuspendedWriterMayStillReach(t *testing.T) {
	each(t, []way{dialledRDM, greetedRDM}, func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, brief())
		writer.Suspend()
		require.ErrorIs(t, owner.window.Revoke(bounded(t)), sdk.ErrQuarantined)
		require.ErrorIs(t, owner.region.Close(), sdk.ErrQuarantined)
		// Had the memory been unmapped, this would be likely to take its place.
		successor := serve(t, node, w.config(brief()))

		writer.Resume()
		outcome := writer.Ask(order{Verb: doOutcome})
		require.True(t, outcome.Lost || outcome.Revoked, outcome.Err)
		done := writer.Ask(order{Verb: doDone})
		require.True(t, done.Lost, done.Err)
		writer.connect(w, successor.contact)
		requireFilled(t, successor.region.Bytes()[:floodSize], 0)
	})
}

func requireOpen(t *testing.T, freed <-chan struct{}) {
	t.Helper()
	select {
	case <-freed:
		t.Fatal("the memory counts as free")
	default:
	}
}

// Were the pages given back at once, a reader that resumed could take zeros for the truth.
func TestQuarantinedPagesStayUntilTheSilentPeerIsDone(t *testing.T) {
	t.Parallel()
	// Its node keeps its socket, so only its next connection shows that the last bytes are in.
	returnAfter := func(absence time.Duration) func(*child, way, contact) {
		return func(c *child, w way, owner contact) {
			c.Resume()
			c.Ask(order{Verb: doOutcome})
			c.Ask(order{Verb: doDone})
			time.Sleep(absence)
			c.connect(w, owner)
		}
	}
	for name, finish := range map[string]func(*child, way, contact){
		"killed":                func(c *child, _ way, _ contact) { c.Kill() },
		"resumed":               returnAfter(0),
		"resumed and back late": returnAfter(3 * time.Second), // by then no goroutine waits for it
	} {
		t.Run(name, func(t *testing.T) {
			each(t, []way{dialledRDM, greetedRDM}, func(t *testing.T, w way) {
				node, owner, writer := flooded(t, w, brief())
				last := &owner.region.Bytes()[owner.region.Len()-1] // beyond the flood
				*last = poison
				writer.Suspend()
				require.ErrorIs(t, owner.region.Close(), sdk.ErrQuarantined)
				await(t, "a moment to pass", within(t, moment).Done())
				require.EqualValues(t, poison, *last)
				require.EqualValues(t, windowSize, node.Stats().QuarantinedBytes)
				requireOpen(t, owner.window.Freed())
				requireOpen(t, owner.region.Freed())

				successor := serve(t, node, w.config(brief()))
				registered := node.Stats().RegisteredBytes
				finish(writer, w, successor.contact)
				await(t, "the window to be freed", owner.window.Freed())
				await(t, "the region to be freed", owner.region.Freed())
				require.Zero(t, node.Stats().QuarantinedBytes)
				require.Less(t, node.Stats().RegisteredBytes, registered-windowSize/2)
			})
		})
	}
}

func TestRevokeDoesNotWaitForAKilledWriter(t *testing.T) {
	each(t, withSHM(dialledWays), func(t *testing.T, w way) {
		_, owner, writer := flooded(t, w, never)
		writer.Kill()
		err := owner.window.Revoke(bounded(t))
		if !w.shares() || !errors.Is(err, sdk.ErrQuarantined) { // the socket may hold more of its write
			require.NoError(t, err)
		}
		await(t, "the window to be freed", owner.window.Freed())
		fill(owner.region.Bytes(), poison)
		await(t, "a moment to pass", within(t, moment).Done())
		requireFilled(t, owner.region.Bytes(), poison)
	})
}
