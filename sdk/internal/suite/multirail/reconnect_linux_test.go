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
			dialling.Go(func() {
				for range 20 {
					peer, err := c.node.Dial(c.ctx, h.Listener)
					if !assert.NoError(t, err) {
						return
					}
					remote, err := peer.Attach(c.ctx, h.Token)
					if err == nil {
						err = remote.Read(c.ctx, sdk.Bytes(make([]byte, 8)), 0)
					}
					assert.NoError(t, errors.Join(err, peer.Close()))
				}
			})
		}
		dialling.Wait()
	})
}
