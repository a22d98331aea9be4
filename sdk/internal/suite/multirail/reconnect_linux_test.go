package multirail

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// Plain efa numbers packets, and the host forgets the count with the address of a peer that it has given up.
func TestANodeThatWasGivenUpDialsAgain(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*client, card){"before it has noticed": (*client).dial}
	if full() {
		cases["as soon as it has"] = func(c *client, h card) { c.requireLost(c.peer); c.dial(h) }
	}
	for name, again := range cases {
		t.Run(name, func(t *testing.T) {
			onEFA(t, config.EFA, efaemu.Options{}, func(t *testing.T, l *lab) {
				l.allowed = func(v *efaemu.Violations) { v.UnknownPeers = 0 }
				cfg := settings(l.provider)
				cfg.PeerTimeout = config.Duration(silence / 3)
				h := l.hostWith(efaemu.Options{}, hostSpec{Config: cfg})
				cfg.PeerTimeout = config.Duration(silence)
				c := newClient(t, cfg)
				c.add(h.card)
				c.exercise(2)
				old := c.peer

				require.NoError(t, l.Self().DisconnectDevice(0))
				c.until("the host gives it up", func() bool { return h.ask("peers") == "0" })
				require.NoError(t, l.Self().RestoreDevice(0))
				again(c, h.card)
				c.requireLost(old)
				c.exercise(3)
			})
		})
	}
}

// Each side keeps a closed peer's address for a while, and a suspended one for longer.
func TestDialFollowsCloseWhicheverSideStillHasTheAddress(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		l.allowed = func(v *efaemu.Violations) { v.UnknownPeers = 0 }
		h := l.host()
		c := l.connect(h)
		c.exercise(2)
		h.Suspend()
		_ = c.peer.Close() // its goodbye goes unanswered
		time.Sleep(time.Second)
		h.Resume()
		c.dial(h.card)
		c.exercise(3)
		require.NoError(t, c.peer.Close())

		var dialling sync.WaitGroup
		for range 3 {
			dialling.Go(func() { c.visit(h.card, 3) })
		}
		dialling.Wait()
	})
}

// All connections between two nodes share one count, whichever of them calls, and however.
func TestConnectionsThatCrossShareOneCount(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{Devices: 2}, func(t *testing.T, l *lab) {
		l.allowed = func(v *efaemu.Violations) { v.UnknownPeers = 0 }
		a, b, c := newClient(t, settings(l.provider)), newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		atA, atB := a.welcome(), b.welcome()
		var calling sync.WaitGroup
		for range 2 {
			calling.Go(func() { a.visit(atB, hostSeed) })
			calling.Go(func() { b.visit(atA, hostSeed) })
		}
		calling.Go(func() { a.visit(atA, hostSeed) })
		calling.Go(func() { c.visit(atA, hostSeed) })
		peer, err := c.node.AddPeer(c.ctx, atA.Address)
		if assert.NoError(t, err) {
			assert.NoError(t, c.readWindow(peer, atA, hostSeed))
		}
		calling.Wait()
	})
}

// welcome makes the client a host too, with a window and no echo.
func (c *client) welcome() card {
	window, err := c.filled(hostSeed, visitSize).Expose(0, visitSize, sdk.ReadOnly)
	require.NoError(c.t, err)
	listener, err := c.node.Listen("127.0.0.1:0")
	require.NoError(c.t, err)
	address, err := c.node.Address()
	require.NoError(c.t, err)
	return card{Listener: listener.Addr().String(), Address: address, Token: window.Token()}
}

const visitSize = 8

// visit dials, reads the start of a pattern and closes, again and again. Any goroutine may call it.
func (c *client) visit(h card, seed byte) {
	for range 20 {
		peer, err := c.node.Dial(c.ctx, h.Listener)
		if !assert.NoError(c.t, err) {
			return
		}
		assert.NoError(c.t, errors.Join(c.readWindow(peer, h, seed), peer.Close()))
	}
}

func (c *client) readWindow(peer *sdk.Peer, h card, seed byte) error {
	remote, err := peer.Attach(c.ctx, h.Token)
	if err != nil {
		return err
	}
	got := make([]byte, visitSize)
	err = remote.Read(c.ctx, sdk.Bytes(got), 0)
	assert.Equal(c.t, pattern(seed, visitSize), got)
	return err
}
