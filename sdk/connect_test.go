package sdk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func TestDialAndAcceptDescribeOneConnection(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		for _, peer := range []*sdk.Peer{d.toA, d.toB} {
			assert.Equal(c, c.provider, peer.Provider())
			assert.Equal(c, c.dialled(), peer.Endpoint())
			assert.Equal(c, peer.RemoteAddr().String(), peer.String())
			assert.Nil(c, peer.TLS())
			assert.NoError(c, peer.Err())
		}
		assert.Equal(c, d.toA.LocalAddr().String(), d.toB.RemoteAddr().String())
		assert.Equal(c, c.provider, d.a.Provider())
		require.NotEmpty(c, d.a.Devices())
		for _, device := range d.a.Devices() {
			assert.Equal(c, c.provider, device.Provider)
			if device.Addr.IsValid() {
				assert.EqualValues(c, c.config().Bind, device.Addr.String())
			}
		}
		c.exchange(d)
	})
}

func TestConnectionsBetweenTwoNodesAreIndependent(t *testing.T) {
	conform(t, func(c *trial) {
		first := c.duo()
		second := c.connect(first.a, first.b)
		c.send(first.toB, 1, []byte("first"))
		c.send(second.toB, 1, []byte("second"))
		c.expect(second.toA, 1, []byte("second"))
		c.expect(first.toA, 1, []byte("first"))

		require.NoError(c, first.toB.Close())
		c.untilClosed(first.toA.Done())
		assert.ErrorIs(c, first.toB.Err(), sdk.ErrClosed)
		assert.ErrorIs(c, first.toA.Err(), sdk.ErrPeerLeft)
		c.refused(first.toB.Send(c.ctx, 1, nil), sdk.ErrClosed)
		c.refused(first.toA.Send(c.ctx, 1, nil), sdk.ErrPeerLost)
		c.exchange(second)
		c.exchange(c.connect(first.b, first.a))
	})
}

func TestANodeCanDialItself(t *testing.T) {
	conform(t, func(c *trial) {
		node := c.open()
		d := c.connect(node, node)
		c.exchange(d)
		window, remote := c.share(d, pulled)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, pulled)), 0))
		c.same(noise(1, pulled), window.Bytes())
	})
}

func TestConcurrentDialsAllConnect(t *testing.T) {
	conform(t, func(c *trial) {
		const dials = 12
		a, b := c.open(), c.open()
		listener := c.listen(b)
		c.together(2*dials, func(i int) error {
			if i < dials {
				peer, err := a.Dial(c.ctx, listener.Addr().String())
				if err != nil {
					return err
				}
				return peer.Send(c.ctx, sdk.Tag(i), nil)
			}
			return errorOf(listener.Accept(c.ctx))
		})
		senders := make(map[*sdk.Peer]bool)
		for i := range dials {
			message, err := b.Recv(c.ctx, sdk.Tag(i), nil)
			require.NoError(c, err)
			senders[message.From] = true
		}
		assert.Len(c, senders, dials)
	})
}

func TestDialAndAcceptEndWithTheirContextOrListener(t *testing.T) {
	conform(t, func(c *trial) {
		a, b := c.open(), c.open()
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(c, err)
		defer silent.Close()
		c.refused(errorOf(a.Dial(c.briefly(), silent.Addr().String())), context.DeadlineExceeded)
		require.Error(c, errorOf(b.Listen(silent.Addr().String())), "the port is taken")

		listener := c.listen(b)
		address := listener.Addr().String()
		c.refused(errorOf(listener.Accept(c.briefly())), context.DeadlineExceeded)
		d := duo{a, b, c.dial(a, address), c.keepPeer(listener.Accept(c.ctx))}
		accept := c.start(func() error { return errorOf(listener.Accept(c.ctx)) })
		require.NoError(c, listener.Close())
		c.refused(accept(), sdk.ErrClosed)
		c.refused(errorOf(a.Dial(c.ctx, address)), syscall.ECONNREFUSED)
		c.exchange(d)
	})
}

func TestOnlyTheRightSecretConnects(t *testing.T) {
	conform(t, func(c *trial) {
		a, b := c.open(), c.open()
		listener := c.listen(b, sdk.WithSecret(noise(1, 32)))
		address := listener.Addr().String()
		require.Error(c, errorOf(a.Dial(c.ctx, address)))
		require.Error(c, errorOf(a.Dial(c.ctx, address, sdk.WithSecret(noise(2, 32)))))
		assert.Zero(c, b.Stats().Peers)
		c.exchange(duo{a, b, c.dial(a, address, sdk.WithSecret(noise(1, 32))), c.keepPeer(listener.Accept(c.ctx))})
	})
}

// address returns the node's address, after a trip through JSON.
func (c *trial) address(node *sdk.Node) (address sdk.Address) {
	c.Helper()
	original, err := node.Address()
	require.NoError(c, err)
	text, err := json.Marshal(original)
	require.NoError(c, err)
	require.NoError(c, json.Unmarshal(text, &address))
	require.True(c, original == address)
	return address
}

func TestAddPeerConnectsWithNoListener(t *testing.T) {
	conformAlways(t, func(c *trial) {
		a, b := c.open(), c.open()
		toB := c.keepPeer(a.AddPeer(c.ctx, c.address(b)))
		assert.Equal(c, c.dialled(), toB.Endpoint())
		assert.Nil(c, toB.RemoteAddr())
		c.send(toB, 1, []byte("hello"))
		message, err := b.RecvPooled(c.ctx, 1)
		d := duo{a, b, toB, c.keepPeer(message.From, err)}
		assert.Same(c, d.toB, c.keepPeer(a.AddPeer(c.ctx, c.address(b))))
		assert.Same(c, d.toA, c.keepPeer(b.AddPeer(c.ctx, c.address(a))))

		window, remote := c.share(d, pulled)
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, pulled)), 0))
		c.same(noise(1, pulled), window.Bytes())

		require.NoError(c, d.toB.Shutdown(c.ctx))
		c.untilClosed(d.toA.Done())
		again := c.keepPeer(a.AddPeer(c.ctx, c.address(b)))
		assert.NotSame(c, d.toB, again)
		c.exchange(duo{a, b, again, c.keepPeer(b.AddPeer(c.ctx, c.address(a)))})
	})
}

func TestANodeCanAddItsOwnAddress(t *testing.T) {
	conformAlways(t, func(c *trial) {
		node := c.open()
		for range 2 {
			self := c.keepPeer(node.AddPeer(c.ctx, c.address(node)))
			assert.Same(c, self, c.keepPeer(node.AddPeer(c.ctx, c.address(node))))
			c.send(self, 1, []byte("hello"))
			message, err := node.RecvPooled(c.ctx, 1)
			d := duo{node, node, self, c.keepPeer(message.From, err)}
			c.exchange(d)
			window, remote := c.share(d, pulled)
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, pulled)), 0))
			c.same(noise(1, pulled), window.Bytes())
			require.NoError(c, self.Shutdown(c.ctx))
			c.untilClosed(d.toA.Done())
		}
	})
}

func TestAPeerThatClosesAsSoonAsItHasDialledIsAccepted(t *testing.T) {
	conform(t, func(c *trial) {
		a, b := c.open(), c.open()
		listener := c.listen(b)
		for range scaled(0, 100, 1000) {
			require.NoError(c, c.dial(a, listener.Addr().String()).Close())
			accepted := c.keepPeer(listener.Accept(c.ctx))
			c.untilClosed(accepted.Done())
			require.ErrorIs(c, accepted.Err(), sdk.ErrPeerLeft)
		}
	})
}

func TestCrossingAddPeersMakeOneConnection(t *testing.T) {
	conform(t, func(c *trial) {
		nodes := []*sdk.Node{c.open(), c.open()}
		addresses := []sdk.Address{c.address(nodes[1]), c.address(nodes[0])}
		for round := range scaled(0, 5, 50) {
			var peers [6]*sdk.Peer
			c.together(len(peers), func(i int) (err error) {
				peers[i], err = nodes[i%2].AddPeer(c.ctx, addresses[i%2])
				return err
			})
			for i, peer := range peers {
				require.True(c, peer == peers[i%2], "round %d gave two connections", round)
				require.Equal(c, 1, nodes[i%2].Stats().Peers)
			}
			c.exchange(duo{nodes[0], nodes[1], peers[0], peers[1]})
			require.NoError(c, peers[round%2].Shutdown(c.ctx))
			c.untilClosed(peers[1-round%2].Done())
		}
	})
}

func TestABadAddressIsRefusedBeforeTheFabricSeesIt(t *testing.T) {
	conform(t, func(c *trial) {
		node := c.open()
		own, stranger := c.address(node), c.address(c.openWith(fabric{provider: c.another()}.config()))
		c.refused(errorOf(node.AddPeer(c.ctx, sdk.Address{})), sdk.ErrInvalid)
		err := errorOf(node.AddPeer(c.ctx, stranger))
		c.refused(err, sdk.ErrInvalid)
		assert.ErrorContains(c, err, c.provider.String())
		assert.ErrorContains(c, err, c.another().String())

		sealed, err := own.MarshalBinary()
		require.NoError(c, err)
		for _, bad := range damaged(sealed) {
			require.ErrorIs(c, new(sdk.Address).UnmarshalBinary(bad), sdk.ErrInvalid, "%x", bad)
		}
		text, err := own.MarshalText()
		require.NoError(c, err)
		token, _ := c.expose(c.alloc(node, 8), sdk.ReadOnly).Token().MarshalText()
		for _, bad := range []string{"", "127.0.0.1:7000", string(text[:len(text)-3]), string(token)} {
			require.ErrorIs(c, errorOf(sdk.ParseAddress(bad)), sdk.ErrInvalid, "%q", bad)
		}
		assert.NotContains(c, fmt.Sprintf("%v %+v %#v", own, own, own), string(text))
		assert.Zero(c, node.Stats().Peers)
	})
}

// damaged returns data cut short at every length, changed in every byte, and extended.
func damaged(data []byte) [][]byte {
	all := [][]byte{append(data[:len(data):len(data)], 0)}
	for i := range data {
		changed := append([]byte(nil), data...)
		changed[i] ^= 0x10
		all = append(all, data[:i], changed)
	}
	return all
}

func TestAPeerThatHasEndedMakesRoomInAFullBacklog(t *testing.T) {
	conform(t, func(c *trial) {
		caller, listener := c.open(), c.listen(c.open())
		address := listener.Addr().String()
		require.True(c, listener.FillBacklog())
		first := c.dial(caller, address)
		require.ErrorIs(c, errorOf(caller.Dial(c.ctx, address)), sdk.ErrRefused)

		require.NoError(c, first.Close())
		var second *sdk.Peer
		c.until("the listener has seen it end", func() bool {
			second, _ = caller.Dial(c.ctx, address)
			return second != nil
		})
		accepted := c.keepPeer(listener.Accept(c.ctx))
		require.Equal(c, c.keepPeer(second, nil).LocalAddr().String(), accepted.RemoteAddr().String())
	})
}
