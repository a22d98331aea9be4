//go:build linux

package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// A large message dies with its sender. One that follows it must not take its place.
func TestALostPeerLeavesNoHoleInItsMessages(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		cfg, ctx := w.config(never), bounded(t)
		node := open(t, cfg)
		sender, receiver := requireNextAccepted(t, open(t, cfg), listen(t, node))
		require.NoError(t, sender.Send(ctx, echoTag, []byte("first")))
		require.NoError(t, sender.Send(ctx, echoTag, make([]byte, largeSize)))
		require.NoError(t, sender.Send(ctx, echoTag, []byte("third")))
		require.NoError(t, sender.Send(ctx, replyTag, []byte("other tag")))
		eventually(t, func() error {
			if held := node.Stats().Held; held != 4 {
				return fmt.Errorf("%d messages have arrived", held)
			}
			return nil
		})
		require.NoError(t, sender.Close())
		await(t, "Done to close", receiver.Done())

		next := func(tag sdk.Tag) (string, error) {
			m, err := receiver.Recv(context.Background(), tag, make([]byte, largeSize))
			return string(m.Data), err
		}
		for tag, want := range map[sdk.Tag]string{echoTag: "first", replyTag: "other tag"} {
			got, err := next(tag)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		got, err := next(echoTag)
		require.ErrorIs(t, err, sdk.ErrPeerLost, "received %q", got)
	})
}
