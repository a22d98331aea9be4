package sdk_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// windows exposes count windows of size bytes, side by side in a region that holds noise.
func (c *trial) windows(node *sdk.Node, count, size int, rights sdk.Rights) (windows []*sdk.Window, tokens []sdk.Token) {
	c.Helper()
	region := c.holding(node, noise(count, count*size))
	for i := range count {
		window, err := region.Expose(i*size, size, rights)
		require.NoError(c, err)
		windows, tokens = append(windows, window), append(tokens, window.Token())
	}
	return windows, tokens
}

func (c *trial) attachAll(peer *sdk.Peer, tokens []sdk.Token) []*sdk.Remote {
	c.Helper()
	remotes, err := peer.AttachAll(c.ctx, tokens)
	require.NoError(c, err)
	return remotes
}

func (c *trial) untilAttached(peer *sdk.Peer, count int) {
	c.Helper()
	c.until("the owner counts the attachments", func() bool { return peer.Stats().Windows == count })
}

func TestEachAttachIsUndoneByOneDetach(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8)
		require.Same(c, remote, c.attach(d.toB, window.Token()))
		remote.Detach()
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0))
		require.Equal(c, 1, d.toA.Stats().Windows)

		remote.Detach()
		remote.Detach()
		c.refused(remote.Write(c.ctx, sdk.Bytes([]byte{2}), 0), sdk.ErrClosed)
		c.refused(errorOf(remote.Word64(0).Load(c.ctx)), sdk.ErrClosed)
		c.untilAttached(d.toA, 0)

		got := make([]byte, 1)
		require.NoError(c, c.attach(d.toB, window.Token()).Read(c.ctx, sdk.Bytes(got), 0))
		c.same([]byte{1}, got)
	})
}

func TestDetachLetsTransfersUnderWayFinishBeforeTheOwnerIsTold(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, size := c.duo(), scaled(2*mib, 40*mib, 80*mib)
		window, remote := c.share(d, size)
		source, queue := c.holding(d.a, noise(1, size)), c.queue(d.a, 1)
		c.submit(queue, remote.WriteOp(0, source.All(), 0, sdk.Notify(1)))
		remote.Detach()
		c.untilAttached(d.toA, 0)
		require.NoError(c, window.Wait(c.cancelled(), 1, 1))
		c.same(c.contents(source), c.contents(window))
		c.succeed(queue, 1)
	})
}

func TestAWindowIsGivenUpOnceItsLaggingWritesHaveBeenReadBack(t *testing.T) {
	conformAlways(t, func(c *trial) {
		cfg := c.config()
		cfg.QuiesceWrites = new(false)
		d := c.connect(c.openWith(cfg), c.open())
		_, remote := c.share(d, 8)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 0))
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes([]byte{1}), 1, sdk.Notify(1)))
		remote.Detach()
		c.untilAttached(d.toA, 0)
	})
}

// Attaches, Detaches and the revocation cross on the wire in every order. A reader that the
// owner has forgotten would meet a closed key, or the bytes that are stored after Revoke.
func TestReadersThatComeAndGoNeverOutliveARevocation(t *testing.T) {
	conform(t, func(c *trial) {
		const readers, size = 4, 4 * kib
		d := c.duo()
		region := c.alloc(d.b, size)
		for round := range scaled(10, 60, 1000) {
			c.fill(region, 1)
			window := c.expose(region, []sdk.Rights{sdk.ReadOnly, sdk.ReadWrite}[round%2])
			reads := make(chan struct{}, 1)
			c.together(readers+1, func(i int) error {
				if i == readers {
					for range round % 8 {
						select {
						case <-reads:
						case <-c.ctx.Done():
						}
					}
					defer c.fill(region, canary)
					return window.Revoke(c.ctx)
				}
				for got := make([]byte, size); ; {
					remote, err := d.toB.Attach(c.ctx, window.Token())
					if err == nil {
						err = remote.Read(c.ctx, sdk.Bytes(got), 0)
						remote.Detach()
					}
					if errors.Is(err, sdk.ErrRevoked) {
						return nil
					}
					if err = errors.Join(err, difference(repeated(1, size), got)); err != nil {
						return err
					}
					select {
					case reads <- struct{}{}:
					default:
					}
				}
			})
		}
		c.exchange(d)
	})
}

func TestAttachAllAttachesTheTokensThatAreGood(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 16
		d, count := c.duo(), scaled(40, 1500, 3000)
		windows, tokens := c.windows(d.b, count, size, sdk.ReadOnly)
		earlier := c.attach(d.toB, tokens[0])
		require.NoError(c, windows[7].Revoke(c.ctx))
		tokens[9], tokens[10] = sdk.Token{}, tokens[11]

		remotes, err := d.toB.AttachAll(c.ctx, tokens)
		c.refused(err, sdk.ErrRevoked)
		require.ErrorContains(c, err, "token 7")
		require.Len(c, remotes, count)
		require.Same(c, earlier, remotes[0])
		require.Same(c, remotes[11], remotes[10])
		require.Equal(c, count-3, d.toA.Stats().Windows)
		earlier.Detach()
		for i, remote := range remotes {
			if require.Equal(c, i == 7 || i == 9, remote == nil, i); remote == nil {
				continue
			}
			if got := make([]byte, size); i != 10 && i%10 == 0 {
				require.NoError(c, remote.Read(c.ctx, sdk.Bytes(got), 0))
				c.same(windows[i].Bytes(), got, i)
			}
			remote.Detach()
		}
		c.untilAttached(d.toA, 0)
	})
}
