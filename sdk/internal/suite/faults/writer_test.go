//go:build linux

package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// overwrite has a new client fill what a flood covers with poison.
func overwrite(t testing.TB, c client) error {
	data := make([]byte, floodSize)
	fill(data, poison)
	return c.remote.Write(bounded(t), sdk.Bytes(data), 0)
}

func TestALostWritersBytesNeverLandOverAnothers(t *testing.T) {
	each(t, defaultWays, func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, brief())
		other := w.connect(t, open(t, w.config(never)), owner.contact)
		writer.Suspend()
		requirePeers(t, node, 1)
		require.NoError(t, overwrite(t, other))

		writer.Resume()
		writer.requireFloodLost()
		require.NoError(t, writer.Wait())
		requireFilled(t, owner.region.Bytes()[:floodSize], poison)
	})
}

func TestAWindowThatALostWriterMayStillReachRefusesOtherWriters(t *testing.T) {
	each(t, []way{dialledRDM, addedRDM, greetedRDM}, func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, brief())
		ctx, cfg := bounded(t), w.config(never)
		other, newcomer := w.connect(t, open(t, cfg), owner.contact), open(t, cfg)
		window, err := owner.region.Expose(64, 8, sdk.ReadWrite)
		require.NoError(t, err)
		inside, err := other.Attach(ctx, window.Token())
		require.NoError(t, err)
		writer.Suspend()
		requirePeers(t, node, 1)
		require.NoError(t, other.Send(ctx, echoTag, nil)) // the owner's word comes before the echo
		_, err = other.Recv(ctx, replyTag, nil)
		require.NoError(t, err)

		err = overwrite(t, other)
		require.ErrorIs(t, err, sdk.ErrQuarantined)
		require.NotErrorIs(t, err, sdk.ErrOutcomeUnknown)
		_, err = other.remote.Word64(0).Add(ctx, 1)
		require.ErrorIs(t, err, sdk.ErrQuarantined)
		require.ErrorIs(t, inside.Write(ctx, sdk.Bytes([]byte{1}), 0), sdk.ErrQuarantined, "another window on the same bytes")
		_, err = w.reach(ctx, newcomer, owner.contact)
		require.ErrorIs(t, err, sdk.ErrQuarantined)
		require.NoError(t, other.remote.Read(ctx, sdk.Bytes(make([]byte, 8)), 0))
		_, err = other.remote.Word64(0).Load(ctx)
		require.NoError(t, err)

		writer.Kill()
		eventually(t, func() error {
			if err = overwrite(t, other); !errors.Is(err, sdk.ErrQuarantined) {
				require.NoError(t, err)
			}
			return err
		})
		w.connect(t, newcomer, owner.contact)
		requireFilled(t, owner.region.Bytes()[:floodSize], poison)
	})
}

func TestAKilledWriterCostsOtherWritersNoError(t *testing.T) {
	each(t, withSHM(dialledWays), func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, never)
		other := w.connect(t, open(t, w.config(never)), owner.contact)
		writer.Kill()
		requirePeers(t, node, 1)
		other.requireWorks(t)
		require.NoError(t, overwrite(t, other))
		await(t, "a moment to pass", within(t, moment).Done())
		requireFilled(t, owner.region.Bytes()[:floodSize], poison)
	})
}

func TestAKilledReaderByAddressStrandsNoWindow(t *testing.T) {
	t.Parallel()
	cfg := addedAuto.config(never)
	node, reader := open(t, cfg), spawn(t, cfg)
	owner := serve(t, node, cfg)
	windows := make([]*sdk.Window, 200)
	for i := range windows {
		var err error
		windows[i], err = alloc(t, node, 4096).Expose(0, 4096, sdk.ReadOnly)
		require.NoError(t, err)
		fill(windows[i].Bytes(), floodByte)
		owner.Token = windows[i].Token()
		reader.must(order{Verb: doReach, Way: addedAuto, To: &owner.contact})
		reader.must(order{Verb: doLoad, Load: load{Lanes: 1, Size: 4096}})
	}
	reader.Kill()
	for _, window := range windows {
		require.NoError(t, window.Revoke(bounded(t)))
	}
}

func TestWhatDepartedPeersLeaveIsBounded(t *testing.T) {
	t.Parallel()
	const senders, each, size, bound = 40, 400, 16 << 10, 64 << 20
	cfg, ctx := addedAuto.config(never), bounded(t)
	node, sender := open(t, cfg), open(t, cfg)
	address, err := node.Address()
	require.NoError(t, err)
	message := make([]byte, size)
	for i := range senders {
		peer, err := sender.AddPeer(ctx, address)
		require.NoError(t, err)
		for j := range each {
			message[0], message[1] = byte(j), byte(j>>8)
			require.NoError(t, peer.Send(ctx, sdk.Tag(i), message))
		}
		require.NoError(t, peer.Shutdown(ctx))
		requirePeers(t, node, 0)
	}
	// Discarding takes other peers' locks, and so follows the last one's end.
	require.Eventually(t, func() bool { return node.Stats().Held*size <= bound }, time.Minute, time.Millisecond)

	// What is left is of those that left last, and has no hole.
	next, received := make(map[sdk.Tag]int), 0
	for ; next[senders-1] < each; received++ {
		m, err := node.Recv(ctx, 0, message, sdk.Mask(0))
		require.NoError(t, err)
		require.Equal(t, next[m.Tag], int(message[0])|int(message[1])<<8)
		next[m.Tag]++
	}
	require.Zero(t, next[0])
	require.Greater(t, received*size, bound*9/10)
	require.EqualValues(t, senders*each, uint64(received)+node.Stats().Discarded)
}
