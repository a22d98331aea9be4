//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// value fills a window that is to be evicted.
const value = 0x77

// cached exposes count values, which a child attaches.
func cached(t *testing.T, w way, count int, rights sdk.Rights) (*sdk.Node, []*sdk.Window, *child) {
	const size = 4 << 10
	node, client := open(t, w.config(never)), spawn(t, w.config(never))
	client.connect(w, serve(t, node, w.config(never)).contact)
	region := alloc(t, node, count*size)
	fill(region.Bytes(), value)
	windows, tokens := make([]*sdk.Window, count), make([]sdk.Token, count)
	for i := range windows {
		var err error
		windows[i], err = region.Expose(i*size, size, rights)
		require.NoError(t, err)
		tokens[i] = windows[i].Token()
	}
	client.must(order{Verb: doAttach, Tokens: tokens})
	return node, windows, client
}

// readValues reads the windows in turn until each has failed.
func readValues(ctx context.Context, remotes []*sdk.Remote) error {
	for left := remotes; len(left) > 0; {
		remotes, left = left, nil
		for _, remote := range remotes {
			got := make([]byte, remote.Len())
			switch err := remote.Read(ctx, sdk.Bytes(got), 0); {
			case errors.Is(err, sdk.ErrRevoked):
			case err != nil:
				return err
			case bytes.Count(got, []byte{value}) != len(got):
				return fmt.Errorf("nil, with %#x in place of the value", got[0])
			default:
				left = append(left, remote)
			}
		}
	}
	return nil
}

// With a peer_timeout of an hour, a Revoke that waited for the peer would hang.
func TestRevokeDoesNotWaitForAPausedReader(t *testing.T) {
	// The most is more requests than may be unanswered, in more packets than may be unacknowledged.
	for _, count := range []int{1, 1200} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			each(t, withSHM(defaultWays), func(t *testing.T, w way) {
				node, windows, client := cached(t, w, count, sdk.ReadOnly)
				client.must(order{Verb: doReadValues})
				client.Suspend()
				for _, window := range windows {
					require.NoError(t, window.Revoke(bounded(t)))
					fill(window.Bytes(), poison)
				}

				client.Resume()
				client.must(order{Verb: doOutcome})
				client.must(order{Verb: doExercise})
				eventually(t, func() error {
					if s := node.Stats(); s.Keys > len(s.Devices) {
						return fmt.Errorf("%d keys are open, and the service has one on each of %d devices", s.Keys, len(s.Devices))
					}
					return nil
				})
			})
		})
	}
}

func TestRevokeDoesNotWaitForAPausedPeerThatHasDetached(t *testing.T) {
	each(t, withSHM(tcpWays), func(t *testing.T, w way) {
		_, windows, client := cached(t, w, 3, sdk.ReadWrite)
		client.must(order{Verb: doDetach})
		client.must(order{Verb: doExercise})
		client.Suspend()
		for _, window := range windows {
			require.NoError(t, window.Revoke(bounded(t)))
		}
		client.Resume()
		client.must(order{Verb: doExercise})
	})
}

func TestAnAttachThatIsGivenUpLeavesNothingAttached(t *testing.T) {
	t.Parallel()
	owner, node := spawn(t, dialledMsg.config(never)), open(t, dialledMsg.config(never))
	peer, err := node.Dial(bounded(t), owner.Listen)
	require.NoError(t, err)
	owner.Suspend()
	_, err = peer.Attach(within(t, moment), owner.Token)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	owner.Resume()
	for range 2 { // the answer is ahead of the first echo, and the Detach of the second
		require.NoError(t, echoAll(bounded(t), []*sdk.Peer{peer}))
	}
	peers := owner.must(order{Verb: doStats}).Peers
	require.Len(t, peers, 1)
	require.Zero(t, peers[0].Windows)
}
